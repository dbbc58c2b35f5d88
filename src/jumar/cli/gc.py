"""The command that frees disk space."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, Site, app, print_json, show_progress


class Also(StrEnum):
    TRAINED = "trained"
    DOWNLOADS = "downloads"
    OPTIMIZER = "optimizer"
    WHEELS = "wheels"


@app.command()
def gc(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[FOLDER]...", help="Only these of the listed, trained or not.")
    ] = None,
    delete: Annotated[bool, typer.Option("--delete", help="Remove what is listed, without asking.")] = False,
    also: Annotated[list[Also] | None, typer.Option(help="A kind that is costly to make again. Repeatable.")] = None,
    site: Site = "local",
    as_json: AsJson = False,
) -> None:
    """List what no recipe and no run needs, and remove it if you agree."""
    from jumar.config.project import Project
    from jumar.gc import listing
    from jumar.gc.find import Request, find
    from jumar.gc.remove import IN_USE, remove
    from jumar.gc.sizes import measure

    if names and also:
        raise typer.BadParameter(
            "A named folder goes whatever its kind; leave out one of the two.", param_hint="--also"
        )
    show_progress()
    project = Project(Path.cwd())
    request = Request(project.root, project.path(project.site(site).value.results), also or [], names or [])
    findings = find(request)
    measure(findings.items)
    chosen = findings.chosen
    if not as_json:
        for effect, cause in findings.warnings.items():
            print(f"Warning: {effect}\n{cause}", file=sys.stderr)
        print("\n".join(listing.as_text(findings)), flush=True)
        if chosen and not delete and sys.stdin.isatty() and sys.stdout.isatty():
            delete = typer.confirm(f"Remove {len(chosen)} items, and free {listing.total(chosen)}?")
    stayed = remove(request, chosen) if delete and chosen else None
    if as_json:
        print_json(listing.as_json(findings, stayed))
    elif stayed is None:
        print(f"Nothing was removed. `--delete` frees {listing.total(chosen)}." if chosen else "Nothing to remove.")
    else:
        for path, why in stayed.items():
            print(f"Not removed: {path}: {why}.")
        print(f"Freed {listing.total([item for item in chosen if item.path not in stayed])}.")
    raise typer.Exit(1 if set((stayed or {}).values()) - {IN_USE} else 0)
