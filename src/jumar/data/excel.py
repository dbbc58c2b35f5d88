"""An Excel sheet's cells as the text that the sheet shows, without its rounding."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl

from jumar.data.batch import Batch, text_of
from jumar.data.columns import ANSWER, Wanted
from jumar.data.sheets import ROWS_ABOVE_HEADER, Line, batches_of, header_of, tidy
from jumar.errors import JumarError, fault, suggest

MAX_UNPACKED_BYTES = 2 << 30
MAX_ROWS = 1 << 20  # Excel's own
_DIGITS = 15  # all that Excel keeps
_LITERALS = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].')
_ESCAPED = re.compile(r"_x(00[01][0-9A-F])_")


class _DayAndMonth(str):
    """A date shown without its year, which is what Excel makes of a typed `1/2` or `3-4`."""


def read_excel(path: Path, wanted: Wanted, name: str | None) -> Iterator[Batch]:
    with _workbook(path) as book:
        sheet = _sheet(book, wanted, name, path)
        prefix = f"{path}, sheet {sheet.title}, row "
        lines = _with_sure_answers(sheet, wanted, prefix)
        yield from batches_of(tidy(lines), wanted, prefix)


@contextmanager
def _workbook(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions that it would not save
        try:
            if sum(entry.file_size for entry in zipfile.ZipFile(file).infolist()) > MAX_UNPACKED_BYTES:
                raise fault(
                    path, f"Unpacked, this is over the limit of {MAX_UNPACKED_BYTES >> 30} GiB.", "Save it as CSV."
                )
            with closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book:
                yield book
        except JumarError:
            raise
        except Exception as error:  # openpyxl lets the errors of zip, XML and its own checks through
            fix = "Save it again as an Excel workbook (.xlsx), without a password."
            raise fault(path, f"This is not a whole Excel workbook: {error}", fix) from None


def _sheet(book: Any, wanted: Wanted, name: str | None, path: Path) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name:
        if name not in sheets:
            raise fault(path, f"There is no sheet `{name}`.", suggest(name, sheets))
        return sheets[name]
    headers = {title: _header(sheet, wanted) for title, sheet in sheets.items() if sheet.sheet_state == "visible"}
    fitting = [title for title, (_, names) in headers.items() if wanted.matches(names) == len(wanted.named)]
    if len(fitting) > 1:
        cause = f"Several sheets have problems: {', '.join(fitting)}."
        raise fault(path, cause, "Choose one with `sheet` (`--sheet`).")
    return sheets[max(headers, key=lambda title: (wanted.matches(headers[title][1]), len(headers[title][1])))]


def _header(sheet: Any, wanted: Wanted) -> Line:
    return header_of(list(islice(tidy(_lines(sheet)), ROWS_ABOVE_HEADER)) or [(0, [])], wanted)


def _lines(sheet: Any) -> Iterator[Line]:
    sheet.reset_dimensions()  # some programs record a wrong size, which would cut the rows short
    for number, cells in enumerate(sheet.iter_rows(), 1):
        if number > MAX_ROWS:
            raise ValueError(f"a sheet is past Excel's limit of {MAX_ROWS:,} rows")
        yield number, list(map(_shown, cells))


def _with_sure_answers(sheet: Any, wanted: Wanted, prefix: str) -> Iterator[Line]:
    start, names = _header(sheet, wanted)
    columns = [names.index(name) for name in wanted.candidates(ANSWER, names)]
    for number, cells in _lines(sheet):
        for cell in (cells[column] for column in columns if column < len(cells) and number > start):
            if isinstance(cell, _DayAndMonth):
                cause = f"Excel holds this answer as the date {cell}, as it does when `1/2` or `3-4` is typed."
                fix = "Format the column as Text and type it again; a real date needs a format with the year."
                raise fault(f"{prefix}{number}", cause, fix)
        yield number, cells


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # such as #DIV/0!
        return ""
    if isinstance(value, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value).replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    pattern = _bare(cell.number_format)
    if isinstance(value, int | float):
        return _number(Decimal(value if isinstance(value, int) else f"{value:.{_DIGITS}g}"), pattern)
    return _DayAndMonth(text_of(value)) if isinstance(value, date) and "y" not in pattern else text_of(value)


@lru_cache
def _bare(number_format: str | None) -> str:
    return _LITERALS.sub("", number_format or "").partition(";")[0].lower()


def _number(value: Decimal, pattern: str) -> str:
    if "/" in pattern and abs((fraction := Fraction(value).limit_denominator(9999)) - Fraction(value)) < 1e-13:
        return str(fraction)
    percent = "%" * ("%" in pattern)
    value = value.scaleb(2) if percent else value
    whole_pattern, _, places_pattern = pattern.partition(".") if "e" not in pattern else ("", "", "")
    whole, _, places = format(value.copy_abs(), ",f" if "," in whole_pattern else "f").partition(".")
    places = places.rstrip("0").ljust(places_pattern.count("0"), "0")
    return f"{'-' * (value < 0)}{whole.zfill(whole_pattern.count('0'))}{'.' * bool(places)}{places}{percent}"
