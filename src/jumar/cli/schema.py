"""The command that serves editors."""

from enum import StrEnum
from typing import Annotated

import typer

from jumar.cli.app import app


class Kind(StrEnum):
    RECIPE = "recipe"
    SITE = "site"
    STACK = "stack"


@app.command()
def schema(kind: Annotated[Kind, typer.Argument(help="The kind of file.")]) -> None:
    """Print the JSON Schema by which an editor completes and checks such files."""
    from jumar.config.json_schema import schema_text

    print(schema_text(kind), end="")
