"""The model that a recipe starts from."""

from typing import Self

from pydantic import model_validator

from jumar.config.schema import FreeValue, Section


class Model(Section):
    hub: str | None = None
    """The Hugging Face repository, such as `Qwen/Qwen3-8B`."""
    revision: str = "main"
    """A commit, or a branch or tag, which is resolved once and recorded."""
    modelscope: str | None = None
    """The ModelScope repository, where its name differs from `hub`."""
    path: str | None = None
    """A local folder, used in place of a hub."""
    shape: str | None = None
    """A copy of the model's `config.json`, by which layouts and memory are checked before the download."""
    trust_remote_code: bool = False
    """Run the Python files that come with the model."""
    dequantize: bool = False
    """Expand block FP8 weights to BF16 in a derived copy."""
    config: dict[str, FreeValue] = {}
    """Keys of `config.json` to set in a derived copy that links the weights; `null` removes a key."""

    @model_validator(mode="after")
    def _has_origin(self) -> Self:
        if not self.hub and not self.path:
            raise ValueError("Give `hub` (a repository) or `path` (a folder)")
        return self
