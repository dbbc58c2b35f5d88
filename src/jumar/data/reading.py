"""Read a dataset's files, so that a bad row can be named."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from jumar.errors import fault, suggest

_ONE_PER_LINE = "A JSONL file has one JSON object on each line."


def read_rows(path: Path, columns: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row with its place. Column names match in any case."""
    count = 0
    for count, (where, row) in enumerate(_parquet(path) if path.suffix.lower() == ".parquet" else _lines(path), 1):  # noqa: B007
        if not all(column in row for column in columns):
            row = {name.strip().lower(): value for name, value in row.items()}
        for column in columns:
            if column not in row:
                raise fault(where, f"The row has no `{column}`.", suggest(column, row).replace("Did you mean", "Is it"))
        yield where, row
    if not count:
        raise fault(path, "The file has no rows.")


def _parquet(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        rows = (row for batch in pyarrow.parquet.ParquetFile(path).iter_batches(4096) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"{path}, row {number}", row
    except (pyarrow.ArrowException, OSError) as error:
        raise fault(path, f"This is not a whole Parquet file: {error}", "Copy or download it again.") from None


def _lines(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if line.strip():
                    yield f"{path}:{number}", _object(line, f"{path}:{number}")
    except UnicodeDecodeError:
        raise fault(path, "The file is not UTF-8 text.", "Save it as UTF-8.") from None


def _object(line: str, where: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise fault(where, f"This line is not valid JSON: {getattr(error, 'msg', error)}.", _ONE_PER_LINE) from None
    if not isinstance(row, dict):
        raise fault(where, "This line is not a JSON object.", _ONE_PER_LINE)
    return row
