"""Look at running steps, and stop them, from another shell."""

import time
from collections.abc import Iterator
from pathlib import Path

from jumar.errors import fault, suggest
from jumar.store.journal import LOGS, MESSAGES, request_stop
from jumar.store.links import LAST_RUN, last_run_folders, read_points
from jumar.store.lock import is_locked


def _begun(results: Path, recipe: str) -> dict[str, Path]:
    """By what was started, not by what the recipe says now: it may have been edited, or broken, since."""
    folders = last_run_folders(results, recipe)
    for point in read_points(results, recipe):
        begun = last_run_folders(results, point).items()
        folders |= {f"{point}/{label}": folder for label, folder in begun if folder not in folders.values()}
    if not folders:
        known = [path.parent.name for path in results.glob(f"*/{LAST_RUN}")]
        raise fault(results, f"No recipe `{recipe}` has run here.", suggest(recipe, known) or "Is --site right?")
    return folders


def choose_log(results: Path, recipe: str, step: str | None, host: str | None) -> tuple[Path, Path]:
    """A log and its step's folder: of the running step, else of the one that spoke last."""
    folders = {label: folder for label, folder in _begun(results, recipe).items() if (folder / MESSAGES).exists()}
    if not folders or (step and step not in folders):
        raise fault(recipe, f"The step `{step or 'any'}` has no log yet.", suggest(step or "", folders))
    folder = folders[step] if step else max(folders.values(), key=lambda f: (is_locked(f), _written(f / MESSAGES)))
    if not host:
        return folder / MESSAGES, folder
    logs = sorted((folder / LOGS).glob("*/*/*.log"), key=_written)
    if not (own := [path for path in logs if path.parent.name == host]):
        raise fault(folder / LOGS, f"There is no log of `{host}`.", suggest(host, {path.parent.name for path in logs}))
    return own[-1], folder


def _written(path: Path) -> float:
    return path.stat().st_mtime


def stop_recipe(results: Path, recipe: str) -> Iterator[str]:
    running = [folder for folder in _begun(results, recipe).values() if is_locked(folder)]
    if not running:
        yield f"Nothing of {recipe} is running."
    for folder in running:
        request_stop(folder)
        yield f"Stopping {folder.parent.name}/{folder.name}"
    while any(map(is_locked, running)):
        time.sleep(0.2)
    if running:
        yield "Stopped. The command that began it continues from here."
