"""Search for hundreds of patterns in one pass."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import cast

import hyperscan


class Matcher:
    def __init__(self, groups: Sequence[Sequence[str]], once: bool) -> None:
        """With `once`, a search reports each group's first match alone, so repeated errors cost nothing."""
        ids = [number for number, group in enumerate(groups) for _ in group]
        self._database = hyperscan.Database()
        self._database.compile(
            expressions=[pattern.encode() for group in groups for pattern in group],
            ids=ids,
            flags=hyperscan.HS_FLAG_MULTILINE | (hyperscan.HS_FLAG_SINGLEMATCH if once else 0),
        )
        self._thread = threading.local()

    def search(self, text: bytes | memoryview, on_match: Callable[[int, int], bool | None]) -> None:
        """Calls `on_match(group, end)` in the text's order, until it returns True. It may search again."""
        idle = self._thread.__dict__.setdefault("scratches", [])
        scratch = idle.pop() if idle else hyperscan.Scratch(self._database)
        with suppress(hyperscan.ScanTerminated):
            self._database.scan(cast(bytes, text), lambda group, _start, end, *_: on_match(group, end), scratch=scratch)
        idle.append(scratch)

    def matches(self, text: bytes | memoryview) -> list[tuple[int, int]]:
        found: list[tuple[int, int]] = []
        self.search(text, lambda group, end: found.append((group, end)))
        return found
