"""The server and its check."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from jumar.config.schema import FreeValue, Section, Variables

_Text = Annotated[str, Field(min_length=1)]
_Words = Annotated[list[_Text], Field(min_length=1), BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
_SET_BY_THE_CHECK = ("model", "messages", "prompt", "stream", "stream_options")


class Serve(Section):
    nodes: PositiveInt = 1
    """How many hosts serve."""
    devices_per_node: PositiveInt = 1
    """How many devices of each host serve."""
    replicas_per_node: PositiveInt = 1
    """Data-parallel ranks on each host; they divide its devices among them."""
    arguments: dict[str, FreeValue] = {}
    """The server's own options without their dashes; `true` gives a bare flag, and a mapping gives JSON."""
    variables: Variables = {}
    """Environment variables for the server, on top of the stack's."""
    request: dict[str, FreeValue] = {}
    """Further fields for the requests of the serving check, such as `max_tokens` and sampling options."""
    questions: dict[_Text, _Words] = {}
    """Questions in place of the check's general ones, each with the words of which a right answer has one."""
    chat: bool = True
    """`false` asks for plain completions, which a model that came without a chat template gets anyway."""
    startup_timeout: PositiveFloat = 3600
    """Seconds that the server may take to load."""
    answer_timeout: PositiveFloat = 900
    """Seconds that the server may stay silent on one request of the check."""

    @field_validator("request")
    @classmethod
    def _fields_can_be_sent(cls, request: dict[str, Any]) -> dict[str, Any]:
        if taken := [name for name in _SET_BY_THE_CHECK if name in request]:
            raise ValueError(f"The check sets `{taken[0]}` itself")
        for name in ("max_tokens", "max_completion_tokens"):
            if name in request and not (type(request[name]) is int and request[name] > 0):
                raise ValueError(f"`{name}` must be a whole number above 0")
        return request

    @model_validator(mode="after")
    def _replicas_divide_devices(self) -> Self:
        if self.devices_per_node % self.replicas_per_node:
            raise ValueError(f"{self.devices_per_node} devices do not divide among {self.replicas_per_node} replicas")
        return self
