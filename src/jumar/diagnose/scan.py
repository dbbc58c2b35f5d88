"""Reduce one log to the first line of each signature, and whether the run went on after it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from jumar.diagnose.catalog import Signature, Weight, catalog
from jumar.diagnose.clock import Stamp
from jumar.diagnose.line import Line, line_end, line_start
from jumar.diagnose.sources import Window, windows

LONG_AGO = 2
_SLICE = 1 << 14
_LOOKS_PER_BLOCK = 8
_RANK_IN_PATH = re.compile(r"rank[-_]?(\d{1,9})", re.I)


@dataclass(frozen=True)
class Hit:
    signature: Signature
    file: Path
    line_number: int
    text: str
    host: str | None
    rank: int | None
    stamp: Stamp | None
    stamp_is_own: bool
    age: int = 0
    """How many signs of progress follow it in its file, up to LONG_AGO."""


class Scan:
    """`looks` bounds the matches that may turn out to be nothing, since each costs a visit from Python.

    When they run out, such a match hides its signature for the rest of its block, though not at the end of the log.
    """

    def __init__(self, file: Path, looks: int) -> None:
        self._file, self._looks = file, looks
        self._catalog = catalog()
        self._is_service = bool(self._catalog.service_logs.search(file.name))
        self._by_age: list[dict[Signature, Hit]] = [{} for _ in range(LONG_AGO + 1)]
        self.is_empty = True

    def hits(self) -> list[Hit]:
        for window in windows(self._file):
            self.is_empty = self.is_empty and window.text.isspace()
            self._looks += _LOOKS_PER_BLOCK
            start, end = line_start(window.text, window.start), line_end(window.text, window.end)
            cuts = self._last_progress(window)
            for _ in cuts:
                *newer, older, oldest = self._by_age
                self._by_age = [{}, *newer, older | oldest]
            for number, cut in enumerate(cuts):
                self._search(window, start, cut, len(cuts) - number)
                start = cut
            self._search(window, start, end, 0)
            if not self._looks and window.end == len(window.text):
                self._looks = _SLICE // 256
                self._search(window, max(start, line_start(window.text, end - _SLICE // 2)), end, 0)
        return [replace(hit, age=age) for age, found in enumerate(self._by_age) for hit in found.values()]

    def _last_progress(self, window: Window) -> list[int]:
        """Where the block's last lines of progress start."""
        view, starts = memoryview(window.text), set[int]()
        for end in range(window.end, window.start, -_SLICE):
            start = max(end - _SLICE, window.start)
            low = max(start - 256, 0)
            found = [low + stop for _, stop in self._catalog.progress.matches(view[low:end]) if low + stop > start]
            starts.update(line_start(window.text, stop - 1) for stop in found[-2 * LONG_AGO :])
            if len(starts) >= LONG_AGO:
                break
        return sorted(starts)[-LONG_AGO:]

    def _search(self, window: Window, start: int, end: int, age: int) -> None:
        found, view = self._by_age[age], memoryview(window.text)
        resume = start

        def visit(group: int, stop: int) -> bool:
            nonlocal resume
            signature = self._catalog.signatures[group]
            if signature in found or signature.weight is Weight.HARMLESS:
                return False
            if self._is_service and not signature.in_services:
                return False
            line = Line(window.text, start + stop)
            if meant := self._meaning(line):
                if meant not in found:
                    found[meant] = self._hit(meant, line, window)
                if meant is signature:
                    return False
            if not self._looks:
                return False
            self._looks -= 1
            resume = line.end
            return True

        while resume < end:
            start, resume = resume, end
            self._catalog.matcher.search(view[start:end], visit)

    def _meaning(self, line: Line) -> Signature | None:
        """The strongest signature that the line really stands for."""
        for group, stop in sorted(self._catalog.matcher.matches(line.raw)):
            signature = self._catalog.signatures[group]
            if signature.weight is Weight.HARMLESS:
                break
            if self._is_service and not signature.in_services:
                continue
            line.position = line.start + stop
            if (signature.any_level or not line.is_minor()) and not line.is_quoted():
                return (signature.by_frames and line.by_frames()) or signature
        return None

    def _hit(self, signature: Signature, line: Line, window: Window) -> Hit:
        rank, stamp = line.rank(), line.own_stamp()
        if rank is None and (named := _RANK_IN_PATH.findall("/".join(self._file.parts[-2:]))):
            rank = int(named[-1])
        number = window.line_number(line.position - 1)
        return Hit(
            signature, self._file, number, line.quote(), line.host(), rank, stamp or line.near_stamp(), bool(stamp)
        )
