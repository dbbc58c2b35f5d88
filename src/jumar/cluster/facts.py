"""Ask hosts what they have, all at once."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from typing import Any

from jumar.cluster.command import Command
from jumar.cluster.process import LOCALHOST, Process, host_python, script_argv
from jumar.config.project import Loaded
from jumar.config.site import Site
from jumar.errors import raise_all

LOOPBACK = "127.0.0.1"
_ANSWER_SECONDS = 120


@dataclass(frozen=True)
class Questions:
    files: Sequence[str] = ()
    programs: Sequence[str] = ()
    libraries: Sequence[str] = ()
    folders: Sequence[str] = ()
    ports: Sequence[int] = ()
    probes: Sequence[Sequence[str]] = ()
    python: str | None = None
    """The interpreter whose packages to list."""
    head: tuple[str, int] | None = None
    """An address to try connecting to."""


@dataclass(frozen=True)
class HostFacts:
    host: str
    architecture: str
    addresses: dict[str, str]
    ports: list[int]
    cann: str | None
    driver: str | None
    packages: list[str]
    free_bytes: dict[str, int | None]
    missing_files: list[str]
    missing_programs: list[str]
    missing_libraries: list[str]
    taken_ports: list[int]
    head_unreachable: str | None
    probes: list[tuple[int, str]]


@dataclass(frozen=True)
class Network:
    """Where the hosts of one launch listen."""

    addresses: dict[str, str]
    ports: list[str]
    """Free on the first host."""

    @property
    def head(self) -> str:
        return next(iter(self.addresses.values()))


def _start(site: Site, host: str, request: dict[str, Any], container: Sequence[str] = ()) -> Process:
    argv = [*script_argv(host_python(site, bool(container)), "host_facts"), json.dumps(request)]
    return Process(site, Command(host, argv, site.variables, container=list(container)))


def _answer_of(process: Process, first_key: str, deadline: float) -> Any:
    """None if there is none in time. A login script or a container's engine may print JSON of its own."""
    while True:
        ended = process.wait(0.02) is not None
        if line := next((line for line in reversed(list(process.tail)) if line.startswith(f'{{"{first_key}": ')), None):
            return json.loads(line)
        if ended or time.monotonic() > deadline:
            return None


def gather_facts(
    site: Site, hosts: list[str], questions: Questions, container: Sequence[str] = ()
) -> tuple[list[HostFacts], dict[str, str]]:
    """The facts of the hosts that answer, and what went wrong with each of the others."""
    request, deadline = asdict(questions) | {"ascend_home": site.ascend_home}, time.monotonic() + _ANSWER_SECONDS
    facts, mute = [], {}
    with ExitStack() as cleanup:
        processes = [_start(site, host, request, container) for host in hosts]
        for process in processes:
            cleanup.callback(process.stop)
        for process in processes:
            if answer := _answer_of(process, "architecture", deadline):
                facts.append(HostFacts(process.host, **answer))
            else:
                mute[process.host] = process.tail[-1] if process.tail else f"no answer in {_ANSWER_SECONDS} s"
    return facts, mute


@contextmanager
def listening(site: Site, host: str) -> Iterator[tuple[str, int] | None]:
    """An open port on the host's cluster interface, if it can be had."""
    process = _start(site, host, {"listen_on": site.interface})
    try:
        answer = _answer_of(process, "listening", time.monotonic() + _ANSWER_SECONDS)
        yield answer and tuple(answer["listening"])
    finally:
        process.stop()


def network_of(site: Site, facts: list[HostFacts]) -> Network:
    ports = [str(port) for port in facts[0].ports]
    if site.kind == "local":
        return Network({facts[0].host: LOOPBACK}, ports)
    return Network({each.host: each.addresses[str(site.interface)] for each in facts}, ports)


def first_hosts(site: Site, count: int) -> list[str]:
    """A site that lists too few hosts can still be planned for; it is refused before anything runs."""
    if site.kind == "local" and count == 1:
        return [LOCALHOST]
    return [*site.hosts, *(f"<host {number + 1}>" for number in range(len(site.hosts), count))][:count]


def find_network(site: Loaded[Site], nodes: int) -> Network:
    """For hosts that have passed their checks."""
    facts, mute = gather_facts(site.value, first_hosts(site.value, nodes), Questions())
    raise_all(site.fault("hosts", cause=f"{host}: {said}") for host, said in mute.items())
    return network_of(site.value, facts)


def placeholder_network(site: Site, nodes: int) -> Network:
    """For showing commands without asking any host."""
    hosts = first_hosts(site, nodes)
    addresses = {host: LOOPBACK if host == LOCALHOST else f"<address of {host.strip('<>')}>" for host in hosts}
    return Network(addresses, ["<free port>", "<second free port>"])
