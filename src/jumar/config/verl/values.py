"""Read a composed configuration. An interpolation is followed only when its key is asked for."""

import re
from typing import Any

from jumar.config.document import Unquoted
from jumar.config.schema import typed

REQUIRED = "???"
_ABSENT: Any = object()
_MAX_HOPS = 32
_REFERENCE = re.compile(
    r"\$\{\s*(?:(?P<select>oc\.select):\s*)?(?P<key>[\w.-]+)\s*(?:,\s*(?P<default>.*?)\s*)?\}", re.S
)
_LITERALS: dict[str, Any] = {"null": None, "[]": [], "{}": {}}


class Unresolved(Exception):
    """The value is known only at launch, as that of `${oc.env:NAME}` is."""


class Dangling(Unresolved):
    """The value refers to a key that does not exist, or to itself."""


class Values:
    def __init__(self, tree: dict[str, Any], changes: dict[str, Any] | None = None) -> None:
        self.tree, self._changes = tree, changes or {}
        self._read: dict[str, Any] = {}

    def changed(self, changes: dict[str, Any]) -> "Values":
        """The same with a few other values, which interpolations follow. Nothing is copied."""
        return Values(self.tree, self._changes | changes)

    def get(self, key: str, default: Any = None) -> Any:
        """`default` stands for a key that is absent, `null` or still required."""
        if key not in self._read:
            self._read[key] = self._find(key, 0)
        value = self._read[key]
        return default if value is _ABSENT or value is None else value

    def __contains__(self, key: str) -> bool:
        try:
            return self._find(key, 0) is not _ABSENT
        except Unresolved:
            return True

    def _find(self, key: str, hops: int) -> Any:
        if key in self._changes:
            return self._changes[key]
        node: Any = self.tree
        parts = key.split(".")
        for depth, part in enumerate(parts):
            node = child(node, part, _ABSENT)
            if type(node) is str:
                node = self._resolve(node, parts[:depth], hops)
            if node is _ABSENT:
                break
        return node

    def _resolve(self, text: str, section: list[str], hops: int) -> Any:
        if "${" not in text:
            return _ABSENT if text == REQUIRED else text
        if hops > _MAX_HOPS:
            raise Dangling(f"`{text}` refers to itself")
        if not (found := _REFERENCE.fullmatch(text)) or not _balanced(found["default"] or ""):
            raise Unresolved(text)
        key = found["key"].lstrip(".")
        if dots := len(found["key"]) - len(key):
            key = ".".join([*section[: len(section) + 1 - dots], key])
        if (value := self._find(key, hops + 1)) is not _ABSENT:
            return value
        if not found["select"]:
            raise Unresolved(text) if key.startswith("hydra.") else Dangling(f"`{text}` refers to a key with no value")
        default = found["default"] or "null"
        if "${" in default:
            return self._resolve(default, section, hops + 1)
        if default[0] in "'\"":
            return default[1:-1]
        return _LITERALS[default.lower()] if default.lower() in _LITERALS else typed(Unquoted(default))


def child(node: Any, name: str, absent: Any = None) -> Any:
    if isinstance(node, dict):
        return node.get(name, absent)
    if isinstance(node, list) and re.fullmatch(r"-?\d{1,9}", name) and -len(node) <= int(name) < len(node):
        return node[int(name)]
    return absent


def _balanced(text: str) -> bool:
    depth = 0
    return all((depth := depth + (letter == "{") - (letter == "}")) >= 0 for letter in text)
