"""Read the time off a log line, in the formats of Python, Ray, CANN, glog, vLLM and syslog."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

_MONTHS = b"Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
_LEAP_YEAR = 2000
_DATE_BYTES = 16
_TRIES = 4  # durations look like times, but have no date

_MINUTES = re.compile(rb":\d\d:\d\d")
_CLOCK = re.compile(rb"(\d\d):(\d\d):(\d\d)(?:[.,](\d{3}\.\d{3}|\d{1,9}))?(Z\b|[+-]\d\d:?\d\d\b)?")
_DATES = [
    re.compile(pattern)
    for pattern in (
        rb"(?P<year>\d{4})[-/](?P<month>\d\d)[-/](?P<day>\d\d)[-T_ ]$",
        rb"\b[IWEF](?P<year>\d{4})?(?P<month>\d\d?)(?P<day>\d\d) $",
        rb"\b(?P<month>\d\d)[-/](?P<day>\d\d) $",
        rb"\b(?P<month>%b) +(?P<day>\d\d?) $" % b"|".join(_MONTHS),
    )
]


@dataclass(frozen=True)
class Stamp:
    time: datetime
    has_year: bool
    offset: timedelta | None

    def __str__(self) -> str:
        text = self.time.isoformat(" ", "milliseconds" if self.time.microsecond else "seconds")
        return text if self.has_year else text[5:]


def first_stamp(text: bytes, start: int, end: int) -> Stamp | None:
    found = islice(_MINUTES.finditer(text, start, end), _TRIES)
    return next(filter(None, (_stamp(text, each.start()) for each in found)), None)


def last_stamp(text: bytes, start: int, end: int) -> Stamp | None:
    step = 512
    while end > start:
        found = [each.start() for each in _MINUTES.finditer(text, max(start, end - step), end)]
        if stamp := next(filter(None, (_stamp(text, colon) for colon in found[::-1][:_TRIES])), None):
            return stamp
        end, step = end - step + len(":00:0"), step * 8
    return None


def comparable(stamps: list[Stamp | None]) -> list[datetime]:
    """On one scale. Years and zones count only if every stamp has them; lines without a time come last."""
    known = list(filter(None, stamps))
    years, zones = all(each.has_year for each in known), all(each.offset is not None for each in known)
    new_year = {1, 12} <= {each.time.month for each in known}

    def scaled(stamp: Stamp) -> datetime:
        time = stamp.time if years else stamp.time.replace(year=_LEAP_YEAR + (new_year and stamp.time.month == 1))
        return time - stamp.offset if zones and stamp.offset else time

    return [scaled(stamp) if stamp else datetime.max for stamp in stamps]


def _stamp(text: bytes, colon: int) -> Stamp | None:
    hour = max(colon - 2, 0)
    before = text[max(hour - _DATE_BYTES, 0) : hour]
    clock, date = _CLOCK.match(text, hour), next(filter(None, (each.search(before) for each in _DATES)), None)
    if not clock or not date:
        return None
    year, month, zone = date.groupdict().get("year"), date["month"], clock[5]
    micro = int((clock[4] or b"").replace(b".", b"").ljust(6, b"0")[:6])
    offset = timedelta(hours=int(zone[1:3] or 0), minutes=int(zone[3:].lstrip(b":") or 0)) if zone else None
    with suppress(ValueError):
        day = int(year or _LEAP_YEAR), int(month) if month.isdigit() else _MONTHS.index(month) + 1, int(date["day"])
        time = datetime(*day, int(clock[1]), int(clock[2]), int(clock[3]), micro)
        if _LEAP_YEAR <= time.year < _LEAP_YEAR + 1000:
            return Stamp(time, bool(year), -offset if offset and zone.startswith(b"-") else offset)
    return None
