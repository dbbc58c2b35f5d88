"""Remove what was listed. Each item leaves its place in one step, so that a kill leaves it whole or gone."""

import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from jumar.errors import fault
from jumar.gc.find import Request, find
from jumar.gc.folders import entries, links_below
from jumar.gc.kinds import Item
from jumar.gc.spare import TRASH
from jumar.progress import progress
from jumar.store.claims import claims, drop_dead_claims, gate
from jumar.store.journal import stop_file
from jumar.store.links import RESERVED_NAMES
from jumar.store.lock import lock_file
from jumar.store.manifest import read_manifest, write_manifest

IN_USE = "it has come into use"


def remove(request: Request, listed: list[Item]) -> dict[Path, str]:
    """Returns why an item stayed after all. Runs that start meanwhile wait only until the items are moved away."""
    results, trash = request.results, dict[Path, Path]()
    with gate(results, alone=True):
        if None in claims(results):
            raise fault(results, "A run could not note what it needs: the disk was full.", "Stop that run first.")
        still = {(item.kind, item.path) for item in find(request).chosen}
        stayed = {item.path: IN_USE for item in listed if (item.kind, item.path) not in still}
        homes = [home.path for home in entries(results) if home.name not in RESERVED_NAMES]
        links = [link for home in homes for link in links_below(home, 3) if link.exists()]
        for item in (item for item in listed if item.path not in stayed):
            try:
                _move_away(item, results, trash)
            except OSError as error:
                stayed[item.path] = f"{error.strerror}"
        for link in links:
            with suppress(OSError):
                if not link.exists():
                    link.unlink()
        drop_dead_claims(results)
    with progress("removing", len(trash), "item") as bar:
        for path, origin in trash.items():
            with suppress(OSError):
                path.unlink()
            shutil.rmtree(path, ignore_errors=True)  # another `jumar gc` may be at it too
            if path.exists():
                stayed[origin] = f"some of its files could not be removed, and are now in {path}"
            bar.advance()
    return stayed


def _move_away(item: Item, results: Path, trash: dict[Path, Path]) -> None:
    if item.released and (manifest := read_manifest(item.path)):
        names = {str(part.relative_to(item.path)) for part in item.released} & manifest["files"].keys()
        write_manifest(item.path, manifest | {"released": sorted(names.union(manifest.get("released", [])))})
    top, stage, *_ = item.path.relative_to(results).parts
    # A stage's folder may be a disk of its own.
    beside = results / top / stage if top == "store" else results / top
    for part in item.parts:  # a new name takes no room on a full disk, and no time however large the file
        trash[part.rename(beside / f".{uuid.uuid4().hex}{TRASH}")] = item.path
    if item.path.parent == beside and top == "store" and not item.released:
        for path in (lock_file(item.path), stop_file(item.path)):
            path.unlink(missing_ok=True)
