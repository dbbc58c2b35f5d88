"""Sort a store into what goes, what would go on request, and what stays. Nothing here removes anything."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from jumar.config.project import Project
from jumar.errors import JumarError, fault, raise_all, suggest
from jumar.gc.folders import Folders, entries
from jumar.gc.kinds import BY_DEFAULT, ON_REQUEST, Item
from jumar.gc.needs import Needs
from jumar.gc.spare import leftovers_in, means_to_an_end, outside_results
from jumar.train.checkpoints import CHECKPOINTS


@dataclass(frozen=True)
class Request:
    root: Path
    results: Path
    also: Collection[str] = ()
    names: Collection[str] = ()
    """If given, these go, of whatever kind, and nothing else."""


@dataclass(frozen=True)
class Findings:
    items: list[Item]
    kept: dict[Path, str]
    warnings: dict[str, str]

    @property
    def chosen(self) -> list[Item]:
        return [item for item in self.items if item.chosen]


def find(request: Request) -> Findings:
    if not (request.root / "config/recipes").is_dir():  # without its recipes, all would look unneeded
        raise fault(request.root, "This is no project: it has no config/recipes/.", "Run this in the project's folder.")
    folders = Folders(request.results)
    needs = Needs(Project(request.root), request.results, folders)
    reasons = {key: needs.reason(key) or folder.why_not_ours() for key, folder in folders.items()}
    items = _unneeded({key for key in folders if not reasons[key]}, folders)
    items |= {str(item.path.relative_to(request.results / "store")): item for item in means_to_an_end(needs)}

    named = {_identity(name, request): name for name in request.names}
    kinds = {*BY_DEFAULT, *request.also}

    def choose(item: Item) -> Item:
        item.chosen = _place(item.path) in named and not item.released if named else item.kind in kinds
        return item

    for item in items.values():
        choose(item)
    reasons |= _withdraw_linked(items, folders)
    staying = _staying(items, folders)
    idle = [folders[key] for key in sorted(staying - needs.running) if not folders[key].why_not_ours()]
    rest = [item for folder in idle for item in leftovers_in(folder)]
    rest += outside_results(needs, staying | needs.running)
    order = [*BY_DEFAULT, *ON_REQUEST]
    found = sorted([*items.values(), *map(choose, rest)], key=lambda item: (order.index(item.kind), item.path))
    kept = {folder.path: why for key, folder in folders.items() if key in staying and (why := reasons[key])}
    unmet = named.keys() - {_place(item.path) for item in found if item.chosen}
    raise_all(_refusal(named[place], place, kept, folders) for place in sorted(unmet))
    return Findings([item for item in found if item.chosen or not named], kept, needs.warnings)


def _unneeded(keys: set[str], folders: Folders) -> dict[str, Item]:
    @cache
    def is_trained(key: str) -> bool:
        """Whether it would take training to make it again."""
        if key not in keys:
            return False
        if folders[key].stage == "train":
            return bool(entries(folders[key].path / CHECKPOINTS))
        return any(is_trained(entry["key"]) or is_lost(entry) for entry in folders[key].inputs)

    def is_lost(entry: dict[str, Any]) -> bool:
        source = folders.get(entry["key"])
        return entry["key"].startswith(("train/", "export/")) and (not source or source.content != entry["content"])

    trained = set(filter(is_trained, keys))
    # The files that their data came from may have changed since.
    trained |= {need for key in trained for need in folders[key].needs if need.startswith("data/")}
    kinds = {key: "replaced" if folders[key].is_replaced else "superseded" for key in keys}
    return {key: Item("trained" if key in trained else kinds[key], folders[key].path) for key in keys}


def _staying(items: dict[str, Item], folders: Folders) -> set[str]:
    return {key for key in folders if key not in items or items[key].released or not items[key].chosen}


def _withdraw_linked(items: dict[str, Item], folders: Folders) -> dict[str, str]:
    """A folder stays as long as one that stays links into it."""
    reasons = {}
    waiting = sorted(_staying(items, folders))
    while waiting and items:
        holder = waiting.pop()
        for key in {key for link in folders[holder].links() for key in folders.reached_through(link)} - {holder}:
            if item := items.pop(key, None):
                reasons[key] = f"store/{holder} links into it"
                waiting += [key] * item.chosen
    return reasons


def _place(path: Path) -> Path:
    return Path(os.path.realpath(path.parent), path.name)


def _identity(name: str, request: Request) -> Path:
    """A path as the shell completes it, a key such as `train/NAME`, or a folder's name alone."""
    store = request.results / "store"
    stages = [Path(stage.path) for stage in entries(store)]
    places = [Path(name).expanduser().absolute(), store / name, *(stage / name for stage in stages)]
    return next((path for path in places if os.path.lexists(path)), places[0]).resolve()


def _refusal(name: str, place: Path, kept: dict[Path, str], folders: Folders) -> JumarError:
    if reason := next((why for path, why in kept.items() if path.resolve() == place), None):
        return fault(name, f"This is kept: {reason}.", "Nothing was removed.")
    fix = suggest(name, [*folders, *(each.path.name for each in folders.values())]) if not place.exists() else ""
    return fault(name, "`jumar gc` does not list this.", fix if fix.startswith("Did") else "Name what it lists.")
