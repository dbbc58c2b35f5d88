"""A recipe's `data` as a flat list of sources, and the local files of each."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from jumar.config.project import Project
from jumar.config.sections.data import Data, Source
from jumar.data.catalog import ALL_ROWS, CATALOG
from jumar.errors import fault

_ENDINGS = (".parquet", ".jsonl")
_FOR_EVERY_SOURCE = {"system", "max_characters", "keep"}
_FOR_FILES = {"columns", "template", "sheet", "encoding", "data_source"}
_OWN_SOURCE = "custom"


@dataclass(frozen=True)
class Part:
    source: Source
    for_test: bool
    data_source: str
    """For rows that do not bring their own."""
    where: Callable[[str], str]
    """The place at which one of the source's keys was written."""

    @property
    def name(self) -> str:
        return self.source.dataset or ", ".join(self.source.file)

    @property
    def has_splits(self) -> bool:
        return self.source.dataset in CATALOG and bool(CATALOG[self.source.dataset].splits)


def parts_of(data: Data, where: Callable[..., str]) -> list[Part]:
    """`where` turns keys below `data` into a place."""

    def part(source: Source, for_test: bool, at: Callable[[str], str], own_name: str = "") -> Part:
        shared = (_FOR_EVERY_SOURCE | (_FOR_FILES if source.file else set())) - source.model_fields_set
        source = source.model_copy(update={key: getattr(data, key) for key in shared})
        if source.dataset:
            name = CATALOG[source.dataset].data_source if source.dataset in CATALOG else source.dataset
        else:
            name = own_name or f"{_OWN_SOURCE}/{Path(source.file[0]).stem}"
        return Part(source, for_test, source.data_source or name, at)

    def below(*keys: str | int) -> Callable[[str], str]:
        return lambda key: where(*keys, key)

    parts = [part(source, False, below("mix", number)) for number, source in enumerate(data.mix)]
    parts = parts or [part(data, False, where, _OWN_SOURCE)]
    if data.test_file:
        source = Source(file=data.test_file)
        parts.append(part(source, True, lambda key: where("test_file" if key == "file" else key), _OWN_SOURCE))
    parts += [part(source, True, below("test", number)) for number, source in enumerate(data.test)]
    for key in ("held_out", "seed"):
        if getattr(data, key) and key not in draw_keys(parts):
            cause = f"`{parts[0].name}` has its own test split."
            raise fault(where(key), cause, "Remove this; `evaluate.rows` takes fewer rows.")
    return parts


def draw_keys(parts: list[Part]) -> list[str]:
    """Those of `held_out` and `seed` that have an effect."""
    if any(not part.for_test and not part.has_splits for part in parts):
        return ["held_out", "seed"]
    return ["seed"] if any(part.source.rows for part in parts) else []


def files_by_split(dataset: str, paths: list[Path]) -> dict[str, list[Path]]:
    """Where a split is there in both formats, the Parquet files are taken."""
    splits = CATALOG[dataset].splits
    named = {split: [p for p in paths if re.fullmatch(rf"{split}(-\d+-of-\d+.*)?", p.stem, re.I)] for split in splits}
    return {
        split: next(filter(None, ([p for p in sorted(found) if p.suffix.lower() == end] for end in _ENDINGS)), [])
        for split, found in (named or {ALL_ROWS: paths}).items()
    }


def local_files(part: Part, project: Project) -> dict[str, list[Path]]:
    """By split. Empty for a dataset that is generated or downloaded."""
    source = part.source
    if source.file:
        return {ALL_ROWS: [_own_file(written, project, part.where("file")) for written in source.file]}
    if not source.path:
        return {}
    if source.dataset not in CATALOG:
        raise fault(part.where("path"), f"`{source.dataset}` is generated, and reads no files.", "Remove `path`.")
    if not (place := project.path(source.path)).exists():
        raise project.missing(source.path, part.where("path"), "folder")
    # A copy of the hub's repository keeps its files one folder down.
    folders = [place, place / Path(CATALOG[source.dataset].huggingface.files[0]).parent]
    paths = [path for folder in folders for path in folder.glob("[!.]*") if path.is_file()]
    files = files_by_split(source.dataset, paths if place.is_dir() else [place])
    for split, found in files.items():
        if not found and not (part.for_test and split == "train"):
            stem = "*" if split == ALL_ROWS else split
            cause = f"`{source.path}` has no {stem}.jsonl or {stem}.parquet."
            raise fault(part.where("path"), cause, "Name the folder that holds the dataset's files.")
    return files


def _own_file(written: str, project: Project, where: str) -> Path:
    if (path := project.path(written)).is_dir():
        raise fault(where, f"`{written}` is a folder.", "Name the files in it, or say which `dataset` it holds.")
    if not path.is_file():
        raise project.missing(written, where)
    return path
