"""What cannot be known travels inside text as one private character, so every value built from it carries it too."""

import re
from dataclasses import dataclass, field

from jumar.errors import fault
from jumar.importer.shell.source import Place

HOME = "/\ue000home"
"""Stands for the home folder of whoever runs the recipe."""
SECRET = "\U0010fffd"
MANY = "\U0010fffc"
"""On an unknown item of a list that may be any number of items, or none."""

_UNKNOWN_FROM, _UNSET_FROM, _MOST = 0xF0000, 0x100000, 0xFF00
_UNKNOWN = re.compile("[\U000f0000-\U000fffff]")
_MARK = re.compile("[\U000f0000-\U0010ffff]")


def known(text: str) -> str | None:
    """The text as bash would have it, or None where only a run could tell."""
    return None if _UNKNOWN.search(text) else unmarked(text)


def all_known(texts: list[str]) -> list[str] | None:
    return None if known("".join(texts)) is None else [unmarked(text) for text in texts]


def unmarked(text: str) -> str:
    return _MARK.sub("", text)


def marks(*texts: str) -> str:
    return "".join(dict.fromkeys(_MARK.findall("".join(texts))))


def uncounted(items: list[str]) -> str:
    """The marks that put the number of items in doubt, if any do."""
    return marks(*(item for item in items if MANY in item))


@dataclass
class Doubt:
    where: Place
    cause: str
    variable: str = ""
    """The first to hold it, and so the one for which a user can give a value."""


@dataclass
class Doubts:
    _by_mark: dict[str, Doubt] = field(default_factory=dict)
    _marks: dict[tuple[Place, str], str] = field(default_factory=dict)

    def unknown(self, where: Place, cause: str, variable: str = "") -> str:
        return self._mark(_UNKNOWN_FROM, Doubt(where, cause, variable))

    def unset(self, where: Place, name: str) -> str:
        """Empty to the script's own logic, as in bash, but no value for a recipe."""
        if name.isdigit():
            return self._mark(_UNSET_FROM, Doubt(where, f"the script's argument ${name} is not given"))
        return self._mark(_UNSET_FROM, Doubt(where, f"${name} is not set", name))

    def within(self, text: str) -> list[Doubt]:
        return [self._by_mark[mark] for mark in marks(text) if mark in self._by_mark]

    def shown(self, text: str) -> str:
        text = _UNKNOWN.sub(lambda found: f"<unknown at line {self._by_mark[found[0]].where.line}>", text)
        return unmarked(text).replace(HOME, "$HOME")

    def _mark(self, first: int, doubt: Doubt) -> str:
        if (key := (doubt.where, doubt.cause)) not in self._marks:
            if len(self._marks) >= _MOST:
                raise fault(doubt.where, f"More than {_MOST:,} values cannot be known without running the script.")
            self._marks[key] = chr(first + len(self._marks))
            self._by_mark[self._marks[key]] = doubt
        return self._marks[key]
