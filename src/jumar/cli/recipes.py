"""Commands that look at a recipe."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, Recipe, Site, app, load_plan, names_of, print_json


@app.command()
def status(
    recipe: Annotated[
        str | None, typer.Argument(help="Every recipe if unset.", autocompletion=names_of("recipe"))
    ] = None,
    site: Site = "local",
    as_json: AsJson = False,
) -> None:
    """Say which stages are done, and why the others would run."""
    from jumar.config.project import Project
    from jumar.workflow.status import as_table, project_status

    entries, faults = project_status(Project(Path.cwd()), site, recipe)
    if as_json:
        print_json(entries)
    else:
        print("\n".join(as_table(entries, brief=recipe is None)))
    for each in faults:
        print(each, file=sys.stderr)
    raise typer.Exit(1 if faults else 0)


@app.command()
def show(recipe: Recipe, site: Site = "local", as_json: AsJson = False) -> None:
    """Print the exact commands and environment of each host."""
    from jumar.workflow.show import as_text, describe

    description = describe(load_plan(recipe, site))
    if as_json:
        print_json(description)
    else:
        print("\n".join(as_text(description)))
