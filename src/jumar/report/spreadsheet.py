"""CSV that a spreadsheet shows as it was meant: no text becomes a formula, a number or a date."""

import csv
import io
import math
import re
from functools import lru_cache
from typing import Any

from jumar.report.wording import shortened

_LONGEST_CELL = 32_000  # Excel lets a longer one spill into the next rows, unguarded
_FORMULA = re.compile(r"[\t\r\n']|[\s\ufeff]*[-=+@＝＋－＠]")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# Digits, with nothing but what numbers, amounts, dates and times are written with.
_VALUE = re.compile(rf"(?=.*\d)(?:\d|[^\w=]|{_MONTH}|[ap]m?|[etz年月日时分秒])+|true|false|#[a-z/0]+[!?]?", re.I | re.S)
_LONGEST_VALUE = 400


@lru_cache(maxsize=1024)
def as_text(text: str) -> str:
    """An apostrophe goes before what would not stay text, and before an apostrophe, so that it can be taken off."""
    text = shortened(text, _LONGEST_CELL).replace("\0", "\N{SYMBOL FOR NULL}")
    risky = _FORMULA.match(text) or (len(text) <= _LONGEST_VALUE and _VALUE.fullmatch(text.strip()))
    return f"'{text}" if risky else text


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}" if math.isfinite(value) else None
    return as_text(str(value)) if isinstance(value, str | list | dict) else value


def as_csv(rows: list[dict[str, Any]]) -> str:
    """Without the byte-order mark, Excel reads Chinese as the system's code page."""
    names, text = list(dict.fromkeys(name for row in rows for name in row)), io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_text, names))
    writer.writerows([_cell(row.get(name)) for name in names] for row in rows)
    return "\ufeff" + text.getvalue()
