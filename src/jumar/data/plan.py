"""The data step."""

import re
from pathlib import Path
from typing import Any

from jumar.config.setup import Setup
from jumar.data.catalog import ALL_ROWS, CATALOG
from jumar.store.checksums import content_of
from jumar.store.step import Step, digest, make_step

_ENDINGS = (".parquet", ".jsonl")


def files_by_split(dataset: str, paths: list[Path]) -> dict[str, list[Path]]:
    """Where a split is there in both formats, the Parquet files are taken."""
    splits = CATALOG[dataset].splits
    named = {split: [p for p in paths if re.fullmatch(rf"{split}(-\d+-of-\d+.*)?", p.stem, re.I)] for split in splits}
    return {
        split: next(filter(None, ([p for p in sorted(found) if p.suffix.lower() == end] for end in _ENDINGS)), [])
        for split, found in (named or {ALL_ROWS: paths}).items()
    }


def local_files(setup: Setup) -> dict[str, list[Path]]:
    data = setup.recipe.value.data
    assert data and data.path
    if data.dataset not in CATALOG:
        raise setup.recipe.fault(
            "data", "path", cause=f"`{data.dataset}` is generated, and reads no files.", fix="Remove `path`."
        )
    if not (place := setup.project.path(data.path)).exists():
        raise setup.project.missing(data.path, setup.recipe.document.where("data", "path"), "folder")
    # A copy of the hub's repository keeps its files one folder down.
    folders = [place, place / Path(CATALOG[data.dataset].hub_files[0]).parent]
    paths = (
        [path for folder in folders for path in folder.glob("[!.]*") if path.is_file()] if place.is_dir() else [place]
    )
    files = files_by_split(data.dataset, paths)
    for split, found in files.items():
        if not found:
            stem = "*" if split == ALL_ROWS else split
            cause = f"`{data.path}` has no {stem}.jsonl or {stem}.parquet."
            raise setup.recipe.fault("data", "path", cause=cause, fix="Name the folder that holds the dataset's files.")
    return files


def local_content(setup: Setup) -> str:
    files = local_files(setup)
    content = content_of([path for paths in files.values() for path in paths], setup.results)
    return digest({split: [content[path] for path in paths] for split, paths in files.items()})


def plan_data(setup: Setup) -> Step:
    data = setup.recipe.value.data
    assert data
    settings: dict[str, Any] = {"dataset": data.dataset, "content": local_content(setup) if data.path else None}
    if data.dataset not in CATALOG or not CATALOG[data.dataset].splits:
        settings |= {"held_out": data.held_out, "seed": data.seed}
    elif unused := sorted({"held_out", "seed"} & data.model_fields_set):
        cause = f"`{data.dataset}` has its own test split."
        raise setup.recipe.fault(
            "data", unused[0], cause=cause, fix="Remove this key; `evaluate.rows` takes fewer rows."
        )
    return make_step("data", data.dataset, settings)
