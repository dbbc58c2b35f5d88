"""Read YAML so that every value remembers its line, and the schema, not YAML's guesses, decides its type."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from jumar.errors import JumarError, fault

MAX_BYTES = 1 << 20
MAX_DEPTH = 32
# Both are counted with aliases expanded.
MAX_VALUES, MAX_CHARACTERS = 100_000, 10_000_000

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


def read_limited(path: Path, label: str) -> bytes:
    with path.open("rb") as file:
        if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise fault(label, f"The file is larger than the limit of {MAX_BYTES >> 20} MiB.")
    return data


def read_document(path: Path, label: str) -> Document:
    try:
        return Reader(yaml.parse(read_limited(path, label), Loader=_Loader), label).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        context = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        fix = "Use no tabs or no-break spaces, write `key: value`, and put text with `:`, `{` or `#` in quotes."
        raise fault(f"{label}:{line}", f"This is not valid YAML: {error.problem}{context}.", fix) from None
    except yaml.YAMLError as error:
        raise fault(label, f"The file is not text: {str(error).splitlines()[0]}.", "Save it as UTF-8.") from None


class Reader:
    def __init__(self, events: Iterator[Any], label: str) -> None:
        self._events, self._label = events, label
        self._lines: dict[Keys, str] = {(): f"{label}:1"}
        self._anchors: dict[str, tuple[Any, int, int, int]] = {}  # value, values, characters, height
        self._count = self._characters = self._deepest = 0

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

    def _spend(self, event: Any, count: int, characters: int, depth: int) -> None:
        self._count += count
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if self._count > MAX_VALUES or depth > MAX_DEPTH:
            raise self._fault(event, f"The limit is {MAX_VALUES:,} values nested {MAX_DEPTH} deep, aliases included.")
        if self._characters > MAX_CHARACTERS:
            raise self._fault(event, f"The limit is {MAX_CHARACTERS:,} characters, aliases included.")

    def _text(self, event: Any) -> str:
        if "\0" in event.value:
            raise self._fault(event, "No path, argument or variable can hold `\\0`.", "Put the text in single quotes.")
        self._spend(event, 0, len(event.value), 0)
        return str(event.value)

    def _value(self, event: Any, keys: Keys) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._fault(event, f"No anchor `&{event.anchor}` ends above this line.")
            value, count, characters, height = self._anchors[event.anchor]
            self._spend(event, count, characters, len(keys) + height)
            return value
        count, characters, deepest, self._deepest = self._count, self._characters, self._deepest, 0
        self._spend(event, 1, 0, len(keys))
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(keys)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(keys)
        elif event.style or event.tag:
            value = self._text(event)
        else:
            value = None if event.value in _NULLS else Unquoted(self._text(event))
        if event.anchor:
            height = self._deepest - len(keys)
            self._anchors[event.anchor] = value, self._count - count, self._characters - characters, height
        self._deepest = max(self._deepest, deepest)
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
            inner = (*keys, self._text(event))
            if event.value in entries:
                where = f"{self._line(event)}  {'.'.join(map(str, inner))}"
                raise fault(where, f"Duplicate key: it is already set at {self._lines[inner]}.", "Keep one of the two.")
            self._lines[inner] = self._line(event)
            entries[event.value] = self._value(next(self._events), inner)
        merged, inherited = entries.pop("<<", []), {}
        for other in reversed(merged) if isinstance(merged, list) else [merged]:
            if not isinstance(other, dict):
                raise fault(self._lines[(*keys, "<<")], "`<<` takes an alias of a mapping, such as `<<: *defaults`.")
            inherited.update(other)
        return inherited | entries
