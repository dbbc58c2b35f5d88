"""The command that starts a project."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import app, names_of


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="The project's folder. Files that it has already are kept.")],
    recipe: Annotated[
        list[str] | None,
        typer.Option(
            help="A shipped recipe to copy, with its stack; smoke if unset.", autocompletion=names_of("recipe")
        ),
    ] = None,
) -> None:
    """Write a project that runs as it stands."""
    from jumar.workflow.scaffold import start_project

    commands = start_project(folder.absolute(), recipe or ["smoke"])
    print("The project is ready. Next:", f"cd {shlex.quote(str(folder))}", *commands, sep="\n  ")
