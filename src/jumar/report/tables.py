"""The tables of a report, by name. The page, the CSV files and the DataFrames are all made from these."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from jumar.report import provenance
from jumar.report.comparison import Comparison
from jumar.report.curves import Curve, thinned, titles
from jumar.report.evaluations import answer_rows, score_rows, task_rows
from jumar.report.findings import Findings, Row
from jumar.report.stages import Run
from jumar.report.verdicts import Verdict, verdicts_of

_POINTS_ALONE, _POINTS_SHARED, _FEWEST_POINTS = 250, 180, 60

_OF_A_RUN: dict[str, Callable[[Findings], Iterable[Row]]] = {
    "scores": lambda found: score_rows(found.evaluations),
    "changes": lambda found: found.changes,
    "tasks": lambda found: task_rows(found.run),
    "attempts": lambda found: found.attempts,
    "stages": lambda found: found.stages,
    "serving": Findings.serving_rows,
    "sources": lambda found: provenance.source_rows(found.run),
}
# These would swell a comparison, and each run's own report has them.
_OF_A_RUN_ALONE: dict[str, Callable[[Findings], Iterable[Row]]] = {
    "answers": lambda found: answer_rows(found.evaluations),
    "quantization": lambda found: found.rounding.get("layers", []),
    "checks": lambda found: found.check.get("checks", []),
    "exchanges": lambda found: found.check.get("exchanges", []),
    "settings": lambda found: provenance.setting_rows(found.run),
    "versions": lambda found: provenance.version_rows(found.run),
    "commands": lambda found: provenance.command_rows(found.run),
}
_OF_ALL: dict[str, Callable[["Report"], Iterable[Row]]] = {
    "verdicts": lambda report: map(vars, report.verdicts),
    "runs": lambda report: report.run_rows(),
    "ranking": lambda report: (row for ranking in report.comparison.rankings for row in ranking),
    "differences": lambda report: report.comparison.difference_rows(),
    "curves": lambda report: report.curve_rows(),
}
NAMES = (*_OF_ALL, *_OF_A_RUN, *_OF_A_RUN_ALONE)


class Report:
    def __init__(self, runs: list[Run]) -> None:
        self.alone = len(runs) == 1
        self.runs = [Findings(run, self.alone) for run in runs]

    @cached_property
    def comparison(self) -> Comparison:
        return Comparison(self.runs)

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return verdicts_of(self.runs[0]) if self.alone else self.comparison.verdicts()

    @cached_property
    def titles(self) -> dict[str, str]:
        return titles([found.history for found in self.runs])

    @cached_property
    def curves(self) -> dict[str, dict[Findings, Curve]]:
        """The more runs share a chart, the smoother they are drawn; a short run is as smooth as a long one."""
        points = _POINTS_ALONE if self.alone else max(_FEWEST_POINTS, _POINTS_SHARED // math.isqrt(len(self.runs)))
        longest = max(1, *(found.history.last_step for found in self.runs))
        most = {found: max(_FEWEST_POINTS // 4, points * found.history.last_step // longest) for found in self.runs}
        return {
            metric: {each: thinned(each.history, metric, most[each]) for each in most if metric in each.history.columns}
            for metric in self.titles
        }

    @property
    def shown(self) -> list[str]:
        """The tables that the page is made from."""
        left_out = ("ranking", "differences") if self.alone else _OF_A_RUN_ALONE
        return [name for name in NAMES if name not in left_out]

    def rows(self, name: str) -> list[Row]:
        if name in _OF_ALL:
            return list(_OF_ALL[name](self))
        of = (_OF_A_RUN | _OF_A_RUN_ALONE)[name]
        return [{"run": found.run.name} | row for found in self.runs for row in of(found)]

    def run_rows(self) -> Iterator[Row]:
        for found in self.runs:
            rewards = {model: each.reward for model, each in found.evaluations.items()}
            yield {
                "run": found.run.name,
                "state": found.run.state,
                "steps": found.history.last_step,
                **{model.lower(): rewards.get(model) for model in ("Base", "Trained", "W8A8")},
                "serves": found.check.get("passed"),
                "restarts": len(found.restarts),
                "training_seconds": next((row["seconds"] for row in found.stages if row["stage"] == "train"), None),
                "lost_seconds": sum(attempt["lost_seconds"] for attempt in found.attempts),
                "failure": next((row["failure"] for row in found.stages if row["failure"]), None),
            }

    def curve_rows(self) -> Iterator[Row]:
        for metric, curves in self.curves.items():
            for found, curve in curves.items():
                yield from ({"run": found.run.name, "metric": metric} | row for row in curve.rows())
