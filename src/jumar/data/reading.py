"""Read a file of any supported kind in batches, so that its size does not matter."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from jumar.data.batch import BYTES_AT_ONCE, ROWS_AT_ONCE, Batch, text_of
from jumar.data.columns import fold, in_verls_schema, wanted_by
from jumar.data.json_rows import read_json_rows
from jumar.data.sheets import read_csv
from jumar.data.sources import Part
from jumar.errors import fault

_KINDS = "JSONL, JSON, Parquet, CSV, TSV or Excel (.xlsx)"


def read_batches(path: Path, part: Part) -> Iterator[Batch]:
    empty = True
    try:
        for batch in _by_ending(path, part):
            empty = False
            yield batch
    except UnicodeError:
        cause = f"The file is not {part.source.encoding or 'UTF-8'} text."
        fix = "Save it as UTF-8, or name its `encoding` (`--encoding`): Excel in Chinese writes gb18030 or utf-16."
        raise fault(path, cause, fix) from None
    if empty:
        raise fault(path, "The file has no rows.")


def _by_ending(path: Path, part: Part) -> Iterator[Batch]:
    wanted, encoding = wanted_by(part), part.source.encoding or "utf-8-sig"
    match path.suffix.lower():
        case ".parquet" | ".pq":
            return _parquet(path)
        case ".jsonl" | ".ndjson" | ".json":
            return read_json_rows(path, wanted, encoding)
        case ".csv" | ".tsv" | ".txt":
            return read_csv(path, wanted, encoding)
        case ".xlsx" | ".xlsm":
            from jumar.data.excel import read_excel

            return read_excel(path, wanted, part.source.sheet)
        case ending:
            raise fault(path, f"Files that end in `{ending}` cannot be read.", f"Save it as {_KINDS}.")


def _parquet(path: Path) -> Iterator[Batch]:
    try:
        with pyarrow.parquet.ParquetFile(path, pre_buffer=False, buffer_size=BYTES_AT_ONCE) as file:
            if twice := [name for name, count in Counter(file.schema_arrow.names).items() if count > 1]:
                raise fault(path, f"Two columns are named `{twice[0]}`.", "Rename one of them.")
            first, row_bytes = 1, path.stat().st_size // max(1, file.metadata.num_rows)  # rows may hold pictures
            for rows in file.iter_batches(min(ROWS_AT_ONCE, 1 + BYTES_AT_ONCE // max(1, row_bytes))):
                yield Batch(pyarrow.table(rows), f"{path}, row ", range(first, first := first + len(rows)))
    except (pyarrow.ArrowException, OSError) as error:
        fix = "Copy or download it again; a clone made without Git LFS holds only a pointer."
        raise fault(path, f"This is not a whole Parquet file: {error}", fix) from None


def named_sources(path: Path, part: Part) -> set[str]:
    """The values of `data_source` in a file in verl's schema. An empty one stands for rows that have none."""
    names: set[str] = set()
    for batch in read_batches(path, part):
        if not in_verls_schema(columns := batch.table.column_names):
            wanted_by(part).find(columns, path)
            return {""}
        column = next((batch.table[name] for name in columns if fold(name) == "datasource"), pyarrow.array([""]))
        names.update(map(text_of, column.unique().to_pylist()))
    return names
