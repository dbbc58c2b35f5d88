"""The command that reads logs."""

from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, app, print_json


@app.command()
def diagnose(
    logs: Annotated[list[Path], typer.Argument(help="Files (.gz too) or folders; - reads standard input.")],
    as_json: AsJson = False,
) -> None:
    """Name the first real error in a run's logs, its fix, and whether a retry helps. Exits with 1 on a failure."""
    from jumar.diagnose import verdict

    diagnosis = verdict.diagnose(logs)
    if as_json:
        print_json(diagnosis.as_json())
    else:
        print(diagnosis.as_text())
    if diagnosis.kind != "none":
        raise typer.Exit(1)
