"""Write values as Hydra overrides, so that Hydra reads back the very value."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jumar.errors import fault

_PLAIN = re.compile(r"[A-Za-z_/][A-Za-z0-9_./-]*")
_KEYWORDS = {"true", "false", "null", "inf", "nan"}
_PLAIN_NAME = re.compile(r"\+{0,2}[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.A)
NAME_FIX = "Use English letters, digits and `_`."


def override(key: str, value: Any) -> str:
    if cause := beyond_hydra(key, value):
        raise fault(key, cause, NAME_FIX)
    return key if key.startswith("~") and value is None else f"{key}={_encode(value)}"


def beyond_hydra(key: str, value: Any) -> str | None:
    """Why this cannot be written as an override, if it cannot: Hydra has no way to quote a name."""
    trials = [(key, key, "1"), *((name, "key", f"{{{_dict_key(name)}:1}}") for name in _names(value))]
    for name, left, right in trials:
        if not _PLAIN_NAME.fullmatch(name):
            from jumar.config.verl.arguments import parse_override  # Hydra is slow to import

            if isinstance(parsed := parse_override(f"{left}={right}"), str) or parsed.written != left:
                return f"Hydra cannot read the name `{name[:80]}`."
    return None


def literal(value: Any) -> Any:
    """With every `${` escaped, so that Hydra fills nothing in."""
    if isinstance(value, list):
        return list(map(literal, value))
    if isinstance(value, dict):
        return {key: literal(item) for key, item in value.items()}
    return re.sub(r"(?<!\\)(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from map(str, value)
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _names(item)


def _encode(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, Path):
        # A user's text may interpolate on purpose; a folder's name never does.
        return _encode(literal(str(value)))
    if isinstance(value, list):
        return f"[{','.join(map(_encode, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dict_key(key)}:{_encode(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return repr(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    # Inside quotes, backslashes are special only where they run up to a quote.
    return "'" + re.sub(r"(?<!\\)(\\*)('|\Z)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), value) + "'"


def _dict_key(key: str) -> str:
    return re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", key)
