"""How often to save, where the recipe does not say."""

import math
from statistics import median

from jumar.config.setup import Setup
from jumar.config.verl.settings import SAVE_EVERY, values_of, written_overrides
from jumar.store.step import Step
from jumar.train.hang import step_seconds
from jumar.train.lineage import runs_of_this_size
from jumar.train.metrics import SAVE_SECONDS, Row, read_history

_UNMEASURED_STEPS = 10
_SECONDS_BETWEEN_FAULTS = 12 * 3600


def steps_between_saves(history: list[Row]) -> int | None:
    """Young's interval makes the time spent on saving, plus the time lost to faults, least."""
    saves = [row[SAVE_SECONDS] for row in history if row.get(SAVE_SECONDS)]
    steps = [seconds for row in history if (seconds := step_seconds(row)) > 0]
    if not saves or not steps:
        return None
    return max(1, round(math.sqrt(2 * median(saves) * _SECONDS_BETWEEN_FAULTS) / median(steps)))


def save_interval(setup: Setup, step: Step) -> int:
    if written := values_of(written_overrides(setup)).get(SAVE_EVERY):
        return int(written)
    runs = [step.folder(setup.results), *runs_of_this_size(setup, step)]
    return next(filter(None, (steps_between_saves(read_history(run)) for run in runs)), _UNMEASURED_STEPS)
