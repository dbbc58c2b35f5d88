"""Read a composed configuration. An interpolation is followed only when its key is asked for."""

import re
from typing import Any

from jumar.config.document import Unquoted
from jumar.config.schema import typed

REQUIRED = "???"
_ABSENT: Any = object()
_MAX_HOPS = 32
_REFERENCE = re.compile(r"\$\{\s*(?:(?P<select>oc\.select):\s*)?(?P<key>[\w.-]+)\s*(?:,(?P<default>.*))?\}", re.S)
_LITERALS: dict[str, Any] = {"null": None, "[]": [], "{}": {}}


class Unresolved(Exception):
    """The value is known only at launch, as that of `${oc.env:NAME}` is."""


class Dangling(Unresolved):
    """The value refers to a key that does not exist, or to itself."""


class Values:
    def __init__(self, tree: dict[str, Any]) -> None:
        self.tree = tree
        self._changes: dict[str, Any] = {}
        self._read: dict[str, Any] = {}
        self._plain: dict[str, Any] = {}
        """Keys that no interpolation leads to, and which so read the same under any changes."""

    def changed(self, changes: dict[str, Any]) -> "Values":
        """The same with a few other values, which interpolations follow. The tree is not copied."""
        other = Values(self.tree)
        other._changes, other._plain = self._changes | changes, self._plain
        other._read = self._plain | other._changes
        return other

    def get(self, key: str, default: Any = None) -> Any:
        """`default` stands for a key that is absent, `null` or still required."""
        try:
            value = self._read[key]
        except KeyError:
            value = self._find(key, 0)
        return default if value is _ABSENT or value is None else value

    def __contains__(self, key: str) -> bool:
        """Whether an override may set the key without a `+`."""
        section, _, name = key.rpartition(".")
        try:
            return child(self.get(section) if section else self.tree, name, _ABSENT) is not _ABSENT
        except Unresolved:
            return False

    def _find(self, key: str, hops: int) -> Any:
        if key in self._read:
            return self._read[key]
        node: Any = self.tree
        parts, plain = key.split("."), True
        for depth, part in enumerate(parts):
            node = child(node, part, _ABSENT)
            if type(node) is str:
                plain = plain and "${" not in node
                node = self._resolve(node, parts[:depth], hops)
            if node is _ABSENT:
                break
        if plain:
            self._plain[key] = node
        self._read[key] = node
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
        default = (found["default"] or "").strip() or "null"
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
