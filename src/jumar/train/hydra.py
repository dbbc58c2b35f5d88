"""Write values as Hydra overrides, so that Hydra reads back the very value."""

import re
from pathlib import Path
from typing import Any

_PLAIN = re.compile(r"[A-Za-z_/][A-Za-z0-9_./-]*")
_KEYWORDS = {"true", "false", "null", "inf", "nan"}


def override(key: str, value: Any) -> str:
    return key if key.startswith("~") and value is None else f"{key}={_encode(value)}"


def _encode(value: Any) -> str:
    if value is None:
        return "null"
    if isinstance(value, Path):
        # A user's text may interpolate on purpose; a folder's name never does.
        return _encode(re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value)))
    if isinstance(value, list):
        return f"[{','.join(map(_encode, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{_dict_key(key)}:{_encode(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return repr(value)
    if _PLAIN.fullmatch(value) and value.lower() not in _KEYWORDS:
        return value
    # Inside quotes, backslashes are special only where they run up to a quote.
    return "'" + re.sub(r"(\\*)('|\Z)", lambda found: found[1] * 2 + ("\\'" if found[2] else ""), value) + "'"


def _dict_key(key: str) -> str:
    return re.sub(r"([\\()\[\]{}:=, \t])", r"\\\1", key)
