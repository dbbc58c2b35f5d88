"""Hold rows on disk while they are chosen, then write any of them, in any order, as one Parquet file."""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow
import pyarrow.ipc
import pyarrow.parquet

from jumar.data.batch import Batch, is_list, text_of
from jumar.errors import fault

MARK = b"jumar.prepared"
MAX_DEPTH = 32  # Arrow and Parquet give up at about twice this
_ROW_GROUP_BYTES = 32 << 20


@dataclass(frozen=True)
class _Segment:
    offset: int
    size: int
    schema: pyarrow.Schema
    prefix: str
    numbers: Any


class Spool:
    """Rows are numbered from 0, in the order in which they were added."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._segments: list[_Segment] = []
        self._starts = [0]

    def __len__(self) -> int:
        return self._starts[-1]

    def add(self, batch: Batch, chosen: Any) -> None:
        if not chosen.any():
            return
        table, offset = batch.table if chosen.all() else batch.table.filter(chosen), self._file.tell()
        if _depth(table.schema.types) > MAX_DEPTH:
            cause = f"The rows from here on are nested too deeply: the limit is {MAX_DEPTH} levels."
            raise fault(batch.place(0), cause, "Save such a value as text.")
        with pyarrow.ipc.new_stream(self._file, table.schema) as writer:
            writer.write_table(table)
        numbers = np.asarray(batch.numbers)[chosen]
        self._segments.append(_Segment(offset, self._file.tell() - offset, table.schema, batch.prefix, numbers))
        self._starts.append(len(self) + len(table))

    def place(self, row: int) -> str:
        segment = self._segments[owner := bisect_right(self._starts, row) - 1]
        return f"{segment.prefix}{segment.numbers[row - self._starts[owner]]}"

    def write(self, rows: Any, path: Path) -> dict[str, int]:
        """Returns the number of rows of each `data_source`."""
        owners = np.searchsorted(self._starts, rows, "right") - 1
        schema = self._shared_schema([self._segments[owner] for owner in np.unique(owners)])
        row_bytes = np.array([segment.size / len(segment.numbers) for segment in self._segments])
        cuts = np.flatnonzero(np.diff(np.cumsum(row_bytes[owners]) // _ROW_GROUP_BYTES)) + 1
        counts = Counter[str]()
        with pyarrow.parquet.ParquetWriter(path, schema) as writer:
            writer.add_key_value_metadata({MARK: b""})
            for group, its_owners in zip(np.split(rows, cuts), np.split(owners, cuts), strict=True):
                pieces = [self._take(owner, group[its_owners == owner], schema) for owner in np.unique(its_owners)]
                table = _reordered(pyarrow.concat_tables(pieces), np.argsort(np.argsort(its_owners, kind="stable")))
                writer.write_table(table)
                counts.update({each["values"]: each["counts"] for each in table["data_source"].value_counts().tolist()})
        return dict(counts)

    def _take(self, owner: int, rows: Any, schema: pyarrow.Schema) -> pyarrow.Table:
        segment = self._segments[owner]
        self._file.seek(segment.offset)
        table = pyarrow.ipc.open_stream(self._file.read(segment.size)).read_all()
        table = _reordered(table, rows - self._starts[owner])
        try:
            return pyarrow.Table.from_struct_array(_conformed(table.to_struct_array(), pyarrow.struct(schema)))
        except pyarrow.ArrowException as error:
            where = f"{segment.prefix}{segment.numbers[0]}"
            raise fault(where, f"The columns of these rows do not fit those of the others: {error}") from None

    def _shared_schema(self, segments: list[_Segment]) -> pyarrow.Schema:
        return pyarrow.schema(reduce(_shared, (pyarrow.struct(each.schema) for each in segments), pyarrow.null()))


def _depth(kinds: list[pyarrow.DataType]) -> int:
    depth = 0
    while kinds := [kind.field(number).type for kind in kinds for number in range(kind.num_fields)]:
        depth += 1
    return depth


def _reordered(table: pyarrow.Table, rows: Any) -> pyarrow.Table:
    return table.slice(rows[0], len(rows)) if (np.diff(rows) == 1).all() else table.take(rows)


def _shared(one: pyarrow.DataType, other: pyarrow.DataType) -> pyarrow.DataType:
    """The type that holds values of both: objects with the keys of either, and text where nothing else does."""
    kinds = [kind for kind in (one, other) if kind != pyarrow.null()]
    if not kinds:
        return one
    if all(map(pyarrow.types.is_struct, kinds)):
        fields: dict[str, pyarrow.DataType] = {}
        for field in (field for kind in kinds for field in kind):
            fields[field.name] = _shared(fields.get(field.name, pyarrow.null()), field.type)
        return pyarrow.struct(fields) if fields else pyarrow.null()  # Parquet has no object without keys
    if all(map(is_list, kinds)):
        return pyarrow.list_(_shared(kinds[0].value_type, kinds[-1].value_type))
    if kinds[0] == kinds[-1]:
        return kinds[0]
    if all(map(pyarrow.types.is_integer, kinds)):
        return pyarrow.int64()
    numbers = all(pyarrow.types.is_integer(kind) or pyarrow.types.is_floating(kind) for kind in kinds)
    return pyarrow.float64() if numbers else pyarrow.string()


def _conformed(array: Any, kind: pyarrow.DataType) -> pyarrow.Array:
    if array.type == kind:
        return array
    if isinstance(array, pyarrow.ChunkedArray):
        array = array.combine_chunks()
    if pyarrow.null() in (array.type, kind):
        return pyarrow.nulls(len(array), kind)
    if pyarrow.types.is_struct(kind):
        held = dict(zip(array.type.names, array.flatten(), strict=True))
        fields = [_conformed(held.get(field.name, pyarrow.nulls(len(array))), field.type) for field in kind]
        return pyarrow.StructArray.from_arrays(fields, fields=list(kind), mask=array.is_null())
    if is_list(kind):
        offsets = np.cumsum([0, *array.value_lengths().fill_null(0).to_numpy()], dtype=np.int32)
        return pyarrow.ListArray.from_arrays(
            offsets, _conformed(array.flatten(), kind.value_type), mask=array.is_null()
        )
    if pyarrow.types.is_nested(array.type):
        return pyarrow.array([None if value is None else text_of(value) for value in array.to_pylist()], kind)
    return array.cast(kind)
