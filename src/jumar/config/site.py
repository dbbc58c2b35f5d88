"""A site says where: hosts, device type, storage, mirrors, and how an environment is provided."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from jumar.config.hosts import expand_hosts
from jumar.config.schema import Section, Variables

_KIND_OF_KEY = {"hosts": "ssh", "hostfile": "ssh", "ssh_options": "ssh", "slurm_options": "slurm", "ray_address": "ray"}


class Mirrors(Section):
    pypi: str | None = None
    """The package index; pip's configuration if unset."""
    extra_indexes: list[str] = []
    """Further package indexes, such as a vendor's."""
    torch: str | None = None
    """The index with CPU builds of torch, asked only when the others have none; PyTorch's own if unset."""
    huggingface: str | None = None
    """The Hugging Face endpoint; `HF_ENDPOINT` or the hub itself if unset."""
    modelscope: str | None = None
    """The ModelScope endpoint."""
    git: dict[str, str] = {}
    """Beginnings of git addresses, each with its replacement. Applies to submodules too."""
    images: dict[str, str] = {}
    """Beginnings of container image names, each with its replacement."""


class Environment(Section):
    kind: Literal["venv", "existing", "container"] = "venv"
    """Build a virtual environment, use one as it is, or build an image."""
    python: str | None = None
    """The interpreter on the hosts: the environment's own for `existing`, the one to build on for `venv`."""
    engine: list[str] = ["docker"]
    """The container program with its global options."""
    image: str | None = None
    """A base image in place of the stack's."""
    build_options: list[str] = []
    """Further options for the engine's `build`."""
    run_options: list[str] = []
    """Further options for the engine's `run`."""

    @model_validator(mode="after")
    def _existing_has_python(self) -> Self:
        if self.kind == "existing" and not self.python:
            raise ValueError("An `existing` environment needs `python`, the path of its interpreter")
        return self


class Supervision(Section):
    lost_seconds: PositiveFloat = 60
    """A host that is silent for this long is given up, and ends the run's processes by itself."""
    hang_seconds: PositiveFloat = 600
    """A step may take five times as long as the slowest recent one, and always this long."""
    load_seconds: PositiveFloat | None = None
    """How long loading, or a first save or validation, may show nothing new; an hour and 10 s a GB if unset."""
    nan_steps: NonNegativeInt = 3
    """This many steps in a row with a NaN gradient or loss stop the run; 0 lets it go on."""
    collapse_steps: NonNegativeInt = 10
    """This many steps in a row with the reward back at its floor stop the run; 0 lets it go on."""
    retries: NonNegativeInt = 3
    """How often to start again without having reached a new checkpoint."""
    wait_seconds: NonNegativeFloat = 1800
    """How long to wait for enough healthy hosts after a fault, and for pods to appear."""
    notify: list[str] = []
    """A command that is run when training restarts, fails or finishes, with the event as JSON on its input."""


class Site(Section):
    description: str = ""
    """One line for people."""
    kind: Literal["local", "ssh", "slurm", "ray", "pods"] = "local"
    """This machine, hosts reached with `ssh`, Slurm, a running Ray cluster, or pods that run `jumar node`."""
    hosts: Annotated[list[str], AfterValidator(expand_hosts)] = []
    """Names or ranges such as `npu[01-32]`. Those beyond a recipe's need are spares."""
    hostfile: str | None = None
    """An MPI hostfile, in place of `hosts`."""
    ssh_options: list[str] = []
    """Further arguments for `ssh`."""
    slurm_options: list[str] = []
    """Further arguments for `salloc`, such as `--partition=npu` and `--gres=npu:16`."""
    ray_address: str | None = None
    """The Ray cluster's job server, such as `http://head:8265`."""
    interface: str | None = None
    """The network interface that joins the hosts."""
    device: Literal["cpu", "cuda", "A2", "A3"] = "cpu"
    """The device type. A `cpu` stack runs on any site."""
    devices_per_node: PositiveInt | None = None
    """How many devices a host has; recipes that need more are refused."""
    device_memory: PositiveFloat | None = None
    """A device's memory in GiB, for the memory plan; 64 for A2 and A3 if unset."""
    host_memory: PositiveInt | None = None
    """A host's memory in GiB; not judged if unset."""
    architecture: Literal["x86_64", "aarch64"] | None = None
    """The hosts' processor; this machine's if unset."""
    ascend_home: str = "/usr/local/Ascend"
    """Where the driver and CANN are installed."""
    results: str = "results"
    """The folder for results. All hosts must see it under the same path."""
    hub: Literal["huggingface", "modelscope"] = "huggingface"
    """Where models and datasets come from."""
    mirrors: Mirrors = Mirrors()
    """Where packages, models, sources and images are fetched from."""
    environment: Environment = Environment()
    """How the hosts get a stack."""
    variables: Variables = {}
    """Environment variables for every command on the hosts. They are no part of any fingerprint."""
    supervision: Supervision = Supervision()
    """When training counts as failed, and how often it starts again."""

    @model_validator(mode="after")
    def _keys_suit_the_kind(self) -> Self:
        for key, kind in _KIND_OF_KEY.items():
            if getattr(self, key) and self.kind != kind:
                raise ValueError(f"`{key}` needs `kind: {kind}`")
        if self.hosts and self.hostfile:
            raise ValueError("Give `hosts` or `hostfile`, not both")
        return self

    @property
    def accelerator(self) -> str:
        return "npu" if self.device in {"A2", "A3"} else self.device
