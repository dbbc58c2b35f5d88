"""The command that turns a result into the project that makes it."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, Site, app, print_json, show_progress


@app.command()
def reproduce(
    result: Annotated[Path, typer.Argument(help="A result's folder, or only its manifest.json.")],
    folder: Annotated[Path, typer.Argument(help="A new folder, or the one from an earlier try.")],
    site: Site = "local",
    as_json: AsJson = False,
) -> None:
    """Write a project that makes a result again, and check that its fingerprints are the same."""
    from jumar.workflow.reproduce import reproduce as write_project

    show_progress()
    done = write_project(result, folder.absolute(), site)
    if as_json:
        print_json({"ok": bool(done.command), **vars(done)})
        raise typer.Exit(0 if done.command else 1)
    print(f"{folder} has the recipe `{done.recipe}`, with its stack and files.")
    if done.withheld:
        print("\n  ".join(["Withheld as secrets, for you to set:", *done.withheld]))
    if done.bring:
        print("Bring these, or edit their paths in the recipe, and give the same command again:")
        for file in done.bring:
            what = f"{file['size']:,} bytes, {file['checksum']}" if file["checksum"] else "the run that it continues"
            print(f"  {file['flaw']}  {file['path']}  ({what})")
        raise typer.Exit(1)
    print(f"The fingerprint is the same: {done.fingerprint}.")
    if done.accelerator:
        print(f"It runs on {done.accelerator.upper()}: fill in a site in config/sites/, and add its `--profile`.")
    print(f"  cd {shlex.quote(str(folder))} && {done.command}")
