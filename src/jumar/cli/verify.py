"""The command that rechecks results."""

from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, Site, app, load_plans, print_json, show_progress
from jumar.errors import fault


def _folders(target: str, site: str) -> list[Path]:
    from jumar.config.project import Project
    from jumar.store.verify import is_result

    path = Path(target).expanduser()
    if is_result(path):
        return [path]
    recipes = Project(Path.cwd()).names("recipe", own=True)
    if target in recipes or (recipes and not path.exists() and "/" not in target):
        folders = (step.folder(plan.setup.results) for plan in load_plans(target, site) for step in plan.steps.values())
        if finished := list(filter(is_result, dict.fromkeys(folders))):
            return finished
        raise fault(target, "This recipe has no finished stage.", f"`jumar status {target}` says why.")
    if not path.is_dir():
        raise fault(path, "There is no such folder.", "Name a recipe, or the folder of a result.")
    # results/RECIPE, a stage's folder in the store, or the store itself
    below = (sorted(filter(is_result, path.glob(pattern))) for pattern in ("*/", "*/*/"))
    return next(filter(None, below), [path])


@app.command()
def verify(
    target: Annotated[str, typer.Argument(help="A recipe, a result's folder, or a folder of results.")],
    site: Site = "local",
    as_json: AsJson = False,
) -> None:
    """Read results again, and compare every file with its checksum."""
    from jumar.store.verify import verify as verify_folders

    show_progress()
    verdicts = verify_folders(_folders(target, site))
    ok = not any(verdict["problems"] for verdict in verdicts)
    if as_json:
        print_json({"ok": ok, "results": verdicts})
    else:
        for verdict in verdicts:
            print(f"{'DAMAGED' if verdict['problems'] else 'intact '}  {verdict['path']}  ({verdict['files']} files)")
            for problem in verdict["problems"]:
                print(f"  {problem['file']} {problem['flaw']}.")
        if not ok:
            print("Restore these files from a copy, or delete them and run the command that made them again.")
    raise typer.Exit(0 if ok else 1)
