"""The server and its check."""

from typing import Self

from pydantic import PositiveFloat, PositiveInt, model_validator

from jumar.config.schema import FreeValue, Section, Variables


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
    """Further fields for the chat requests of the serving check."""
    startup_timeout: PositiveFloat = 3600
    """Seconds that the server may take to load."""

    @model_validator(mode="after")
    def _replicas_divide_devices(self) -> Self:
        if self.devices_per_node % self.replicas_per_node:
            raise ValueError(f"{self.devices_per_node} devices do not divide among {self.replicas_per_node} replicas")
        return self
