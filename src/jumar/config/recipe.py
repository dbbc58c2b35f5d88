"""A recipe says what to do: model, data, stack, training, quantization, evaluation and serving."""

from typing import Self

from pydantic import model_validator

from jumar.config.schema import Name, Section
from jumar.config.sections.data import Data, Reward
from jumar.config.sections.evaluate import Evaluate
from jumar.config.sections.model import Model
from jumar.config.sections.quantize import Quantize
from jumar.config.sections.serve import Serve
from jumar.config.sections.sweep import Sweep
from jumar.config.sections.train import Train


class Recipe(Section):
    extend: Name | None = None
    """Another recipe to start from."""
    description: str = ""
    """One line for the report."""
    stack: Name
    """A file in `envs/`, without its ending."""
    model: Model
    data: Data | None = None
    reward: Reward | None = None
    """Scores answers in training and evaluation; verl's own scorer for the dataset if unset."""
    train: Train | None = None
    quantize: Quantize | None = None
    evaluate: Evaluate | None = None
    serve: Serve | None = None
    sweep: Sweep | None = None
    """Values and seeds to try, each combination as a run of its own."""
    waive: list[Name] = []
    """Rules of `jumar check` to pass over, by name."""

    @model_validator(mode="after")
    def _has_data_where_needed(self) -> Self:
        if (self.train or self.evaluate) and not self.data:
            raise ValueError("`train` and `evaluate` need a `data` section")
        return self
