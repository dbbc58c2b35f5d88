"""The training run."""

from pydantic import PositiveInt

from jumar.config.schema import FreeValue, Name, Section, Variables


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
