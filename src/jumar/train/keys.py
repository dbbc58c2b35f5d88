"""Catch misspelt verl settings without verl, from the lists that `scripts/verl_keys.py` writes."""

import difflib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jumar.errors import suggest

_EXPECTED = {"number": "a number", "boolean": "`true` or `false`"}
_QUOTED_VALUE = {"number": r"[-+]?[0-9.]+(e[-+]?[0-9]+)?", "boolean": "true|false"}


def check_overrides(overrides: dict[str, Any], keys_file: Path) -> Iterator[tuple[str, str, str]]:
    """Yield the key as written, the cause and the fix for each override that verl cannot take."""
    words = keys_file.read_text().split()
    types = dict(zip(words[::2], words[1::2], strict=True))
    verl = f"verl {keys_file.stem}"
    added = [written.lstrip("+") for written in overrides if written.startswith("+")]
    for written, value in overrides.items():
        key = written.lstrip("+~")
        is_text = isinstance(value, str) and "${" not in value  # an interpolation gets its type later
        if choices := types.get(f"{key.split('@')[0]}/"):
            if is_text and value.removesuffix(".yaml") not in choices.split(","):
                yield written, f"{verl} has no `{value}` to choose here.", suggest(value, choices.split(","))
        elif key in types:
            if is_text and types[key] in _EXPECTED and not written.startswith("~"):
                quoted = re.fullmatch(_QUOTED_VALUE[types[key]], value, re.IGNORECASE)
                fix = "Write it without quotes or leading zeros." if quoted else ""
                yield written, f"Wrong type: {verl} expects {_EXPECTED[types[key]]}, not the text `{value[:80]}`.", fix
        elif not written.startswith("+") and not _exists_unlisted(key, types, added):
            yield written, f"Unknown key: {verl} has no such setting.", _fix(written, types)


def _exists_unlisted(key: str, types: dict[str, str], added: list[str]) -> bool:
    """Whether the key is Hydra's own, an item of a list, or part of what another override adds."""
    if key.startswith(("hydra.", "hydra/")):
        return True
    if (item := re.match(r"(.+?)(\.-?[0-9]+(\.|$)|\[)", key)) and item[1] in types:
        return True
    return any(f"{key}.".startswith(f"{other}.") or other.startswith(f"{key}.") for other in added)


def _fix(written: str, types: dict[str, str]) -> str:
    nearest = _nearest(written.lstrip("~")[:200], [known.removesuffix("/") for known in types])
    lines = [f"Did you mean `{nearest}`?"] if nearest else []
    if not written.startswith("~"):
        lines.append(f"To add a key that verl's files do not list, write `+{written}`.")
    return "\n".join(lines)


def _nearest(key: str, known: list[str]) -> str | None:
    """Compare last names apart from sections: keys share long prefixes, which make unrelated ones look alike."""
    section, _, name = key.rpartition(".")
    names = difflib.get_close_matches(name.lower(), {other.split(".")[-1] for other in known}, n=8, cutoff=0.65)

    def likeness(other: str) -> float:
        other_section, _, other_name = other.rpartition(".")
        lacks_only_its_start = other.endswith(f".{key}")
        return lacks_only_its_start + _ratio(name.lower(), other_name) + _ratio(section, other_section)

    return max((other for other in known if other.split(".")[-1] in names), key=likeness, default=None)


def _ratio(one: str, other: str) -> float:
    return difflib.SequenceMatcher(None, one, other).ratio()
