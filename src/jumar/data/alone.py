"""Prepare data without a project, into a folder that may hold the user's other files."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet
from pydantic import ValidationError

from jumar.config.project import Project
from jumar.config.sections.data import Data
from jumar.data.assemble import SPLITS, assemble
from jumar.data.sources import local_files, parts_of
from jumar.data.spool import MARK
from jumar.errors import JumarError, fault


def prepare(settings: dict[str, Any], destination: Path) -> dict[str, Any]:
    """`settings` are those of a recipe's `data`."""
    try:
        data = Data.model_validate({key: value for key, value in settings.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        raise fault(_option(*problem["loc"][:1]), f"{problem['msg'].removeprefix('Value error, ')}.") from None
    sources = [(part, local_files(part, Project(Path()))) for part in parts_of(data, _option)]
    inputs = [path for _, files in sources for paths in files.values() for path in paths]
    outputs = {split: destination / f"{split}.parquet" for split in SPLITS}
    for output in outputs.values():
        _require_free(output, inputs)
    if destination.exists() and not destination.is_dir():
        raise fault(destination, "This is a file.", "Name a folder for train.parquet and test.parquet.")
    is_new = not destination.exists()
    destination.mkdir(parents=True, exist_ok=True)
    try:
        return assemble(data, sources, destination) | {"files": {split: str(path) for split, path in outputs.items()}}
    except JumarError:
        if is_new:
            destination.rmdir()
        raise


def _option(key: str | int = "file") -> str:
    return "FILE" if key in ("file", "path") else f"--{key}".replace("_", "-")


def _require_free(output: Path, inputs: list[Path]) -> None:
    """Only the result of an earlier `jumar prepare` is replaced."""
    if not output.exists() and not output.is_symlink():
        return
    with suppress(pyarrow.ArrowException, OSError):
        if any(map(output.samefile, inputs)):
            raise fault(output, "This file would be both read and written.", "Choose another folder.")
        if MARK in (pyarrow.parquet.read_metadata(output).metadata or {}) and not output.is_symlink():
            return
    raise fault(output, "This file is there already, and is not Jumar's own.", "Move it, or choose another folder.")
