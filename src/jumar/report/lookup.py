"""From what the user names to runs: a recipe, a sweep, a folder of results, or a folder in the store."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from jumar.errors import fault, suggest
from jumar.report.stages import Run, Stage, Store, is_stage
from jumar.store.job import REPLACED
from jumar.store.links import LAST_RUN, POINTS, last_run_folders, read_points

PAGE = "report.html"
_WHERE = "Name the folder of results with --results, or its site with --site."


def find_runs(names: Sequence[str | Path], results: Path) -> list[Run]:
    """Every run of the folder, if none is named."""
    stores: dict[Path, Store] = {}
    places = [place for name in names for place in _places(name, results)] if names else _homes(results)
    runs: dict[tuple[Path, str], Run] = {}
    for place in dict.fromkeys(places):
        root = _store_of(place)
        store = stores.setdefault(root, Store(root))
        found = _around(store.stage(place)) if is_stage(place) else [_current(place, store)]
        runs |= {(place, run.name): run for run in found}
    counts = Counter(run.name for run in runs.values())
    for (place, name), run in runs.items():
        if counts[name] > 1:
            run.name += f" in {os.path.relpath(place)}"
    return list(runs.values())


def _store_of(place: Path) -> Path:
    if not is_stage(place):
        return place.parent / "store"
    return place.parent.parent.parent if place.parent.name == REPLACED else place.parent.parent


def _is_home(folder: Path) -> bool:
    return (folder / LAST_RUN).exists() or (folder / POINTS).exists() or any(map(is_stage, folder.glob("[!.]*/")))


def _homes(results: Path) -> list[Path]:
    homes = [home.resolve() for home in sorted(results.glob("[!.]*/")) if _is_home(home)]
    places = [place for home in homes if _has_begun(home) or _points(home) for place in _points(home) or [home]]
    if not places:
        cause = "No run has begun here." if results.is_dir() else "There is no such folder."
        raise fault(results, cause, _WHERE)
    return places


def _points(home: Path) -> list[Path]:
    return [home.parent / point for point in read_points(home.parent, home.name)]


def _has_begun(home: Path) -> bool:
    return any(path.is_symlink() or is_stage(path) for path in home.iterdir())


def _places(name: str | Path, results: Path) -> list[Path]:
    given = Path(name).expanduser()
    for path in (results / given, given, results / "store" / given):
        path = path.resolve().parent if path.is_file() else path.resolve()
        if is_stage(path):
            return [path]
        if path.name == "store" and path.is_dir():
            return _homes(path.parent)
        if (path / "store").is_dir():
            return _homes(path)
        if path.parent.name == "store" and (folders := list(filter(is_stage, sorted(path.glob("[!.]*/"))))):
            return folders
        if _is_home(path):
            return _points(path) or [_with_links(path)]
    if given.exists():
        raise fault(given, "This holds no results of Jumar.", "Name a recipe, a sweep, or a folder in the store.")
    if not results.is_dir():
        raise fault(results, "There is no such folder.", _WHERE)
    known = [home.name for home in results.glob("[!.]*/") if _is_home(home)]
    fix = suggest(str(name), known) or "Name a recipe that has begun, or a folder in the store."
    raise fault(results, f"There are no results of `{name}`.", fix)


def _with_links(home: Path) -> Path:
    if _has_begun(home):
        return home
    cause = "No link leads to a result: the settings have changed since the last run, or a copy has dropped the links."
    earlier = last_run_folders(home.parent, home.name)
    folder = earlier.get("report") or earlier.get("train")
    raise fault(home, cause, f"Copy with `cp -a` or `rsync -a`, or name a folder in the store: {folder or 'any'}")


def _current(home: Path, store: Store) -> Run:
    """By the links alone: `.last-run` also remembers steps of older settings."""
    paths = sorted(home.iterdir()) if home.is_dir() else []
    stages = {path.name: store.stage(path) for path in paths if is_stage(path) or _leads_into_store(path)}
    stages.pop(PAGE, None)
    report = store.stage((home / PAGE).resolve().parent)
    outdated = tuple(label for label, stage in stages.items() if stage.outdated)
    complete = (home / PAGE).exists() and not outdated and not report.outdated
    current = {label: stage for label, stage in stages.items() if label not in outdated}
    return Run(home.name, current, report.settings.get("description", ""), complete, outdated)


def _leads_into_store(path: Path) -> bool:
    return path.is_symlink() and "store/" in str(path.readlink())


def reported(settings: dict[str, str], inputs: dict[str, Stage]) -> list[Run]:
    """The runs of a report step: a recipe's own, or the points of a sweep."""
    if "points" in settings:
        return [run for point in settings["points"] for run in reported(inputs[point].settings, inputs[point].inputs)]
    return [Run(settings["recipe"], _with_sources(inputs), settings.get("description", ""), complete=True)]


def _with_sources(stages: dict[str, Stage]) -> dict[str, Stage]:
    """The report's inputs leave out what they were made from."""
    found = dict(stages)
    for label in ("train", "eval-base", "quantize", "serve", *stages):
        for role, earlier in stages[label].inputs.items() if label in stages else ():
            if role == earlier.kind or (role == "model" and earlier.kind == "derive"):
                found.setdefault(role, earlier)
    if "eval-trained" in stages and (export := stages["eval-trained"].inputs.get("model")):
        found.setdefault("export", export)
    return found


def _around(stage: Stage) -> list[Run]:
    """The run that a stored folder was part of: as its latest report had it, or else what was made from it."""
    if stage.kind == "report" and stage.manifest:
        runs = reported(stage.settings, stage.inputs)
    else:
        reports = (each for each in reversed(stage.store.finished("report")) if "points" not in each.settings)
        candidates = (reported(each.settings, each.inputs)[0] for each in reports)
        run = next((run for run in candidates if stage in run.stages.values()), None)
        runs = [run or Run(stage.manifest.get("recipe", stage.kind), _with_sources(_offspring(stage)))]
    if len(runs) == 1:
        runs[0].name += "@" + (stage.manifest.get("fingerprint") or stage.folder.name.rpartition("-")[2])[:6]
    return runs


def _offspring(stage: Stage) -> dict[str, Stage]:
    def latest(kind: str, model: Stage | None, settings: object = None) -> Stage | None:
        found = [each for each in stage.store.finished(kind) if model and each.inputs.get("model") is model]
        scored = [each for each in found if kind != "eval" or "scores" in each.details]
        return next((each for each in reversed(scored) if settings in (None, each.settings)), None)

    if stage.kind == "eval":
        made_by = stage.inputs["model"].kind if "model" in stage.inputs else ""
        return {{"export": "eval-trained", "quantize": "eval-w8a8"}.get(made_by, "eval-base"): stage}
    if stage.kind != "train":
        return {stage.kind: stage}
    exports = [each for each in stage.store.finished("export") if each.inputs.get("train") is stage]
    export = next((each for each in exports if not each.settings), None)  # a checkpoint's names its step
    found = {"train": stage, "export": export, "quantize": latest("quantize", export)}
    if trained := latest("eval", export):
        for label, model in {"base": stage.inputs.get("model"), "trained": export, "w8a8": found["quantize"]}.items():
            found[f"eval-{label}"] = latest("eval", model, trained.settings)
    return {label: each for label, each in found.items() if each}
