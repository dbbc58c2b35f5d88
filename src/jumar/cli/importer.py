"""The command that turns a shell script into a recipe."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, app, print_json


def _variables(assignments: list[str]) -> dict[str, str]:
    variables = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise typer.BadParameter("Write NAME=VALUE, or NAME alone for its value here.", param_hint="--env")
        if not equals and name not in os.environ:
            raise typer.BadParameter(f"{name} is not set here. Write {name}=VALUE.", param_hint="--env")
        variables[name] = value if equals else os.environ[name]
    return variables


@app.command("import")
def import_(
    script: Annotated[Path, typer.Argument(help="A shell script that starts verl.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="The script's own; put `--` before options.")] = None,
    env: Annotated[
        list[str] | None,
        typer.Option("--env", "-e", metavar="NAME[=VALUE]", help="A variable for the script. It sees no others."),
    ] = None,
    stack: Annotated[str | None, typer.Option(help="A file in envs/; chosen from the script if unset.")] = None,
    launch: Annotated[int | None, typer.Option(min=1, help="Which, if the script starts verl several times.")] = None,
    as_main_ppo: Annotated[bool, typer.Option("--as-main-ppo", help="Import another trainer's settings.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a recipe for a verl shell script, without running it."""
    from jumar.importer.run import Request, import_script

    imported = import_script(Request(script, arguments or [], _variables(env or []), stack, launch, as_main_ppo))
    if as_json:
        print_json(imported.as_json())
    else:
        print(imported.recipe, end="")
    for note in imported.notes:
        if note.needs_attention:
            print(note, file=sys.stderr)
