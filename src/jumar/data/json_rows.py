"""JSON lines, and JSON documents that hold a list of rows."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import pyarrow
import pyarrow.json

from jumar.data.batch import BYTES_AT_ONCE, MAX_COLUMNS, ROWS_AT_ONCE, Batch, WrittenFloat, array_of, text_of
from jumar.data.columns import Wanted, fold, in_verls_schema
from jumar.errors import fault

MAX_DOCUMENT_BYTES = 1 << 30
_FIRST_LINES_BYTES = 1 << 16  # Python reads these, and so shows Arrow the columns
_ONE_PER_LINE = "A JSONL file has one JSON object on each line."
_OPENS_DOCUMENT = re.compile(r"^\[|\[$")
_TO_NEXT_VALUE = re.compile(r"[\s,\[\]]*")


class _Decoder(json.JSONDecoder):
    def __init__(self) -> None:
        super().__init__(parse_float=WrittenFloat, object_hook=self._count_keys)
        self.keys: set[str] = set()

    def _count_keys(self, value: dict[str, Any]) -> dict[str, Any]:
        self.keys.update(value)
        return value

    def parse(self, text: str, path: Path, line: int, fix: str = "") -> Any:
        try:
            return self.decode(text)
        except json.JSONDecodeError as error:
            where = f"{path}:{line + min(error.lineno - 1, text.rstrip().count(chr(10)))}"
            raise fault(where, f"This line is not valid JSON: {error.msg} (column {error.colno}).", fix) from None
        except (ValueError, RecursionError) as error:
            raise fault(f"{path}:{line}", f"This JSON is past a limit: {str(error).partition(';')[0]}.") from None


def read_json_rows(path: Path, wanted: Wanted, encoding: str) -> Iterator[Batch]:
    with path.open(encoding=encoding) as file:
        opening = [line.strip() for line in islice(filter(str.strip, file), 2)]
        file.seek(0)
        if len(opening) == 2 and not _OPENS_DOCUMENT.search(opening[0]) and opening[1].startswith("{"):
            yield from _lines(path, file, wanted)
        elif opening:
            yield from _document(path, file, wanted)


def _lines(path: Path, file: TextIO, wanted: Wanted) -> Iterator[Batch]:
    schema, first = None, 1
    while text := file.read(BYTES_AT_ONCE if first > 1 else _FIRST_LINES_BYTES) + file.readline():
        count = text.count("\n") + (not text.endswith("\n"))
        numbers = range(first, first := first + count)
        if schema and (table := _like_earlier_lines(text, schema)) and len(table) == count:
            yield Batch(table, f"{path}:", numbers)
            continue
        decoder = _Decoder()
        lines = {number: line for number, line in zip(numbers, text.split("\n"), strict=False) if line.strip()}
        if rows := [decoder.parse(line, path, number, _ONE_PER_LINE) for number, line in lines.items()]:
            yield (batch := _batch(rows, f"{path}:", list(lines), wanted, decoder))
            schema = batch.table.schema


def _like_earlier_lines(text: str, schema: pyarrow.Schema) -> pyarrow.Table | None:
    """Many times as fast as Python. Held to a schema, Arrow guesses no type, and gives up on anything new."""
    options = pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error")
    with suppress(pyarrow.ArrowException):
        return pyarrow.json.read_json(BytesIO(text.encode()), parse_options=options)
    return None


def _document(path: Path, file: TextIO, wanted: Wanted) -> Iterator[Batch]:
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        cause = f"A JSON document is read whole, and the limit is {MAX_DOCUMENT_BYTES >> 30} GiB."
        raise fault(path, cause, "Save it as JSONL or Parquet, which have no limit.")
    decoder, text = _Decoder(), file.read()
    rows = decoder.parse(text, path, 1, "The file must hold a list of objects, or one object on each line.")
    prefix, numbers = f"{path}, row ", None
    if isinstance(rows, dict):
        document = rows
        if (rows := _rows_within(document, wanted, path)) == [document]:
            prefix, numbers = f"{path}:", list(_first_lines(text, 1))
        if len(decoder.keys) > MAX_COLUMNS:  # the keys of whole columns are row numbers, and have no limit
            decoder.keys = _keys_within(rows)
    elif not isinstance(rows, list):
        raise fault(path, "The file holds no list of rows.")
    elif "\n" in text.strip() and all(isinstance(row, dict) for row in rows):
        prefix, numbers = f"{path}:", list(_first_lines(text, len(rows)))
    for start in range(0, len(rows), ROWS_AT_ONCE):
        span = slice(start, start + ROWS_AT_ONCE)
        yield _batch(rows[span], prefix, (numbers or range(1, len(rows) + 1))[span], wanted, decoder)


def _keys_within(rows: list[Any]) -> set[str]:
    keys, values = set[str](), list(rows)
    while values:
        if isinstance(value := values.pop(), dict):
            keys.update(value)
            values += value.values()
        elif isinstance(value, list):
            values += value
    return keys


def _first_lines(text: str, count: int) -> Iterator[int]:
    """The line on which each object of a list starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    for _ in range(count):
        gap = _TO_NEXT_VALUE.match(text, end)
        assert gap
        line += text.count("\n", start, start := gap.end())
        end = decoder.raw_decode(text, start)[1]
        yield line


