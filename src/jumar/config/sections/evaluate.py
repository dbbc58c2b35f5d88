"""Scoring on held-out rows."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator, model_validator

from jumar.config.schema import FreeValue, Name, Section

_OWNED_FIELDS = ("messages", "model", "n", "stream")


class Harness(Section):
    folder: str | None = None
    """A folder with task files of your own, and their rows. Relative paths in them start there."""
    rows: PositiveInt | None = None
    """How many rows of each task to answer; all of them if unset."""
    shots: NonNegativeInt | None = None
    """How many solved examples precede each question; the task's own number if unset."""
    max_tokens: PositiveInt | None = None
    """The longest answer; the task's own limit if unset, or else 256."""
    stack: Name = "lm-eval"
    """The stack that has lm-evaluation-harness."""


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
    request: dict[str, FreeValue] = {}
    """Further fields for every chat request, such as `top_k`. `null` leaves a field out."""
    concurrency: Annotated[int, Field(ge=1, le=65536)] | None = None
    """How many requests are under way at once; a quarter more than the server has slots, if unset."""
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 3600
    """Seconds that one answer may take, its wait in the server's queue included."""
    checkpoints: Annotated[list[PositiveInt], Field(max_length=1000)] = []
    """Steps of training whose checkpoints are kept, exported and evaluated too."""
    max_quantization_loss: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """Fail if W8A8 lowers accuracy, or else the mean reward, by more. 0.02 is two points of accuracy."""
    tasks: list[Annotated[str, Field(min_length=1)]] = []
    """Tasks, groups or tags of lm-evaluation-harness, for the base, trained and W8A8 models."""
    harness: Harness = Harness()
    """How `tasks` are run."""

    @field_validator("request")
    @classmethod
    def _leaves_jumars_own(cls, request: dict[str, object]) -> dict[str, object]:
        if owned := next((name for name in _OWNED_FIELDS if name in request), None):
            raise ValueError(f"Jumar sets `{owned}` itself")
        return request

    @model_validator(mode="after")
    def _draws_differ(self) -> Self:
        if self.samples > 1 and self.temperature == 0:
            raise ValueError("At `temperature: 0` all samples are the same; raise it, or remove `samples`")
        if self.harness.folder and not self.tasks:
            raise ValueError("`harness.folder` only says where tasks are; name those to run under `tasks`")
        return self
