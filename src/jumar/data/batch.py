"""Some rows of one file as Arrow columns, each row with its place."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, chain
from typing import Any

import pyarrow

ROWS_AT_ONCE = 1 << 14
BYTES_AT_ONCE = 8 << 20
MAX_COLUMNS = 2000


@dataclass(frozen=True)
class Batch:
    table: pyarrow.Table
    prefix: str
    """With a row's number after it, this is the row's place: `rows.csv:` or `rows.parquet, row `."""
    numbers: Sequence[int]

    def place(self, row: int) -> str:
        return f"{self.prefix}{self.numbers[row]}"


class WrittenFloat(float):
    """Remembers its spelling: as an answer, `1.10` is not `1.1`."""

    def __init__(self, text: str) -> None:
        self.text = text


def text_of(value: Any) -> str:
    """A value of any type as a person would write it. Nothing and NaN are both empty."""
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, WrittenFloat):
        return value.text
    if isinstance(value, float):
        return format(Decimal(repr(value)).normalize(), "f")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value).removesuffix(" 00:00:00")


def array_of(values: list[Any]) -> pyarrow.Array:
    """Where JSON values disagree about their type, the smallest part that disagrees becomes text."""
    try:
        return pyarrow.array(values)
    except (pyarrow.ArrowException, OverflowError):
        present = [value for value in values if value is not None]
        missing = pyarrow.array([value is None for value in values])
    if all(isinstance(value, dict) for value in present):
        names = list(dict.fromkeys(name for value in present for name in value))
        fields = [array_of([(value or {}).get(name) for value in values]) for name in names]
        return pyarrow.StructArray.from_arrays(fields, names, mask=missing)
    if all(isinstance(value, list) for value in present):
        offsets = pyarrow.array(accumulate((len(value or ()) for value in values), initial=0), pyarrow.int32())
        return pyarrow.ListArray.from_arrays(offsets, array_of(list(chain.from_iterable(present))), mask=missing)
    return pyarrow.array([None if value is None else text_of(value) for value in values], pyarrow.string())


def is_list(kind: pyarrow.DataType) -> bool:
    return isinstance(kind, pyarrow.ListType | pyarrow.LargeListType | pyarrow.FixedSizeListType)


def is_text(kind: pyarrow.DataType) -> bool:
    return kind in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())
