"""Scoring on held-out rows."""

from pydantic import PositiveInt

from jumar.config.schema import Section


class Evaluate(Section):
    rows: PositiveInt | None = None
    """How many held-out rows to answer; all of them if unset."""
    max_tokens: PositiveInt = 512
    """The longest answer."""
