"""Training's metrics by step, and the curves that are drawn from them."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from jumar.report.lines import read_lines
from jumar.report.stages import Run
from jumar.train.metrics import HISTORY, LIVE, REWARD, SAVE_SECONDS, STEP_SECONDS, TEST_SECONDS

Numbers = NDArray[np.float64]

TITLES = {
    REWARD: "Reward",
    "actor/kl_loss": "KL to the reference",
    "actor/reward_kl_penalty": "KL penalty in the reward",
    "actor/ppo_kl": "KL to the step's starting policy",
    "rollout_corr/kl": "KL between rollout and trainer",
    "actor/entropy": "Entropy",
    "response_length/mean": "Answer length, tokens",
    "response_length/clip_ratio": "Share of answers cut off",
    "actor/grad_norm": "Gradient norm",
    "perf/throughput": "Tokens a second on each device",
    STEP_SECONDS: "Seconds a step",
}
_ALWAYS_READ = ("step", *TITLES, SAVE_SECONDS, TEST_SECONDS)
_VALIDATION = "val-core/"
_VALIDATION_KEY = re.compile(rb'"(val-core/[^"\\\x00-\x1f]*)"')
# JSON has no infinity, which leaves it free to mean "not logged", while NaN means a NaN in training.
_UNLOGGED = math.inf


@dataclass
class History:
    steps: Numbers
    columns: dict[str, Numbers]

    def logged(self, metric: str) -> tuple[Numbers, Numbers]:
        """The steps that have this metric, and its values, NaN included."""
        values = self.columns.get(metric, np.full(len(self.steps), _UNLOGGED))
        return self.steps[values != _UNLOGGED], values[values != _UNLOGGED]

    def finite(self, metric: str) -> tuple[Numbers, Numbers]:
        steps, values = self.logged(metric)
        return steps[~np.isnan(values)], values[~np.isnan(values)]

    @property
    def last_step(self) -> int:
        return int(self.steps.max(initial=0))

    def table(self) -> dict[str, Any]:
        values = {name: np.where(column == _UNLOGGED, np.nan, column) for name, column in self.columns.items()}
        return {"step": self.steps.astype(int), **values}


def _validation_names(run: Path) -> Iterator[str]:
    """They are named after the user's data, so the first thousand steps or so are searched for them."""
    for name in (HISTORY, LIVE):
        with suppress(FileNotFoundError, ValueError), (run / name).open("rb") as file:
            yield from map(bytes.decode, dict.fromkeys(_VALIDATION_KEY.findall(file.read(1 << 22))))


@cache
def _shapes(wanted: tuple[str, ...]) -> tuple[Any, Any]:
    names = {f"field{number}": name for number, name in enumerate(wanted)}
    row = msgspec.defstruct("Row", [(field, Any, _UNLOGGED) for field in names], rename=names, gc=False)
    return row, msgspec.defstruct("Entry", [("step", int), ("data", row)], gc=False)


def read_history(run: Run, everything: bool) -> History:
    """The stored steps, then those of the attempt under way. Most of a long file is skipped without `everything`."""
    if not (train := run.stages.get("train")):
        return History(np.empty(0), {})
    names = [] if everything else list(dict.fromkeys([*_ALWAYS_READ, *_validation_names(train.folder)]))
    row, entry = (dict, dict) if everything else _shapes(tuple(names))
    live = read_lines(train.folder / LIVE, entry)  # first: a restart moves these rows to the other file
    stored = read_lines(train.folder / HISTORY, row)
    if everything:
        stored += [each["data"] | {"step": each.get("step")} for each in live if isinstance(each.get("data"), dict)]
        names = list(dict.fromkeys(["step", *(name for keys in dict.fromkeys(map(tuple, stored)) for name in keys)]))
        rows = [tuple(each.get(name, _UNLOGGED) for name in names) for each in stored]
    else:
        values_of = msgspec.structs.astuple
        rows = [*map(values_of, stored), *((each.step, *values_of(each.data)[1:]) for each in live)]
    table = _as_numbers(rows).reshape(len(rows), len(names))
    table = table[np.isfinite(table[:, 0])]
    steps, places = np.unique(table[:, 0], return_inverse=True)
    columns = {}
    for name, values in zip(names[1:], table.T[1:], strict=True):
        if (logged := values != _UNLOGGED).any():
            columns[name] = np.full(len(steps), _UNLOGGED)
            columns[name][places[logged]] = values[logged]  # validation on resuming repeats a step's number
    return History(steps, columns)


def _as_numbers(rows: list[tuple[Any, ...]]) -> Numbers:
    try:
        return np.array(rows, float)
    except (TypeError, ValueError):  # a user's own metric that is no number
        return np.array([[x if isinstance(x, int | float | None) else _UNLOGGED for x in row] for row in rows], float)


def titles(histories: list[History]) -> dict[str, str]:
    """verl logs some KL terms as zero throughout, when the algorithm has no use for them."""
    names = dict.fromkeys(name for history in histories for name in history.columns)
    validation = {
        name: f"Validation, {name.removeprefix(_VALIDATION)}" for name in names if name.startswith(_VALIDATION)
    }
    return {
        metric: title
        for metric, title in (TITLES | validation).items()
        if metric in names and (metric == REWARD or any(each.logged(metric)[1].any() for each in histories))
    }


@dataclass
class Curve:
    """Runs of consecutive steps, each with its mean and its extremes, so that thinning hides no spike."""

    first_step: Numbers
    last_step: Numbers
    mean: Numbers
    low: Numbers
    high: Numbers
    nan_steps: Numbers

    def rows(self) -> Iterator[dict[str, float]]:
        steps = (self.first_step.astype(int).tolist(), self.last_step.astype(int).tolist())
        for values in zip(*steps, self.mean.tolist(), self.low.tolist(), self.high.tolist(), strict=True):
            yield dict(zip(("first_step", "last_step", "mean", "low", "high"), values, strict=True))


def thinned(history: History, metric: str, most: int) -> Curve:
    logged, broken = history.logged(metric)
    steps, values = history.finite(metric)
    edges = np.unique(np.linspace(0, len(steps), most + 1).astype(int))
    starts, ends = edges[:-1], edges[1:]
    total, low, high = (way.reduceat(values, starts) for way in (np.add, np.minimum, np.maximum))
    return Curve(steps[starts], steps[ends - 1], total / (ends - starts), low, high, logged[np.isnan(broken)])
