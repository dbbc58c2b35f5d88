"""A site says where: hosts, device type, storage, mirrors, and how an environment is provided."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from jumar.config.schema import Section, Variables

MAX_HOSTS = 10_000
_RANGE = re.compile(r"\[(\d{1,9})-(\d{1,9})\]")


def _expand_hosts(patterns: list[str]) -> list[str]:
    hosts: list[str] = []
    for pattern in patterns:
        if found := _RANGE.search(pattern):
            numbers = range(int(found[1]), int(found[2]) + 1)
            if not 0 < len(numbers) <= MAX_HOSTS - len(hosts):
                raise ValueError(f"`{pattern}` must count upwards, and a site has at most {MAX_HOSTS:,} hosts")
            before, after = pattern[: found.start()], pattern[found.end() :]
            hosts += [f"{before}{number:0{len(found[1])}}{after}" for number in numbers]
        else:
            hosts.append(pattern)
    seen = set()
    for host in hosts:
        if not re.fullmatch(r"\w[\w.@:-]*", host):
            raise ValueError(f"`{host}` is not a host name or a range such as `npu[01-32]`")
        if host in seen:
            raise ValueError(f"`{host}` is listed twice")
        seen.add(host)
    return hosts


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


class Site(Section):
    description: str = ""
    """One line for people."""
    kind: Literal["local", "ssh"] = "local"
    """This machine, or hosts reached with the system's `ssh`."""
    hosts: Annotated[list[str], AfterValidator(_expand_hosts)] = []
    """Names or ranges such as `npu[01-32]`. The first one builds environments and heads Ray."""
    ssh_options: list[str] = []
    """Further arguments for `ssh`."""
    interface: str | None = None
    """The network interface that joins the hosts."""
    device: Literal["cpu", "cuda", "A2", "A3"] = "cpu"
    """The device type. A `cpu` stack runs on any site."""
    devices_per_node: PositiveInt | None = None
    """How many devices a host has; recipes that need more are refused."""
    architecture: Literal["x86_64", "aarch64"] | None = None
    """The hosts' processor; this machine's if unset."""
    ascend_home: str = "/usr/local/Ascend"
    """Where the driver and CANN are installed."""
    results: str = "results"
    """The folder for results. All hosts must see it under the same path."""
    hub: Literal["huggingface", "modelscope"] = "huggingface"
    """Where models and datasets come from."""
    mirrors: Mirrors = Mirrors()
    environment: Environment = Environment()
    variables: Variables = {}
    """Environment variables for every command on the hosts. They are no part of any fingerprint."""

    @property
    def accelerator(self) -> str:
        return "npu" if self.device in {"A2", "A3"} else self.device
