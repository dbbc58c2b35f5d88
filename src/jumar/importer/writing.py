"""Write a recipe with comments, so that Jumar reads back the very values."""

import math
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from jumar.config.document import Unquoted
from jumar.config.schema import typed
from jumar.importer.notes import Note

_PLAIN = re.compile(r"(~/|[\w/+~]|\./)[\w./+@-]*", re.A)
_WIDTH = 120


@dataclass
class Writer:
    hidden: Callable[[str], str]
    """Takes the secrets out of a text. Done to the finished YAML, that could take a closing quote along."""
    lines: list[str] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    _indent: str = ""

    def section(self, name: str, depth: int = 0) -> None:
        self.lines += ["", f"{'  ' * depth}{name}:"]
        self._indent = "  " * (depth + 1)

    def entry(self, key: str, value: Any) -> None:
        self.lines.append(f"{self._indent}{_written(key, self.hidden)}: {_written(value, self.hidden)}")

    def blank(self, key: str) -> None:
        """For the user to fill in: Jumar refuses the recipe until then, where a default would be a guess."""
        self.lines.append(f"{self._indent}{key}:")

    def comment(self, text: str) -> None:
        text = "".join(letter if letter.isprintable() else " " for letter in self.hidden(text)[:4000])
        start = f"{self._indent}# "
        options: dict[str, Any] = {"break_long_words": False, "break_on_hyphens": False}
        self.lines += textwrap.wrap(text, _WIDTH, initial_indent=start, subsequent_indent=f"{start}  ", **options)

    def note(self, note: Note) -> None:
        self.notes.append(replace(note, message=self.hidden(note.message)))
        self.comment(f"{'TODO ' * note.needs_attention}{note}")


def _written(value: Any, hidden: Callable[[str], str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(_written(item, hidden) for item in value)}]"
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{_written(key, hidden)}: {_written(item, hidden)}" for key, item in value.items()) + "}"
        )
    if value is None or isinstance(value, bool):
        return str(value).lower().replace("none", "null")
    if isinstance(value, float) and math.isinf(value):
        return repr(value).replace("inf", "1e999")  # to a recipe, `inf` is text
    if not isinstance(value, str):
        return re.sub(r"e(-?)\+?0*(?=\d)", r"e\1", repr(value))
    text = hidden(value)
    if _PLAIN.fullmatch(text) and typed(Unquoted(text)) == text and yaml.safe_load(text) == text:
        return text
    return yaml.safe_dump(str(text), default_style='"', allow_unicode=True, width=math.inf).rstrip("\n")
