"""Reduce one log to the first line of each signature, and whether the run went on after it."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from jumar.diagnose.catalog import Signature, Weight, catalog
from jumar.diagnose.clock import Stamp, first_stamp, last_stamp
from jumar.diagnose.line import Line, line_end, line_start
from jumar.diagnose.sources import Window, windows

LONG_AGO = 2
_SLICE = 1 << 14
_TAIL, _TAIL_LINES = 1 << 12, 24
_LOOKS_PER_BLOCK = 4
_BYTES_A_LOOK = 512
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
    """How many lines of progress follow it in its file, up to LONG_AGO."""


@dataclass
class Log:
    hits: list[Hit] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    """Why the file, or its end, could not be read."""
    is_empty: bool = True
    shows_progress: bool = False
    started_at: Stamp | None = None
    alive_at: Stamp | None = None
    """The run made progress at this time or later."""


def scan(file: Path, looks: int) -> Log:
    """`looks` bounds the matches that may turn out to be nothing, since each costs a visit from Python.

    When they run out, such a match hides its signature for the rest of its block, though not at the end of the log.
    """
    log, search = Log(), _Search(file, looks)
    for window in windows(file, log.unread.append):
        log.is_empty = log.is_empty and window.text.isspace()
        cuts = _last_progress(window)
        if cuts:
            if not log.shows_progress:
                log.started_at = first_stamp(window.text, 0, cuts[-1])
            log.shows_progress = True
            stamp = last_stamp(window.text, max(cuts[-1] - _TAIL, 0), line_end(window.text, cuts[-1]))
            log.alive_at = stamp or log.alive_at
        search.through(window, cuts)
    log.hits = [replace(hit, age=age) for age, found in enumerate(search.by_age) for hit in found.values()]
    return log


def _last_progress(window: Window) -> list[int]:
    """Where the block's last lines of progress start."""
    view, starts = memoryview(window.text), set[int]()
    for end in range(window.end, window.start, -_SLICE):
        start = max(end - _SLICE, window.start)
        low = max(start - 256, 0)
        found = [low + stop for _, stop in catalog().progress.matches(view[low:end]) if low + stop > start]
        starts.update(line_start(window.text, stop - 1) for stop in found[-2 * LONG_AGO :])
        if len(starts) >= LONG_AGO:
            break
    return sorted(starts)[-LONG_AGO:]


class _Search:
    def __init__(self, file: Path, looks: int) -> None:
        self._file, self._looks = file, looks
        self._catalog = catalog()
        self._is_service = bool(self._catalog.service_logs.search(file.name))
        self.by_age: list[dict[Signature, Hit]] = [{} for _ in range(LONG_AGO + 1)]

    def through(self, window: Window, cuts: list[int]) -> None:
        self._looks += _LOOKS_PER_BLOCK
        for _ in cuts:
            *newer, older, oldest = self.by_age
            self.by_age = [{}, *newer, older | oldest]
        edges = [line_end(window.text, window.end), *cuts[::-1], line_start(window.text, window.start)]
        self._between(window, edges[1], edges[0], 0)  # the newest lines matter most, so they get the looks
        if not self._looks and window.end == len(window.text):
            self._looks = _TAIL_LINES
            tail = window.text[-_TAIL:].split(b"\n")[-_TAIL_LINES:]
            self._between(window, max(edges[1], window.end - len(b"\n".join(tail))), window.end, 0)
        for age in range(1, len(cuts) + 1):
            self._between(window, edges[age + 1], edges[age], age)

    def _between(self, window: Window, start: int, end: int, age: int) -> None:
        found, view = self.by_age[age], memoryview(window.text)
        resume = start

        def visit(group: int, stop: int) -> bool:
            nonlocal resume
            signature, _ = self._catalog.claim(group)
            if signature in found or signature.weight is Weight.HARMLESS or not self._applies(signature):
                return False
            line = Line(window, start + stop)
            meant = self._meaning(line)
            if meant and meant not in found:
                found[meant] = self._hit(meant, line)
            adds_little = not signature.ends and (signature.weight is Weight.ECHO or age == LONG_AGO)
            if meant is signature or (meant and adds_little) or not self._looks:
                return False
            self._looks = max(self._looks - 1 - len(line.raw) // _BYTES_A_LOOK, 0)
            resume = line.end
            return True

        while resume < end:
            start, resume = resume, end
            self._catalog.matcher.search(view[start:end], visit)

    def _applies(self, signature: Signature) -> bool:
        return signature.in_services or not self._is_service

    def _meaning(self, line: Line) -> Signature | None:
        """The strongest signature that the line really stands for."""
        for group, stop in sorted(self._catalog.matcher.matches(line.raw)):
            signature, in_error = self._catalog.claim(group)
            if signature.weight is Weight.HARMLESS:
                break
            line.position = line.start + stop
            if not self._applies(signature) or (in_error and b"Error" not in line.head):
                continue
            if (signature.any_level or not line.is_minor()) and not line.is_quoted():
                return (signature.by_frames and line.by_frames()) or signature
        return None

    def _hit(self, signature: Signature, line: Line) -> Hit:
        rank, own = line.rank(), line.own_stamp()
        if rank is None and (named := _RANK_IN_PATH.findall("/".join(self._file.parts[-2:]))):
            rank = int(named[-1])
        number = line.window.line_number(line.position - 1)
        return Hit(signature, self._file, number, line.quote(), line.host(), rank, own or line.near_stamp(), bool(own))
