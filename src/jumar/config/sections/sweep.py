"""Several runs from one recipe."""

from typing import Annotated

from pydantic import Field, NonNegativeInt

from jumar.config.schema import FreeValue, Section

Values = Annotated[list[FreeValue], Field(min_length=1)]


class Sweep(Section):
    overrides: dict[str, Values] = {}
    """verl settings, each with the values to try. Every combination is a run."""
    settings: dict[str, Values] = {}
    """The same for the recipe's own keys, written with dots, such as `reward.kwargs.penalty`."""
    seeds: list[NonNegativeInt] = []
    """Repeat each combination with these seeds for the order of the data and for sampling."""
