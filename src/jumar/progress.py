"""Progress of a long step: a live bar in a terminal, occasional lines in a pipe and in the stage's log."""

import logging
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, TextColumn

log = logging.getLogger("jumar")

_SECONDS_BETWEEN_LINES = 5


class Bar:
    """Safe to advance from several threads."""

    def __init__(self, title: str, total: int, unit: str, done: int, live: Progress) -> None:
        self._title, self._total, self._unit, self._live = title, total, unit, live
        self._done = self._done_at_start = done
        self._started = self._last_line = time.monotonic()
        self._lock = threading.Lock()
        self._task = live.add_task(title, total=total, completed=done, detail="")

    def advance(self, amount: int = 1, note: str = "", seconds_left: float | None = None) -> None:
        with self._lock:
            self._done += amount
            now = time.monotonic()
            finished = self._done >= self._total
            if seconds_left is None:
                pace = (now - self._started) / max(1, self._done - self._done_at_start)
                seconds_left = pace * (self._total - self._done)
            left = "" if finished else f"{timedelta(seconds=round(seconds_left))} left"
            detail = "  ".join(filter(None, [self._count(), note, left]))
            self._live.update(self._task, completed=self._done, detail=detail)
            if finished or note or now - self._last_line >= _SECONDS_BETWEEN_LINES:
                self._last_line = now
                log.info("%s  %s", self._title, detail, extra={"on_bar": not self._live.disable})

    def _count(self) -> str:
        if self._unit == "bytes":
            return f"{decimal(self._done)}/{decimal(self._total)}"
        return f"{self._unit} {self._done}/{self._total}"


@contextmanager
def progress(title: str, total: int, unit: str = "bytes", done: int = 0) -> Iterator[Bar]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[detail]}", markup=False),
    )
    with Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as live:
        yield Bar(title, total, unit, done, live)


class _Stderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if not getattr(record, "on_bar", False):
            with suppress(OSError):  # the terminal has just closed
                print(record.getMessage(), file=sys.stderr, flush=True)  # looked up late: a live bar replaces stderr


def show_messages() -> None:
    log.setLevel(logging.INFO)
    log.handlers = [_Stderr()]
    log.propagate = False
