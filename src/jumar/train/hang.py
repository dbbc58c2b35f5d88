"""Tell a run that hangs from one that is slow. The caller brings the clock."""

import re
from dataclasses import dataclass, field

from jumar.train.metrics import REWARD, SAVE_SECONDS, STEP_SECONDS, TEST_SECONDS, Row

_TIMES_SLOWER = 5
_RECENT_STEPS = 50
_MOST_REMEMBERED_LINES = 100_000
_VARYING = re.compile(r"\b[0-9a-f]{8,}\b|\d+")


def default_load_seconds(model_bytes: int) -> float:
    return 3600 + 10 * model_bytes / 1e9


@dataclass
class HangWatch:
    least_seconds: float
    load_seconds: float
    last_step: int
    every: dict[str, int]
    """How often a step also saves or validates, by the metric that times it."""
    history: list[Row]
    progressed_at: float
    stepped: bool = False
    _seen: set[int] = field(default_factory=set)

    def note_line(self, line: str, now: float) -> None:
        """While loading, output is the only sign of progress. A hung run repeats itself, with other numbers."""
        if not self.stepped and len(self._seen) < _MOST_REMEMBERED_LINES:
            shape = hash(line.rpartition("%|")[0] or _VARYING.sub("", line))  # a bar's percentage does count
            if shape not in self._seen:
                self._seen.add(shape)
                self.progressed_at = now

    def note_row(self, row: Row, now: float) -> None:
        self.progressed_at = now
        if REWARD in row:
            self.history.append(row)
            self.stepped = True

    def limit(self) -> float:
        if not self.stepped:
            return self.load_seconds
        coming = self.history[-1]["step"] + 1
        expected = max(step_seconds(row) for row in self.history[-_RECENT_STEPS:])
        for metric, every in self.every.items():
            if every > 0 and (coming % every == 0 or coming == self.last_step):
                if not (earlier := [row[metric] for row in self.history if row.get(metric)]):
                    return max(self.load_seconds, self.least_seconds, _TIMES_SLOWER * expected)
                expected += max(earlier[-_RECENT_STEPS:])
        return max(self.least_seconds, _TIMES_SLOWER * expected)

    def complaint(self, now: float) -> str | None:
        if (idle := now - self.progressed_at) <= min(self.least_seconds, self.load_seconds) or idle <= self.limit():
            return None
        if not self.stepped:
            return f"Nothing new was logged for {idle:.0f} s while starting."
        last = self.history[-1]
        return f"No step has ended for {idle:.0f} s; step {last['step']} took {step_seconds(last):.0f} s."


def step_seconds(row: Row) -> float:
    """verl counts saving into a step's time."""
    return float((row.get(STEP_SECONDS) or 0) - (row.get(SAVE_SECONDS) or 0))


def schedule(save_every: int, test_every: object) -> dict[str, int]:
    return {SAVE_SECONDS: save_every, TEST_SECONDS: test_every if isinstance(test_every, int) else 0}
