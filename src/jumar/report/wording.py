"""Numbers and lists, as a reader would write them."""

import math
from collections.abc import Iterable
from typing import Any

_MOST_NAMES = 4


def score(value: float | None, sign: str = "") -> str:
    if value is None or not math.isfinite(value):
        return "n/a"
    return f"{value:{sign},.{3 if abs(value) < 100 else 1}f}".replace("-", "\N{MINUS SIGN}")


def span(value: dict[str, Any], sign: str = "") -> str:
    return "" if value["low"] is None else f"{score(value['low'], sign)} to {score(value['high'], sign)}"


def change(value: dict[str, Any]) -> str:
    return f"{score(value['mean'], '+')} ({span(value, '+')})"


def figure(value: float, digits: int = 3) -> str:
    text = f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value + 0.0:.{digits}g}"
    return text.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "\N{MINUS SIGN}")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 59.5:
        return f"{seconds:.{1 if seconds < 9.95 else 0}f} s"
    if (whole := round(seconds)) < 3600:
        return f"{whole // 60} min {whole % 60} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours < 48 else f"{hours // 24} d {hours % 24} h"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Iterable[str]) -> str:
    if len(shown := list(names)) > _MOST_NAMES:
        shown[_MOST_NAMES - 1 :] = [f"{len(shown) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def shortened(text: object, most: int) -> str:
    """Keeps the end too, since that is where an answer gives its result."""
    if len(whole := str(text)) <= most:
        return whole
    return f"{whole[: most // 2]}\n[… {len(whole) - most // 2 * 2:,} characters left out …]\n{whole[-(most // 2) :]}"
