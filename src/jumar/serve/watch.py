"""Watch a server's ranks: show them loading, and say why when one of them ends."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from jumar.cluster.process import Process
from jumar.diagnose.verdict import diagnose
from jumar.errors import JumarError, fault
from jumar.progress import log

# After these, vLLM may hang in its own shutdown for as long as a collective's timeout.
_GAVE_UP = re.compile(r"EngineCore failed to start|WorkerProc failed to start|Engine core initialization failed")
_SECONDS_FOR_LAST_WORDS = 5
_SECONDS_BETWEEN_NOTES, _SECONDS_BETWEEN_REPEATS = 10, 120
_PREFIX = re.compile(r"^(\(\w[^)]*\) )*((INFO|WARNING) [\d: -]+\[[^]]*\] )?")


class Watch:
    def __init__(self) -> None:
        self.loading = True
        self._processes: list[Process] = []
        self._gave_up_at: float | None = None
        self._began = self._noted_at = time.monotonic()
        self._latest = self._noted = ""
        self._failure: JumarError | None = None
        self._lock = threading.Lock()

    def read(self, line: str) -> None:
        """Only while loading: later the log may quote what users ask."""
        if self.loading and line.strip():
            self._latest = line
            if self._gave_up_at is None and _GAVE_UP.search(line):
                self._gave_up_at = time.monotonic()

    def show_progress(self) -> None:
        latest, now = self._latest, time.monotonic()
        if now - self._noted_at >= (
            _SECONDS_BETWEEN_REPEATS if latest and latest == self._noted else _SECONDS_BETWEEN_NOTES
        ):
            self._noted, self._noted_at = latest, now
            hosts = [each.host for each in self._processes if latest in list(each.tail)]
            said = f"  {hosts[0]}: {_PREFIX.sub('', latest.rpartition(chr(13))[2])[:120]}" if hosts else ""
            log.info("Loading for %s%s", timedelta(seconds=round(now - self._began)), said)

    @contextmanager
    def over(self, processes: list[Process]) -> Iterator[None]:
        """When one rank ends, all are stopped: the others would keep their requests waiting for it."""
        self._processes, done = processes, threading.Event()

        def patrol() -> None:
            while not done.wait(0.2) and not self._find_failure():
                pass

        threading.Thread(target=patrol, daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def require_alive(self) -> None:
        if failure := self._find_failure():
            raise failure

    def _find_failure(self) -> JumarError | None:
        with self._lock:
            if not self._failure:
                # A headless rank exits with 0 when its engine dies, so no end is a good one.
                ended = [each for each in self._processes if each.wait(0) is not None]
                stuck = self.loading and time.monotonic() - (self._gave_up_at or float("inf")) > _SECONDS_FOR_LAST_WORDS
                if ended or stuck:
                    self._failure = self._explained(ended)
                    for each in self._processes:
                        each.ask_to_stop()
            return self._failure

    def _explained(self, ended: list[Process]) -> JumarError:
        title = f"The server failed {'while loading' if self.loading else 'after it was ready'}"
        if lost := [each for each in ended if each.is_unreachable]:
            return fault(f"{title} (network):", lost[0].how_lost(), "Check the host and its link.")
        logs = {each.log_file: each.host for each in self._processes if each.log_file and each.log_file.exists()}
        found = diagnose(list(logs)) if logs else None
        if not found or not found.evidence:
            return (ended or self._processes)[0].failure("The server")
        first = found.evidence[0]
        if found.kind == "unknown":  # its last lines say more than one line would
            culprit = next(each for each in self._processes if each.log_file == first.file)
            if ended:
                return (culprit if culprit in ended else ended[0]).failure("The server")
        cause = f"{found.cause}\nThe first error, on {logs[first.file]}, is in {first.as_text()}"
        return fault(f"{title} ({found.kind}):", cause, found.fix)
