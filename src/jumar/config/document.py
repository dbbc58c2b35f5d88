"""Read YAML so that every value remembers its line, and the schema, not YAML's guesses, decides its type."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from jumar.errors import JumarError, fault

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
MAX_VALUES = 100_000  # counted with aliases expanded

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = {"", "~", "null", "Null", "NULL"}

Keys = tuple[str | int, ...]


class Unquoted(str):
    """A scalar written without quotes: `3.10` stays text for a version and becomes a number for a rate."""


@dataclass
class Document:
    values: dict[str, Any]
    lines: dict[Keys, str] = field(default_factory=dict)

    def line(self, *keys: str | int) -> str:
        """`file:line` of the key, or of the nearest key around it that was written."""
        return next(self.lines[keys[:n]] for n in range(len(keys), -1, -1) if keys[:n] in self.lines)

    def where(self, *keys: str | int) -> str:
        return f"{self.line(*keys)}  {'.'.join(map(str, keys))}".rstrip()


def read_document(path: Path, label: str) -> Document:
    if path.stat().st_size > MAX_BYTES:
        raise fault(label, f"The file is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        return Reader(yaml.parse(path.read_bytes(), Loader=_Loader), label).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        fix = "Indent with spaces, write `key: value`, and put text with `:`, `{` or `#` in quotes."
        raise fault(f"{label}:{line}", f"This is not valid YAML: {error.problem}{context}.", fix) from None
    except yaml.YAMLError as error:
        raise fault(label, f"The file is not text: {str(error).splitlines()[0]}.", "Save it as UTF-8.") from None


class Reader:
    def __init__(self, events: Iterator[Any], label: str) -> None:
        self._events, self._label = events, label
        self._lines: dict[Keys, str] = {(): f"{label}:1"}
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
        self._count = self._deepest = 0

    def document(self) -> Document:
        values = None
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                value = self._value(event, ())
                if values is not None and value is not None:
                    raise self._fault(event, "A second document starts here.", "Remove the `---` above.")
                values = value if values is None else values
        if not isinstance(values, dict | None):
            raise fault(self._lines[()], "The file must hold `key: value` lines.")
        return Document(values or {}, self._lines)

    def _fault(self, event: Any, cause: str, fix: str = "") -> JumarError:
        return fault(self._line(event), cause, fix)

    def _line(self, event: Any) -> str:
        return f"{self._label}:{event.start_mark.line + 1}"

    def _spend(self, event: Any, size: int, depth: int) -> None:
        self._count += size
        self._deepest = max(self._deepest, depth)
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise self._fault(event, f"The limit is {MAX_VALUES:,} values nested {MAX_DEPTH} deep, aliases included.")

    def _value(self, event: Any, keys: Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._fault(event, f"No anchor `&{event.anchor}` ends above this line.")
            value, size, height = self._anchors[event.anchor]
            self._spend(event, size, len(keys) + height)
            return value
        count_before, deepest_before, self._deepest = self._count, self._deepest, 0
        self._spend(event, 1, len(keys))
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(keys)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(keys)
        elif event.style or event.tag:
            value = event.value
        else:
            value = None if event.value in _NULLS else Unquoted(event.value)
        if event.anchor:
            self._anchors[event.anchor] = value, self._count - count_before, self._deepest - len(keys)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _sequence(self, keys: Keys) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            self._lines[(*keys, len(items))] = self._line(event)
            items.append(self._value(event, (*keys, len(items))))
        return items

    def _mapping(self, keys: Keys) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._fault(event, "A key must be plain text.", "Put a value that starts with `{` in quotes.")
            inner = (*keys, event.value)
            if event.value in entries:
                where = f"{self._line(event)}  {'.'.join(map(str, inner))}"
                raise fault(where, f"Duplicate key: it is already set at {self._lines[inner]}.", "Keep one of the two.")
            self._lines[inner] = self._line(event)
            entries[event.value] = self._value(next(self._events), inner)
        merged = entries.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise fault(self._lines[(*keys, "<<")], "`<<` takes an alias of a mapping, such as `<<: *defaults`.")
            entries = other | entries
        return entries
