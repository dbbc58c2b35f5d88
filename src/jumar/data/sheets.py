"""Rows of cells below a header, which may have a title above it; and CSV and TSV files as such rows."""

import csv
from collections.abc import Iterable, Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path
from statistics import median_high

import pyarrow

from jumar.data.batch import BYTES_AT_ONCE, MAX_COLUMNS, ROWS_AT_ONCE, Batch
from jumar.data.columns import Wanted
from jumar.errors import fault

ROWS_ABOVE_HEADER = 50
_HEADER_CHARACTERS = 1 << 19
_SEPARATORS = ",\t;|"
MAX_CELL_CHARACTERS = 1 << 26

Line = tuple[int, list[str]]


def header_of(lines: list[Line], wanted: Wanted) -> Line:
    """The first line with the wanted names; or else, for the error to show, the first of the usual width."""
    best = max(lines, key=lambda line: wanted.matches(line[1][:MAX_COLUMNS]))
    if wanted.matches(best[1][:MAX_COLUMNS]) >= len(wanted.named) - len(wanted.optional):
        return best
    usual = median_high(len(cells) for _, cells in lines)
    return next(line for line in lines if len(line[1]) >= usual)


def tidy(lines: Iterable[Line]) -> Iterator[Line]:
    """Without empty lines, spaces around cells, and empty cells at the end."""
    for number, cells in lines:
        cells = [cell.strip() for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield number, cells


def batches_of(lines: Iterator[Line], wanted: Wanted, prefix: str, too_wide: str | None = None) -> Iterator[Batch]:
    """`too_wide` is the fix for cells to the right of the header; without one they are notes, and passed over."""
    if not (top := list(islice(lines, ROWS_ABOVE_HEADER))):
        return
    start, names = header_of(top, wanted)
    if len(names) > MAX_COLUMNS:
        raise fault(f"{prefix}{start}", f"The limit is {MAX_COLUMNS:,} columns.")
    wanted.find(names, f"{prefix}{start}")
    # Files that were joined repeat their header.
    below = (line for line in chain(top, lines) if line[0] > start and line[1] != names)
    while chunk := list(_next_lines(below, len(names))):
        numbers, rows = zip(*chunk, strict=True)
        if too_wide and (wide := next((line for line in chunk if len(line[1]) > len(names)), None)):
            cause = f"This row has {len(wide[1])} cells, and the header has {len(names)}."
            raise fault(f"{prefix}{wide[0]}", cause, too_wide)
        columns = {name: pyarrow.array(cells) for name, *cells in zip_longest(names, *rows, fillvalue="") if name}
        yield Batch(pyarrow.table(columns), prefix, numbers)


def _next_lines(lines: Iterator[Line], width: int) -> Iterator[Line]:
    size = 0
    for line in islice(lines, ROWS_AT_ONCE):
        yield line
        if (size := size + width + sum(map(len, line[1]))) > BYTES_AT_ONCE:
            return


def read_csv(path: Path, wanted: Wanted, encoding: str) -> Iterator[Batch]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    with path.open(encoding=encoding) as file:
        top = list(islice(file, 2 * ROWS_ABOVE_HEADER))

        def fit(separator: str) -> tuple[int, int]:
            lines = list(tidy(_cells((line[:_HEADER_CHARACTERS] for line in top), separator, path, strict=False)))
            names = header_of(lines, wanted)[1] if lines else []
            return wanted.matches(names[:MAX_COLUMNS]), len(names)

        separator = max(_SEPARATORS, key=fit)
        too_wide = f"Put double quotes around a cell that holds {separator!r}."
        yield from batches_of(tidy(_cells(chain(top, file), separator, path)), wanted, f"{path}:", too_wide)


def _cells(lines: Iterable[str], separator: str, path: Path, strict: bool = True) -> Iterator[Line]:
    reader, start = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        fix = 'A cell that starts with " must end with one, and write each " inside it twice.'
        raise fault(f"{path}:{start}", f"The row that starts here cannot be read: {error}.", fix) from None
