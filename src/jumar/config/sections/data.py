"""The problems, and how answers to them are scored."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, PositiveInt, model_validator

from jumar.config.schema import FreeValue, Section

_OneOrMany = BeforeValidator(lambda value: value if isinstance(value, list) else [] if value is None else [value])


def _check_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f"`{name}` is not an encoding such as `utf-8`, `gb18030` or `utf-16`") from None
    return name


class Columns(Section):
    question: str | None = None
    """The column that holds the question; found by its name if unset."""
    answer: str | None = None
    """The column that holds the right answer; found by its name if unset."""


class Source(Section):
    dataset: Literal["arithmetic", "gsm8k", "dapo_math", "aime_2024"] | None = None
    """`arithmetic` is generated; the others come from a hub or from `path`."""
    path: str | None = None
    """A local folder or file with the rows of `dataset`, used in place of a hub."""
    file: Annotated[list[str], _OneOrMany] = []
    """Your own JSONL, JSON, Parquet, CSV, TSV or Excel files. Rows in verl's schema pass through."""
    columns: Columns = Columns()
    """Which columns of `file` to use."""
    template: str | None = None
    """The prompt, with `{question}` or any column's name in braces. By default it asks for `\\boxed{}`."""
    system: str | None = None
    """A system message to put before each prompt."""
    sheet: str | None = None
    """The sheet of an Excel file that has several."""
    encoding: Annotated[str, AfterValidator(_check_encoding)] | None = None
    """The encoding of a text file that is not UTF-8, such as `gb18030`."""
    data_source: str | None = None
    """The name under which verl reports these rows, and which picks their scorer."""
    max_characters: PositiveInt | None = None
    """Leave out longer prompts."""
    keep: Annotated[list[Literal["duplicates", "conflicts", "empty_answers", "overlap"]], _OneOrMany] = []
    """Kinds of row to keep that are otherwise left out. They are counted either way."""
    rows: PositiveInt | None = None
    """Take only this many rows, drawn by `seed`."""
    repeat: PositiveInt = 1
    """Write each row this many times, to weight it in a mixture."""

    def _origins(self) -> dict[str, Any]:
        return {"dataset": self.dataset, "file": self.file}

    @model_validator(mode="after")
    def _has_one_origin(self) -> Self:
        origins = self._origins()
        if sum(map(bool, origins.values())) != 1:
            hint = "; a file of your own goes under `file`" if self.path and not any(origins.values()) else ""
            raise ValueError(f"Give exactly one of {', '.join(f'`{name}`' for name in origins)}{hint}")
        if self.path and not self.dataset:
            raise ValueError("`path` is a local copy of a `dataset`, and none is named")
        return self


class Data(Source):
    mix: list[Source] = []
    """Several sources to train on together, in place of `dataset` or `file`."""
    test_file: Annotated[list[str], _OneOrMany] = []
    """Your own held-out files, read like `file`."""
    test: Annotated[list[Source], _OneOrMany] = []
    """Held-out problems from other sources, such as `{dataset: aime_2024}`."""
    held_out: PositiveInt | None = None
    """How many problems to set aside from each source without a test split; a tenth, at most 200, if unset."""
    seed: NonNegativeInt = 0
    """Decides which problems are set aside."""

    def _origins(self) -> dict[str, Any]:
        return super()._origins() | {"mix": self.mix}

    @model_validator(mode="after")
    def _weighs_each_source(self) -> Self:
        if self.mix and (self.rows or self.repeat > 1):
            raise ValueError("With `mix`, `rows` and `repeat` go into its entries")
        return self


class Reward(Section):
    file: str
    """A Python file in the form that verl calls a custom reward function."""
    function: str = "compute_score"
    """Returns a number, or a dictionary with `score` and any other numbers to report."""
    kwargs: dict[str, FreeValue] = {}
    """Further keyword arguments for the function."""
