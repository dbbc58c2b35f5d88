"""A recipe says what to do: model, data, stack, training, quantization, evaluation and serving."""

from typing import Literal, Self

from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from jumar.config.schema import FreeValue, Name, Section, Variables


class Model(Section):
    hub: str | None = None
    """The Hugging Face repository, such as `Qwen/Qwen3-8B`."""
    revision: str = "main"
    """A commit, or a branch or tag, which is resolved once and recorded."""
    modelscope: str | None = None
    """The ModelScope repository, where its name differs from `hub`."""
    path: str | None = None
    """A local folder, used in place of a hub."""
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


class Data(Section):
    dataset: Literal["arithmetic", "gsm8k", "dapo_math"]
    """`arithmetic` is generated; the others come from a hub or from `path`."""
    path: str | None = None
    """A local folder with the dataset's JSONL or Parquet files, used in place of a hub."""
    held_out: PositiveInt = 200
    """How many problems to set aside, for a dataset that has no test split of its own."""
    seed: NonNegativeInt = 0
    """Decides which problems are set aside."""


class Reward(Section):
    file: str
    """A Python file in the form that verl calls a custom reward function."""
    function: str = "compute_score"
    """Returns a number, or a dictionary with `score` and any other numbers to report."""
    kwargs: dict[str, FreeValue] = {}
    """Further keyword arguments for the function."""


class Train(Section):
    nodes: PositiveInt = 1
    """How many hosts train."""
    devices_per_node: PositiveInt = 1
    """How many devices of each host train."""
    config_name: Name | None = None
    """verl's top-level Hydra file, such as `ppo_megatron_trainer`."""
    overrides: dict[str, FreeValue] = {}
    """verl's own settings, passed on unchanged. A key may start with `+`, `++` or `~`."""
    variables: Variables = {}
    """Environment variables for Ray and verl, on top of the stack's."""
    continue_from: Name | None = None
    """An earlier run's folder in `results/store/train/`, whose last checkpoint this run starts from."""


class Quantize(Section):
    method: Literal["dynamic"] = "dynamic"
    """`dynamic` is data-free W8A8: per-channel int8 weights and per-token int8 activations."""
    mtp: Literal["quantize", "float", "drop"] = "quantize"
    """What becomes of the multi-token prediction layer, where the model has one."""


class Evaluate(Section):
    rows: PositiveInt | None = None
    """How many held-out rows to answer; all of them if unset."""
    max_tokens: PositiveInt = 512
    """The longest answer."""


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


class Recipe(Section):
    extend: Name | None = None
    """Another recipe to start from."""
    description: str = ""
    """One line for the report."""
    stack: Name
    """A file in `envs/`, without its ending."""
    model: Model
    data: Data | None = None
    reward: Reward | None = None
    """Scores answers in training and evaluation; verl's own scorer for the dataset if unset."""
    train: Train | None = None
    quantize: Quantize | None = None
    evaluate: Evaluate | None = None
    serve: Serve | None = None

    @model_validator(mode="after")
    def _has_data_where_needed(self) -> Self:
        if (self.train or self.evaluate) and not self.data:
            raise ValueError("`train` and `evaluate` need a `data` section")
        return self
