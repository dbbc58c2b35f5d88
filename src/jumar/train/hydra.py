"""Write values as Hydra overrides, so that Hydra reads back the very value."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jumar.errors import fault

_PLAIN = re.compile(r"[A-Za-z_/][A-Za-z0-9_./-]*")
_KEYWORDS = {"true", "false", "null", "inf", "nan"}
# Hydra's grammar has no way to quote a name.
_KEY = re.compile(r"(\+\+?|~)?[\w$-]+([./@][\w$-]+|\[[\w-]+\])*", re.A)
_DICT_KEY = re.compile(r"[\w/+.$%*@?|\\()\[\]{}:=, \t-]+", re.A)
NAME_FIX = "Use English letters, digits and `_`."


def override(key: str, value: Any) -> str:
    if cause := beyond_hydra(key, value):
        raise fault(key, cause, NAME_FIX)
    return key if key.startswith("~") and value is None else f"{key}={_encode(value)}"


def beyond_hydra(key: str, value: Any) -> str | None:
    """Why this cannot be written as an override, if it cannot."""
    names = [key] * (not _KEY.fullmatch(key)) + [name for name in _names(value) if not _DICT_KEY.fullmatch(name)]
    return f"Hydra cannot read the name `{names[0][:80]}`." if names else None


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
