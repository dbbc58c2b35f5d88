"""One matched line in its surroundings: whether it is meant, and who wrote it when."""

import re
from dataclasses import dataclass

from jumar.diagnose.catalog import SAMPLE_STARTS, Signature, catalog
from jumar.diagnose.clock import Stamp, first_stamp, last_stamp
from jumar.diagnose.sources import MARGIN, Window

REACH = 2048
"""A longer line is read only this far on each side of a match."""
_NEAR = 768
_TRACEBACK = 16384
_EXCEPTION_LINES, _DETAIL_LINES = 8, 30
"""How far below a traceback's last frame its exception, and CANN's account of it, may stand."""

_COLOURS = re.compile(rb"\x1b\[[0-9;]*[A-Za-z]")
_LEVEL = re.compile(
    rb"\b(?:(INFO|DEBUG|WARN|WARNING|[A-Za-z]*Warning(?=:)|warning(?=:)|[IW]\d{3,4}(?= \d\d:))"
    rb"|ERROR|FATAL|CRITICAL|NPU warning|[EF]\d{3,4}(?= \d\d:))\b| ([IWD]) \d+ \d+\]"
)
_RAY_PREFIX = re.compile(rb"[^(]{0,64}\((\w* ?pid=\d+|raylet)[^)]*\)")
_PROCESS = re.compile(rb"(?:pid=|PID: ?|\] [A-Z]+\()(\d+)")
_HOST = re.compile(
    rb"(?:Local information: server |Exception Location\[IP/ID\]:\[|"
    rb"\bip[=:] ?|\b(?:Node|Worker) IP address: |\bIP: |and address: |node_address=)"
    rb"(\d+\.\d+\.\d+\.\d+)"
)
_RANK = re.compile(rb"\[rank(\d+)\]|RankID: ?(\d+)")
_GROUP_RANK = re.compile(rb"\[(?:PG [^\]]{0,60})?Rank (\d+)\]")
_SAMPLE_END = re.compile(rb"\[(?:ground_truth|score|response)\]")
_TRACEBACK_STARTS = (b"Traceback (most recent call last)", b"ray::")
_EXCEPTION = re.compile(rb"\w(?:Error|Exception)(?:: |\r?\n)")


