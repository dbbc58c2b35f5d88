"""`jumar init`: a project of the user's own, around the installed rules."""

import json
from pathlib import Path

from jumar import SHIPPED
from jumar.config.json_schema import write_schemas
from jumar.config.project import FOLDERS, Project
from jumar.errors import fault
from jumar.store.files import write_text
from jumar.workflow.sweep import plans_of

_SCHEMAS = {f"./schemas/{kind}.json": f"{folder}/*.yaml" for kind, folder in FOLDERS.items()}
_WRITTEN = {
    "Snakefile": "import jumar\n\n\ninclude: jumar.WORKFLOW\n",
    ".gitignore": ".snakemake/\n/reports/\n/results/\n",
    ".vscode/settings.json": json.dumps({"yaml.schemas": _SCHEMAS}, indent=2) + "\n",
}
_COPIED = ("config/sites/*.yaml", "profiles/*/config.yaml", "ascend-cluster/config.yaml")


def create_project(folder: Path) -> None:
    """Everything but a recipe. A file that exists is the user's, and stays as it is."""
    if folder.exists() and not folder.is_dir():
        raise fault(folder, "This is a file.", "Name a folder, new or not.")
    is_foreign = _has_foreign_snakefile(folder)
    copied = {str(path.relative_to(SHIPPED)): path.read_text() for each in _COPIED for path in SHIPPED.glob(each)}
    for name, text in (_WRITTEN | copied).items():
        # Another workflow keeps its Snakefile wherever that is, and its locks, which the default profile turns off.
        if not (folder / name).exists() and not (is_foreign and name in ("Snakefile", "profiles/default/config.yaml")):
            write_text(folder / name, text)
    write_schemas(folder / "schemas")  # these follow the installed release


def _has_foreign_snakefile(folder: Path) -> bool:
    found = [path for path in (folder / "Snakefile", folder / "workflow/Snakefile") if path.is_file()]
    return any(path.read_bytes() != _WRITTEN["Snakefile"].encode() for path in found)


def start_project(folder: Path, recipes: list[str]) -> list[str]:
    """Returns what to do next."""
    project = Project(folder)
    stacks = [plans_of(project, name, project.site("local"))[0].setup.stack.value for name in recipes]
    create_project(folder)
    project.keep_borrowed()
    if _has_foreign_snakefile(folder):
        return ["# in the Snakefile that was here: `import jumar`, then `include: jumar.WORKFLOW`"]
    if stacks[0].accelerator == "cpu":
        return [f"snakemake all_{recipes[0]}"]
    return [
        "# fill in config/sites/ascend-cluster.yaml",
        f"jumar check {recipes[0]} --site ascend-cluster",
        f"snakemake --profile ascend-cluster all_{recipes[0]}",
    ]
