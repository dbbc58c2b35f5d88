"""`jumar reproduce`: write the project that a manifest describes, and prove that it means the same result."""

import base64
import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from jumar.config.project import Project
from jumar.errors import JumarError, fault
from jumar.store.checksums import content_of
from jumar.store.files import read_json, replacing, write_json
from jumar.store.job import PROJECT_RESOLVED
from jumar.store.manifest import MANIFEST, require_known_format
from jumar.store.step import with_ancestors
from jumar.workflow.plan import TARGETS, Plan
from jumar.workflow.scaffold import create_project
from jumar.workflow.snapshot import is_inside, written_paths
from jumar.workflow.sweep import plans_of

_MARK = ".reproduces"
_LARGEST_MANIFEST = 1 << 28


class _Large(BaseModel):
    size: int
    checksum: str


class _Snapshot(BaseModel):
    steps: dict[str, str]
    files: dict[str, dict[str, str]]
    bring: dict[str, _Large]
    withheld: list[str]


class _Manifest(BaseModel):
    recipe: str
    stage: str
    fingerprint: str
    jumar: str
    resolved: dict[str, Any] = {}
    snapshot: _Snapshot | None = None


@dataclass
class Reproduction:
    folder: str
    recipe: str
    fingerprint: str
    withheld: list[str]
    bring: list[dict[str, Any]] = field(default_factory=list)
    """The user's files that are not there yet, or are other ones."""
    command: str | None = None
    """Set once the fingerprints are equal."""
    accelerator: str | None = None


def reproduce(source: Path, folder: Path, site_name: str) -> Reproduction:
    """May be run again on its own folder: a file that is there stays as the user has made it."""
    manifest, snapshot = _read(source / MANIFEST if source.is_dir() else source)
    files = _files(manifest, snapshot, source)
    if read_json(folder / _MARK) != manifest.fingerprint:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise fault(folder, "This holds other files.", "Name a new folder.")
        write_json(folder / _MARK, manifest.fingerprint)
    create_project(folder)
    for name in (name for name in files if not (folder / name).exists()):
        _write(folder / name, files[name])
    project = Project(folder)
    site = project.site(site_name)
    done = Reproduction(str(folder), manifest.recipe, manifest.fingerprint, snapshot.withheld)
    done.bring = _lacking(snapshot, project, project.path(site.value.results), manifest.recipe)
    if not done.bring:
        plan = plans_of(project, manifest.recipe, site)[-1]
        edited = [name for name, content in files.items() if (folder / name).read_bytes() != content]
        options = "" if site_name == "local" else f" --config site={shlex.quote(site_name)}"
        done.command = f"snakemake {_target(plan, manifest, snapshot, edited)}{options}"
        if (accelerator := plan.setup.stack.value.accelerator) not in ("cpu", site.value.accelerator):
            done.accelerator = accelerator
    return done


def _read(path: Path) -> tuple[_Manifest, _Snapshot]:
    fix = f"Name a finished result's folder, such as results/RECIPE/export, or its {MANIFEST}."
    if not path.is_file():
        raise fault(path, "There is no such file.", fix)
    try:
        values = json.loads(path.read_bytes()) if path.stat().st_size <= _LARGEST_MANIFEST else None
        require_known_format(path, values)
        manifest = _Manifest.model_validate(values)
    except (ValueError, RecursionError, AttributeError, TypeError) as error:
        detail = ".".join(map(str, error.errors()[0]["loc"])) if isinstance(error, ValidationError) else ""
        raise fault(f"{path}  {detail}".rstrip(), "This is not a whole manifest of Jumar's.", fix) from None
    if not manifest.snapshot or f"config/recipes/{manifest.recipe}.yaml" not in manifest.snapshot.files:
        raise fault(path, "This result was not made by `snakemake`, and has no recipe.", "Name a later stage's result.")
    return manifest, manifest.snapshot


def _files(manifest: _Manifest, snapshot: _Snapshot, source: Path) -> dict[str, bytes]:
    files = {}
    if manifest.resolved:
        files[PROJECT_RESOLVED] = json.dumps(manifest.resolved, indent=1).encode() + b"\n"
    for name, entry in snapshot.files.items():
        try:
            if not is_inside(name) or "\0" in name:
                raise ValueError
            files[name] = entry["text"].encode() if "text" in entry else base64.b64decode(entry["base64"])
        except (KeyError, ValueError):
            raise fault(source, f"The entry `{name[:200]}` is no file of a project.", "Ask for it again.") from None
    return files


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def _lacking(snapshot: _Snapshot, project: Project, results: Path, recipe: str) -> list[dict[str, Any]]:
    """What the user has put elsewhere, with an edit of the recipe, is left to the fingerprints to judge."""
    runs = [project.recipe(name).value for name in project.points(recipe) or [recipe]]
    places = [
        project.root / Path(name).expanduser() for run in runs for name in ("patches", "envs", *written_paths(run))
    ]
    lacking = []
    for name, entry in snapshot.bring.items():
        path = project.root / Path(name).expanduser()  # a shipped file of that name is another one
        if not any(map(path.is_relative_to, places)):
            continue
        if not path.is_file():
            lacking.append({"path": str(path), **entry.model_dump(), "flaw": "missing"})
        elif path.stat().st_size != entry.size or content_of([path], results)[path] != entry.checksum:
            lacking.append({"path": str(path), **entry.model_dump(), "flaw": "differs"})
    for origin in sorted({run.train.continue_from for run in runs if run.train and run.train.continue_from}):
        if not (path := results / "store/train" / origin).is_dir():
            lacking.append({"path": str(path), "size": None, "checksum": None, "flaw": "missing"})
    return lacking


def _target(plan: Plan, manifest: _Manifest, snapshot: _Snapshot, edited: list[str]) -> str:
    label = next((label for label, value in snapshot.steps.items() if value == manifest.fingerprint), "")
    if (step := plan.steps.get(label)) and step.fingerprint == manifest.fingerprint:
        reaching = (t for t in TARGETS if step.key in {each.key for each in with_ancestors(plan.goals(t))})
        own = label.partition("-")[0]
        return f"{own if own in TARGETS else next(reaching)}_{manifest.recipe}"
    raise _mismatch(plan, manifest, snapshot, edited)


def _mismatch(plan: Plan, manifest: _Manifest, snapshot: _Snapshot, edited: list[str]) -> JumarError:
    now = {label: step.fingerprint for label, step in plan.steps.items()}
    first = next((label for label, value in snapshot.steps.items() if now.get(label) != value), manifest.stage)
    fixes = [f"{name} was edited; remove it to have it written again." for name in edited]
    fixes += [f"{name} was withheld as a secret." for name in snapshot.withheld if "variables." not in name]
    fix = "\n".join(fixes) or f"Check the files that you brought, or use Jumar {manifest.jumar}, which made the result."
    return fault(plan.setup.project.root, f"The fingerprints differ, first at the step `{first}`.", fix)
