"""The diagnosis of a run, from its logs."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from jumar.diagnose.catalog import catalog
from jumar.diagnose.scan import Hit, Log, scan
from jumar.diagnose.sources import NotALog, find_logs
from jumar.diagnose.weigh import finish, first_cause_first, unresolved
from jumar.errors import fault
from jumar.secrets import is_secret, redact

_LOOKS = 10_000
_THREADS = 8
_MOST_EVIDENCE = 6
_SETTING = re.compile(r"""\b(\w*(?:token|secret|pass|key|credential)\w*)(['"]?(?:=|: ?)['"]?)[^\s'",&]+""", re.I)
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@dataclass(frozen=True)
class Evidence:
    file: Path
    line_number: int
    text: str
    host: str | None
    """The address that the line names. Ray forwards lines, so this need not be the host that holds the file."""
    rank: int | None
    time: str | None
    """As logged: without a zone, and without a year if the line has none."""
    time_is_exact: bool
    """If not, the line has no time, and this is the time of a line near it."""
    echo: bool
    """A consequence of the first error, or another account of it."""

    def as_text(self) -> str:
        facts = {"host": self.host, "rank": self.rank, "at" if self.time_is_exact else "near": self.time}
        known = ", ".join(f"{name} {value}" for name, value in facts.items() if value is not None)
        return f"{_shown(self.file)}:{self.line_number}  {known}".rstrip() + f"\n    {self.text}"


@dataclass(frozen=True)
class Diagnosis:
    kind: str
    retry_helps: bool
    cause: str
    fix: str
    evidence: list[Evidence] = field(default_factory=list)
    """The first real error comes first."""
    bad_host: bool = False
    """The hardware or link of the first evidence's host is at fault."""
    unread: list[str] = field(default_factory=list)
    """Files that could not be read in full, each with the reason."""

    def as_text(self) -> str:
        lines = [f"{self.kind}: {self.cause}", *[f"Fix: {self.fix}"] * bool(self.fix)]
        if self.kind != "none":
            retry = "A retry can help" if self.retry_helps else "A retry with the same settings is unlikely to help"
            lines.append(f"{retry}.{' This host should be replaced.' * self.bad_host}")
        for title, shown in (
            ("First error", [each.as_text() for each in self.evidence[:1]]),
            ("Also logged", [each.as_text() for each in self.evidence[1:]]),
            ("Not read", self.unread),
        ):
            lines += ["", f"{title}:", *(f"  {each}" for each in shown)] if shown else []
        return "\n".join(lines)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"evidence": [asdict(each) | {"file": _shown(each.file)} for each in self.evidence]}


def diagnose(paths: Sequence[Path]) -> Diagnosis:
    """`paths` are files, folders, or `-` for standard input."""
    files = find_logs(paths)
    catalog()  # compiled once, before the threads ask for it

    def read(file: Path) -> Log:
        try:
            return scan(file, _LOOKS // len(files))
        except (NotALog, OSError) as error:
            reason = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            if files[file]:
                raise fault(file, reason) from None
            return Log(unread=[reason])

    with ThreadPoolExecutor(min(_THREADS, os.cpu_count() or 1)) as pool:
        logs = list(pool.map(read, files))
    unread = [f"{_shown(file)}: {reason}" for file, log in zip(files, logs, strict=True) for reason in log.unread]
    if hits := first_cause_first(unresolved(logs)):
        first = hits[0].signature
        return Diagnosis(first.kind, first.retry, first.cause, first.fix, _evidence(hits), first.bad_host, unread)
    if all(log.is_empty for log in logs):
        return Diagnosis("unknown", False, "There is no log text to read.", "Give the trainer's output.", unread=unread)
    if any(map(finish, logs)):
        return Diagnosis("none", False, "The run finished.", "", unread=unread)
    fix = "If the run died or hangs, add the other hosts' logs, CANN's (~/ascend/log) and the output of `dmesg -T`."
    return Diagnosis("none", False, "The logs show no failure.", fix, unread=unread)


def _evidence(hits: list[Hit]) -> list[Evidence]:
    firsts = {hit.signature: hit for hit in reversed(hits)}
    shown = [hit for hit in hits if firsts[hit.signature] is hit][:_MOST_EVIDENCE]
    return [
        Evidence(
            hit.file,
            hit.line_number,
            _printable(hit.text),
            hit.host,
            hit.rank,
            str(hit.stamp) if hit.stamp else None,
            hit.stamp_is_own,
            echo=hit is not hits[0],
        )
        for hit in shown
    ]


def _shown(file: Path) -> str:
    return os.fsencode(file).decode(errors="replace")


def _printable(text: str) -> str:
    text = _SETTING.sub(lambda found: f"{found[1]}{found[2]}***" if is_secret(found[1]) else found[0], text)
    return redact(_CONTROLS.sub(" ", text))
