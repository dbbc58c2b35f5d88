"""The problems, and how answers to them are scored."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from jumar.config.schema import FreeValue, Section


class Data(Section):
    dataset: Literal["arithmetic", "gsm8k", "dapo_math"]
    """`arithmetic` is generated; the others come from a hub or from `path`."""
    path: str | None = None
    """A local folder with the dataset's JSONL or Parquet files, used in place of a hub."""
    held_out: PositiveInt = 200
    """How many problems to set aside, for a dataset that has no test split of its own."""
    seed: NonNegativeInt = 0
    """Decides which problems are set aside."""


class Reward(Section):
    file: str
    """A Python file in the form that verl calls a custom reward function."""
    function: str = "compute_score"
    """Returns a number, or a dictionary with `score` and any other numbers to report."""
    kwargs: dict[str, FreeValue] = {}
    """Further keyword arguments for the function."""
