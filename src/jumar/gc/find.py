"""Sort a store into what goes, what would go on request, and what stays. Nothing here removes anything."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from jumar.config.project import Project
from jumar.errors import JumarError, fault, raise_all, suggest
from jumar.gc.folders import Folder, Folders, entries
from jumar.gc.kinds import BY_DEFAULT, ON_REQUEST, Item
from jumar.gc.needs import Needs
from jumar.gc.spare import leftovers_in, means_to_an_end, outside_results
from jumar.train.checkpoints import CHECKPOINTS


@dataclass(frozen=True)
class Request:
    project: Project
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
    if not (request.project.root / "config/recipes").is_dir():  # without its recipes, all would look unneeded
        raise fault(
            request.project.root, "This is no project: it has no config/recipes/.", "Run this in the project's folder."
        )
    folders = Folders(request.results)
    needs = Needs(request.project, request.results, folders)
    reasons = {key: needs.reason(key) or folder.why_not_ours() for key, folder in folders.items()}
    items = _unneeded([folder for key, folder in folders.items() if not reasons[key]])
    items |= {str(item.path.relative_to(request.results / "store")): item for item in means_to_an_end(needs)}

    named = {_identity(name, request): name for name in request.names}
    kinds = {*BY_DEFAULT, *request.also}

    def choose(item: Item) -> Item:
        item.chosen = _place(item.path) in named and not item.released if named else item.kind in kinds
        return item

    for item in items.values():
        choose(item)
    reasons |= _withdraw_linked(items, folders)
    staying = {key for key in folders if key not in items or items[key].released or not items[key].chosen}
    idle = [folders[key] for key in sorted(staying - needs.running) if not folders[key].why_not_ours()]
    rest = [item for folder in idle for item in leftovers_in(folder)]
    rest += outside_results(needs, staying | needs.running)
    order = [*BY_DEFAULT, *ON_REQUEST]
    found = sorted([*items.values(), *map(choose, rest)], key=lambda item: (order.index(item.kind), item.path))
    kept = {folders[key].path: why for key, why in reasons.items() if why and (key not in items or items[key].released)}
    unmet = named.keys() - {_place(item.path) for item in found if item.chosen}
    raise_all(_refusal(named[place], place, kept, folders) for place in sorted(unmet))
    return Findings([item for item in found if item.chosen or not named], kept, needs.warnings)


def _unneeded(unneeded: list[Folder]) -> dict[str, Item]:
    """What was made from trained weights goes with them, and so does their data, whose files may have changed."""
    runs = [folder for folder in unneeded if folder.stage == "train" and entries(folder.path / CHECKPOINTS)]
    trained = {key for run in runs for key in [run.key, *(key for key in run.needs if key.startswith("data/"))]}
    trained |= {
        folder.key
        for folder in unneeded
        if folder.stage != "train" and any(key.startswith(("train/", "export/")) for key in folder.needs)
    }
    kinds = dict.fromkeys((each.key for each in unneeded if each.is_replaced), "replaced")
    kinds |= dict.fromkeys(trained, "trained")
    return {folder.key: Item(kinds.get(folder.key, "superseded"), folder.path) for folder in unneeded}


def _withdraw_linked(items: dict[str, Item], folders: Folders) -> dict[str, str]:
    """A folder stays as long as one that stays links into it."""
    reasons = {}
    waiting = [key for key in folders if key not in items or items[key].released or not items[key].chosen]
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
