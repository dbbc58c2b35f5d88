"""Commands that judge a run before it starts."""

from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, Site, app, print_json


@app.command()
def check(
    words: Annotated[list[str] | None, typer.Argument()] = None,
    site: Site = "local",
    model: Path | None = None,
    stack: str | None = None,
    nodes: int | None = None,
    devices_per_node: int | None = None,
    device: str | None = None,
    verl: str | None = None,
    as_json: AsJson = False,
) -> None:
    """Say whether a run can work."""
    from jumar.preflight.bare import Command, check_command
    from jumar.preflight.finding import passes

    verdict = check_command(Command(words or [], model, stack or "ascend-verl09", nodes, devices_per_node, None, verl))
    if as_json:
        print_json({"ok": passes(verdict.findings), "findings": [each.as_json() for each in verdict.findings]})
    else:
        for each in verdict.findings:
            print(f"{each.level}: {each.as_error()}")
    raise typer.Exit(0 if passes(verdict.findings) else 1)
