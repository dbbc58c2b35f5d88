"""Stored results as pandas DataFrames.

>>> tables = jumar.results.load("smoke")
>>> tables["scores"].query("score == 'score'")
"""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from jumar.errors import suggest
from jumar.report.curves import read_history
from jumar.report.lookup import find_runs
from jumar.report.tables import NAMES, Report

__all__ = ["Tables", "load"]

_METRICS = "metrics"


class Tables(Mapping[str, pd.DataFrame]):
    """The tables of `jumar report`, and `metrics` with every figure of every step. Each is made when asked for."""

    def __init__(self, report: Report) -> None:
        self._report = report

    def __getitem__(self, name: str) -> pd.DataFrame:
        if name == _METRICS:
            runs = [found.run for found in self._report.runs]
            frames = [pd.DataFrame({"run": run.name} | read_history(run, everything=True).table()) for run in runs]
            return pd.concat(frames, ignore_index=True)
        if name not in NAMES:
            raise KeyError(f"There is no table `{name}`. {suggest(str(name), self)}")
        return pd.DataFrame(self._report.rows(name))

    def __contains__(self, name: object) -> bool:
        return name in tuple(self)

    def __iter__(self) -> Iterator[str]:
        return iter((*NAMES, _METRICS))

    def __len__(self) -> int:
        return len(NAMES) + 1

    def __repr__(self) -> str:
        return f"<Tables of {', '.join(found.run.name for found in self._report.runs)}: {', '.join(self)}>"


def load(*names: str | Path, results: str | Path = "results") -> Tables:
    """Recipes, sweeps or folders in the store; every run in `results`, if none is named."""
    return Tables(Report(find_runs(names, Path(results).expanduser())))
