"""Notice a run that has gone wrong without crashing."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean, stdev

from jumar.train.metrics import REWARD, Row

_MUST_BE_FINITE = ("actor/grad_norm", "actor/pg_loss", REWARD)
_LOWEST, _HIGHEST = "critic/score/min", "critic/score/max"
_WINDOW = 10
_NEAR_FLOOR = 0.1  # of the way from the floor to the best level that the run has held


@dataclass(frozen=True)
class Spell:
    """The steps up to the latest that all look wrong."""

    first: int = 0
    length: int = 0


def _spell(history: list[Row], looks_wrong: Callable[[Row], bool]) -> Spell:
    rows = list(takewhile(looks_wrong, reversed(history)))
    return Spell(rows[-1]["step"], len(rows)) if rows else Spell()


def _is_finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)  # verl writes NaN as null


def nan_spell(history: list[Row]) -> Spell:
    return _spell(history, lambda row: not all(_is_finite(row.get(name, 0)) for name in _MUST_BE_FINITE))


def collapse_spell(history: list[Row]) -> Spell:
    """A reward that never clearly left its floor cannot collapse: a hard task looks like that."""
    rows = [row for row in history if all(_is_finite(row.get(name)) for name in (REWARD, _LOWEST, _HIGHEST))]
    windows = [[row[REWARD] for row in rows[at : at + _WINDOW]] for at in range(0, len(rows) - _WINDOW + 1, _WINDOW)]
    if not windows:
        return Spell()
    floor, ceiling = min(row[_LOWEST] for row in rows), max(row[_HIGHEST] for row in rows)
    best = max(windows, key=fmean)
    if (height := fmean(best) - floor) <= max(_NEAR_FLOOR * (ceiling - floor), 1.5 * stdev(best)):
        return Spell()
    return _spell(rows, lambda row: row[REWARD] <= floor + _NEAR_FLOOR * height)
