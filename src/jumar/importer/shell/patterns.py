"""Shell patterns, as in `case`, `${name#pattern}` and `${name/pattern/text}`, and brace expansion."""

import fnmatch
import re
from collections.abc import Iterable
from itertools import pairwise

from jumar.importer.shell.source import Budget
from jumar.importer.shell.words import Part, Parts, Text

CLASSES = {"[:digit:]": "0-9", "[:lower:]": "a-z", "[:upper:]": "A-Z", "[:alpha:]": "A-Za-z", "[:alnum:]": "A-Za-z0-9"}
CLASSES |= {"[:space:]": " \t\n\r\f\v", "[:blank:]": " \t"}

EXTENDED = re.compile(r"[?*+@!]\(")
"""Such as `@(a|b)`, which is not followed."""
_RANGE = re.compile(r"(-?[0-9]{1,18})\.\.(-?[0-9]{1,18})(?:\.\.-?([0-9]{1,18}))?|([A-Za-z])\.\.([A-Za-z])")


def with_ranges(pattern: str) -> str:
    """Python knows no `[:digit:]`."""
    return re.sub(r"\[:[a-z]{5}:\]", lambda found: CLASSES.get(found[0], found[0]), pattern)


class Pattern:
    def __init__(self, pattern: str, budget: Budget) -> None:
        budget.spend(len(pattern) + len(pattern) * pattern.count("[") // 1000)
        self._expression = re.compile(fnmatch.translate(with_ranges(pattern).replace("[^", "[!")))
        self._budget, self._cost = budget, 1 + len(pattern) // 20
        self._longest = None if "*" in pattern else len(pattern)

    def matches(self, text: str) -> bool:
        self._budget.spend(0, 10 + len(text) * self._cost // 10)
        return bool(self._expression.match(text))

    def prefix(self, text: str, longest: bool = True) -> int | None:
        return next((size for size in self._sizes(len(text), longest) if self.matches(text[:size])), None)

    def suffix(self, text: str, longest: bool = True) -> int | None:
        return next((size for size in self._sizes(len(text), longest) if self.matches(text[len(text) - size :])), None)

    def edited(self, text: str, operator: str, replacement: str) -> str:
        if operator in {"#", "##", "/#"}:
            size = self.prefix(text, operator != "#")
            return text if size is None else replacement + text[size:]
        if operator in {"%", "%%", "/%"}:
            size = self.suffix(text, operator != "%")
            return text if size is None else text[: len(text) - size] + replacement
        if not text:
            return replacement if self._longest is None and self.matches("") else ""
        pieces, at = [], 0
        while at < len(text):
            size = self.prefix(text[at : None if self._longest is None else at + self._longest])
            pieces.append(replacement if size else text[at])
            self._budget.spend(0, len(pieces[-1]))
            at += size or 1
            if size and operator == "/":
                break
        return "".join(pieces) + text[at:]

    def _sizes(self, most: int, longest: bool) -> Iterable[int]:
        sizes = range(min(most, most if self._longest is None else self._longest) + 1)
        return reversed(sizes) if longest else sizes


def expand_braces(parts: Parts, budget: Budget) -> list[Parts]:
    """An unquoted `key={a:1,b:2}` really is two words to bash."""
    if not any(isinstance(part, Text) and not part.quoted and "{" in part.text for part in parts):
        return [parts]
    split: list[Part] = []
    for part in parts:
        plain = isinstance(part, Text) and not part.quoted
        split += (
            map(Text, filter(None, re.split(r"([{,}])", part.text))) if isinstance(part, Text) and plain else [part]
        )
    with budget.nested():
        budget.spend(len(split))
        start, end, choices = _first_group(split, budget)
        budget.spend(len(choices))
        if not choices:
            return [parts]
        return [word for choice in choices for word in expand_braces((*split[:start], *choice, *split[end:]), budget)]


def _first_group(parts: list[Part], budget: Budget) -> tuple[int, int, list[list[Part]]]:
    opened: list[list[int]] = []
    first: list[int] = []
    for at, part in enumerate(parts):
        if part == Text("{"):
            opened.append([at])
        elif opened and part == Text(","):
            opened[-1].append(at)
        elif opened and part == Text("}"):
            edges = [*opened.pop(), at]
            is_group = len(edges) > 2 or (at - edges[0] == 2 and _as_range(parts[at - 1]))
            first = edges if is_group and (not first or edges[0] < first[0]) else first
    if not first:
        return 0, 0, []
    if len(first) == 2 and (found := _as_range(parts[first[0] + 1])):
        return first[0], first[1] + 1, [[Text(item)] for item in _counted(found, budget)]
    return first[0], first[-1] + 1, [parts[start + 1 : end] for start, end in pairwise(first)]


def _as_range(part: Part) -> re.Match[str] | None:
    return _RANGE.fullmatch(part.text) if isinstance(part, Text) and not part.quoted else None


def _counted(found: re.Match[str], budget: Budget) -> list[str]:
    first, last = (ord(found[4]), ord(found[5])) if found[4] else (int(found[1]), int(found[2]))
    sign = 1 if first <= last else -1
    numbers = range(first, last + sign, sign * (int(found[3] or 1) or 1))
    budget.spend(len(numbers))
    if found[4]:
        return list(map(chr, numbers))
    padded = any(re.match("-?0[0-9]", edge) for edge in found.group(1, 2))
    return [str(number).zfill(max(map(len, found.group(1, 2))) * padded) for number in numbers]
