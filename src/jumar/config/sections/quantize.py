"""The W8A8 conversion."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from jumar.config.schema import Name, Section


class Calibration(Section):
    stack: Name = "modelslim-npu"
    """The stack that holds ModelSlim: a file in `envs/`, without its ending."""
    prompts: str | None = None
    """A JSON list of texts, or a file with one text to a line; ModelSlim's own if unset."""
    script: str | None = None
    """A vendor's script to run in place of Jumar's: its stack's source, then its path there, or an absolute path."""
    arguments: list[str] = []
    """Further options for the script, such as `--disable_anti`."""


class Quantize(Section):
    method: Literal["dynamic", "calibrated"] = "dynamic"
    """`dynamic` needs no data. `calibrated` runs ModelSlim, which smooths outliers and makes attention static."""
    mtp: Literal["quantize", "float", "drop"] = "quantize"
    """What becomes of the multi-token prediction layer, where the model has one."""
    format: Literal["modelslim", "compressed-tensors"] | None = None
    """`modelslim` if unset, except on a CUDA stack, which loads only the other."""
    layers: list[Name] = []
    """The layers to quantize, such as `q_proj`, in place of the model family's list."""
    nodes: PositiveInt | None = None
    """How many hosts share the shards; as many as train or serve if unset."""
    calibration: Calibration = Calibration()
    """How the `calibrated` method runs."""

    @model_validator(mode="after")
    def _calibrates_into_modelslim(self) -> Self:
        if self.method == "calibrated" and self.format == "compressed-tensors":
            raise ValueError("The `calibrated` method writes only the `modelslim` format")
        return self