@dataclass
class Line:
    window: Window
    position: int
    """Where the match ends."""

    def __post_init__(self) -> None:
        self.text = self.window.text
        self.start, self.end = line_start(self.text, self.position - 1), line_end(self.text, self.position)
        self.raw = self.text[self.start : self.end]

    @property
    def head(self) -> bytes:
        """The line up to the end of the match."""
        return _COLOURS.sub(b"", self.text[self.start : self.position])

    def is_quoted(self) -> bool:
        """Advice, source code, settings, or what a model wrote."""
        return bool(catalog().quoted.search(self.head)) or (self.window.has_samples and self._in_sample())

    def is_minor(self) -> bool:
        """Logged below error level, or in a traceback that was reported and then ignored."""
        if (levels := _LEVEL.findall(self.head)) and any(levels[-1]):
            return True
        opening = self.start if _TRACEBACK_STARTS[0] in self.raw else self._opening()
        if opening is None:
            return False
        above = line_start(self.text, line_start(self.text, opening) - 1)
        frame = self.text.rfind(b'File "', opening, self.start)
        has_ended = frame >= 0 and _EXCEPTION.search(self.text, frame, self.start)
        return not has_ended and bool(catalog().caught.search(self.text, above, max(opening, self.start)))

    def by_frames(self) -> Signature | None:
        """The signature for the innermost frame of this line's traceback that has one."""
        opening = self._opening()
        frames = re.findall(
            rb'File "[^\n]*', self.text[max(self.start - _NEAR, 0) if opening is None else opening : self.start]
        )
        placed = [each for each in catalog().signatures if each.frame]
        found = (each for frame in frames[::-1] for each in placed if re.search(each.frame.encode(), frame))
        return next(found, None)

    def quote(self, width: int = 600) -> str:
        start = max(self.start, self.position - width // 2) if len(self.raw) > width else self.start
        text = _COLOURS.sub(b"", self.text[start : min(self.end, start + width)]).decode(errors="replace")
        return "..." * (start > self.start) + text.strip() + "..." * (start + width < self.end)

    def own_stamp(self) -> Stamp | None:
        return first_stamp(self.text, self.start, self.end)

    def near_stamp(self) -> Stamp | None:
        """For a line without a time: that of the lines around it."""
        return (
            last_stamp(self.text, max(self.start - _NEAR, 0), self.start)
            or first_stamp(self.text, self.end, self.end + _NEAR)
            or last_stamp(self.text, max(self.start - _TRACEBACK, 0), self.start)
            or first_stamp(self.text, self.end, self.end + _TRACEBACK)
        )

    def host(self) -> str | None:
        """Named by the message, by the remote traceback that it belongs to, or by Ray's prefix; in that order."""
        prefix = _RAY_PREFIX.match(self.raw)
        found = _HOST.search(self.raw, prefix.end() if prefix else 0)
        if not found and (b"ActorDiedError" in self.raw or b"RayActorError" in self.raw):
            found = _HOST.search(self.text, self.end, self.end + _NEAR)
        opening = None if found else self._opening(_DETAIL_LINES)
        if opening is not None and self.text.startswith(b"ray::", opening):
            relay = _RAY_PREFIX.match(self.text[line_start(self.text, opening) : opening])
            if (relay and relay[1]) == (prefix and prefix[1]):
                found = _HOST.search(self.text, opening, line_end(self.text, opening))
        found = found or _HOST.search(self.raw)
        return found[1].decode() if found else None

    def rank(self) -> int | None:
        """From this line, or from a neighbour of the same process."""
        found = _RANK.search(self.raw) or _GROUP_RANK.search(self.raw)
        if not found and (process := _process(self.raw)):
            near = self.text[max(self.start - _NEAR, 0) : self.end + _NEAR].splitlines()[1:]
            found = next(filter(None, (_RANK.search(each) for each in near if _process(each) == process)), None)
        return int(found[found.lastindex or 0][:9]) if found else None

    def _opening(self, lines: int = _EXCEPTION_LINES) -> int | None:
        """Where the traceback starts whose last frame is at most so many lines up, if there is one."""
        low = max(self.start - _TRACEBACK, 0)
        frame = self.text.rfind(b'File "', low, self.start)
        if frame < 0 or self.text.count(b"\n", frame, self.start) > lines:
            return None
        opening = max(self.text.rfind(each, low, self.start) for each in _TRACEBACK_STARTS)
        return opening if 0 <= opening < frame else None

    def _in_sample(self) -> bool:
        """verl prints prompts and responses, of any length, between markers."""
        opening = -1
        for marker in SAMPLE_STARTS:
            opening = max(opening, self.text.rfind(marker, max(self.start - MARGIN, opening, 0), self.position))
        if opening < 0 or opening >= self.start:
            return opening >= 0
        closing = _SAMPLE_END.search(self.text, opening + 1, self.end + MARGIN)
        same_writer = _process(self.text[line_start(self.text, opening) : opening]) in (None, _process(self.raw))
        return bool(closing and closing.start() >= self.start and same_writer)


def line_start(text: bytes, position: int) -> int:
    """A progress bar ends its line with a carriage return."""
    low = max(position - REACH, 0)
    position = max(position, 0)
    return max(text.rfind(b"\n", low, position) + 1, text.rfind(b"\r", low, position) + 1, low)


def line_end(text: bytes, position: int) -> int:
    end = text.find(b"\n", position, position + REACH)
    return min(position + REACH, len(text)) if end < 0 else end


def _process(line: bytes) -> bytes | None:
    found = _PROCESS.search(line)
    return found[1] if found else None
