"""How a file combines with the one it extends."""

from typing import Any

from jumar.config.document import Document, Keys
from jumar.errors import fault

# Naming another model, dataset or pin starts that section afresh: the old revision or path would be wrong for it.
_ORIGIN_KEYS = {"hub", "dataset", "file", "mix", "git", "pypi"}
_FREE_FORM_KEYS = {"overrides", "variables", "build_variables", "arguments", "request", "kwargs", "config"}
MAX_OVERRIDES = 1000
MAX_KEY_LENGTH = 500


def bare(override: str) -> str:
    """An override's key without Hydra's `+`, `++` or `~`."""
    return override.lstrip("+~")


def flatten_overrides(document: Document, at: Keys) -> None:
    """Spell nested overrides with dots, so that one setting has one key however it was written."""
    section: Any = document.values
    for key in at[:-1]:
        section = section.get(key) if isinstance(section, dict) else None
    if not isinstance(section, dict) or not isinstance(section.get(at[-1]), dict):
        return
    flat: dict[str, Any] = {}
    lines: dict[str, str] = {}

    def visit(entries: dict[str, Any], keys: Keys) -> None:
        for key, value in entries.items():
            inner = (*keys, key)
            if len(flat) == MAX_OVERRIDES or len(".".join(map(str, inner[len(at) :]))) > MAX_KEY_LENGTH:
                cause = f"The limit is {MAX_OVERRIDES:,} overrides, with keys of {MAX_KEY_LENGTH} characters."
                raise fault(document.line(*inner), cause)
            if isinstance(value, dict) and value:
                visit(value, inner)
                continue
            parts = [str(part) for part in inner[len(at) :]]
            prefix = max((part.removesuffix(bare(part)) for part in parts), key=len)
            dotted = ".".join(map(bare, parts))
            line = document.line(*inner)
            if dotted in lines:
                raise fault(f"{line}  {dotted}", f"Duplicate key: it is already set at {lines[dotted]}.", "Keep one.")
            flat[prefix + dotted] = value
            lines[dotted] = document.lines[(*at, prefix + dotted)] = line

    visit(section[at[-1]], at)
    section[at[-1]] = flat


def inherit(parent: Document, child: Document) -> Document:
    return Document(_merge(parent.values, child.values), parent.lines | child.lines)


def _merge(parent: dict[str, Any], child: dict[str, Any]) -> dict[str, Any]:
    merged = dict(parent)
    for key, value in child.items():
        old = parent.get(key)
        if not (isinstance(old, dict) and isinstance(value, dict)):
            merged[key] = value
        elif key in _FREE_FORM_KEYS:
            replaced = set(map(bare, value))
            merged[key] = {name: item for name, item in old.items() if bare(name) not in replaced} | value
        elif any(value[origin] != old.get(origin) for origin in _ORIGIN_KEYS & value.keys()):
            merged[key] = value
        else:
            merged[key] = _merge(old, value)
    return merged
