"""The W8A8 conversion."""

from typing import Literal

from jumar.config.schema import Section


class Quantize(Section):
    method: Literal["dynamic"] = "dynamic"
    """`dynamic` is data-free W8A8: per-channel int8 weights and per-token int8 activations."""
    mtp: Literal["quantize", "float", "drop"] = "quantize"
    """What becomes of the multi-token prediction layer, where the model has one."""
