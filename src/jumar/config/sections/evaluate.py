"""Scoring on held-out rows."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from jumar.config.schema import Section


class Evaluate(Section):
    rows: PositiveInt | None = None
    """How many held-out problems to answer; all of them if unset. A repeated problem counts once."""
    max_tokens: PositiveInt = 512
    """The longest answer."""
    samples: Annotated[int, Field(ge=1, le=4096)] = 1
    """How many answers to draw for each problem, for avg@k and pass@k."""
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """0 for one sample and 1 for several, if unset."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """Draw only from the likeliest tokens that together have this probability."""

    @model_validator(mode="after")
    def _draws_differ(self) -> Self:
        if self.samples > 1 and self.temperature == 0:
            raise ValueError("At `temperature: 0` all samples are the same; raise it, or remove `samples`")
        return self
