"""`results/RECIPE/`: readable links to the folders that the recipe means today."""

from collections.abc import Collection
from pathlib import Path

from jumar.store.files import link, read_json, write_json
from jumar.store.lock import is_locked
from jumar.store.manifest import read_manifest
from jumar.store.step import Step
from jumar.store.survey import STARTED

RESERVED_NAMES = {"cache", "logs", "store"}
LAST_RUN = ".last-run"
POINTS = ".points"


def refresh_links(results: Path, recipe: str, steps: dict[str, Step], starting: Collection[str] = ()) -> None:
    """A link to the result of older settings is removed, so that it cannot be taken for the current one."""
    home = results / recipe
    begun = {label: s for label, s in steps.items() if s.key in starting or (s.folder(results) / STARTED).exists()}
    targets = {label: step.folder(results) for label, step in begun.items()}
    if "report" in targets:
        targets["report.html"] = targets.pop("report") / "report.html"
    for path in home.iterdir() if home.is_dir() else []:
        if path.is_symlink() and path.name not in targets and "store/" in str(path.readlink()):
            path.unlink(missing_ok=True)
    for name, target in targets.items():
        link(home / name, target, within=results)
    last_run = read_json(home / LAST_RUN) or {}
    updated = last_run | {label: step.key for label, step in begun.items()}
    for label, key in last_run.items():
        if updated[label] != key and is_locked(results / "store" / key):  # `jumar stop` must still find it
            updated[key.partition("/")[2]] = key
    if updated != last_run:
        write_json(home / LAST_RUN, updated)


def note_points(results: Path, recipe: str, points: list[str]) -> None:
    if not points:
        (results / recipe / POINTS).unlink(missing_ok=True)
    elif points != read_points(results, recipe):
        write_json(results / recipe / POINTS, points)


def read_points(results: Path, recipe: str) -> list[str]:
    """The runs of a sweep, as it was last planned."""
    return list(read_json(results / recipe / POINTS) or [])


def last_run_folders(results: Path, recipe: str) -> dict[str, Path]:
    return {label: results / "store" / key for label, key in (read_json(results / recipe / LAST_RUN) or {}).items()}


def changes_since_last_run(results: Path, recipe: str, label: str, step: Step) -> str | None:
    key = (read_json(results / recipe / LAST_RUN) or {}).get(label)
    if key in (None, step.key) or not (old := read_manifest(results / "store" / key)):
        return None
    changes = _differences(old["settings"] | old["placement"], step.settings | step.placement)
    old_inputs = {role: entry["fingerprint"] for role, entry in old["inputs"].items()}
    changes += [f"{role} changed" for role, new in step.inputs.items() if old_inputs.get(role) != new.fingerprint]
    return "; ".join(changes) or None


def _differences(old: object, new: object, name: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in sorted(old | new) for line in _differences(old.get(key), new.get(key), key)]
    if old == new:
        return []
    shown = ["unset" if value is None else str(value) for value in (old, new)]
    return [f"{name}: {shown[0]} -> {shown[1]}" if max(map(len, shown)) < 60 else f"{name} changed"]