def _rows_within(document: dict[str, Any], wanted: Wanted, path: Path) -> list[Any]:
    """One row, whole columns as pandas saves them, or rows under a key such as `data`."""
    if len(document) > MAX_COLUMNS or in_verls_schema(list(document)):
        return [document]
    if wanted.matches(list(document)) == len(wanted.named):
        if all(isinstance(value, dict) for value in document.values()):
            labels = next(iter(document.values()))
            return [{name: column.get(label) for name, column in document.items()} for label in labels]
        if all(isinstance(value, list) for value in document.values()) and len(set(map(len, document.values()))) == 1:
            return [dict(zip(document, row, strict=True)) for row in zip(*document.values(), strict=True)]
        return [document]
    lists = [key for key, value in document.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(lists) > 1:
        raise fault(path, f"Both `{lists[0]}` and `{lists[1]}` hold rows.", "Save each list as a file of its own.")
    return list(document[lists[0]]) if lists else [document]


def _batch(rows: list[Any], prefix: str, numbers: Sequence[int], wanted: Wanted, decoder: _Decoder) -> Batch:
    for number, row in zip(numbers, rows, strict=True):
        if not isinstance(row, dict):
            raise fault(f"{prefix}{number}", "This row is not a JSON object.", 'Write {"question": …, "answer": …}.')
    names = list(dict.fromkeys(name for row in rows for name in row))
    if not names or max(len(names), len(decoder.keys)) > MAX_COLUMNS:
        raise fault(f"{prefix}{numbers[0]}", f"The rows must have between 1 and {MAX_COLUMNS:,} different keys.")
    columns: dict[str, list[Any]] = {}
    spellings: dict[str, str] = {}
    for name in names:
        values = [row.get(name) for row in rows]
        earlier = columns.get(first := spellings.setdefault(fold(name), name), [])
        if earlier and not any(name in row and first in row for row in rows):  # some rows spell the key differently
            columns[first] = [new if old is None else old for old, new in zip(earlier, values, strict=True)]
        else:
            columns[name] = values
    if not in_verls_schema(names):
        for name in {name for field in wanted.named for name in wanted.candidates(field, list(columns))}:
            if not any(isinstance(value, list) for value in columns[name]):
                columns[name] = list(map(text_of, columns[name]))
    try:
        return Batch(pyarrow.table({name: array_of(values) for name, values in columns.items()}), prefix, numbers)
    except UnicodeError:
        texts = (json.dumps(row, ensure_ascii=False) for row in rows)
        broken = next(n for n, text in zip(numbers, texts, strict=True) if re.search("[\ud800-\udfff]", text))
        raise fault(f"{prefix}{broken}", "This row holds half a character, such as `\\ud83d`.", "Remove it.") from None
