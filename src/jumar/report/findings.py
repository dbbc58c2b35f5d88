"""Everything that is known of one run, each part worked out when it is first asked for."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jumar.evaluate.gate import GATE
from jumar.quant.error_table import ERROR_TABLE
from jumar.report import curves, timing
from jumar.report.evaluations import Evaluation, change_rows, evaluations_of, main_pairs
from jumar.report.stages import Run

Row = dict[str, Any]

SERVING_FIGURES = {
    "startup_seconds": "Seconds until ready",
    "first_token_seconds": "Seconds to the first token",
    "tokens_per_second": "Tokens a second, one request",
    "total_tokens_per_second": "Tokens a second, all requests",
    "concurrency": "Requests at once",
}


@dataclass(eq=False)
class Findings:
    run: Run
    alone: bool
    """A run that has the page to itself gets every metric and every pair of models."""

    @cached_property
    def history(self) -> curves.History:
        return curves.read_history(self.run, everything=self.alone)

    @cached_property
    def attempts(self) -> list[Row]:
        return list(timing.attempt_rows(self.run, self.history))

    @cached_property
    def stages(self) -> list[Row]:
        return list(timing.stage_rows(self.run, self.attempts))

    @cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        return evaluations_of(self.run)

    @cached_property
    def changes(self) -> list[Row]:
        main = main_pairs(self.evaluations, trains="train" in self.run.stages)
        models = {
            model: each for model, each in self.evaluations.items() if self.alone or any(model in p for p in main)
        }
        return [row for row in change_rows(models, main) if self.alone or row["main"]]

    @cached_property
    def check(self) -> Row:
        return self.run.record("serve", "check.json")

    @cached_property
    def gate(self) -> Row:
        return self.run.record("eval-gate", GATE)

    @cached_property
    def rounding(self) -> Row:
        return self.run.record("quantize", ERROR_TABLE)

    @property
    def restarts(self) -> list[int]:
        return [attempt["from_step"] for attempt in self.attempts[1:]]

    def serving_rows(self) -> Iterator[Row]:
        if self.check:
            yield {name: self.check.get(name) for name in ("passed", "good", "asked", *SERVING_FIGURES)}
