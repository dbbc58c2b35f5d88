"""Ask hosts what they have, all at once."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

from jumar.cluster.command import Command
from jumar.cluster.process import LOCALHOST, Process, host_python, script_argv
from jumar.config.project import Loaded
from jumar.config.site import Site
from jumar.errors import raise_all, suggest

LOOPBACK = "127.0.0.1"
_ANSWER_SECONDS = 60


@dataclass(frozen=True)
class HostFacts:
    host: str
    architecture: str
    addresses: dict[str, str]
    ports: list[int]
    cann: str | None
    driver: str | None
    missing_files: list[str]
    missing_programs: list[str]
    missing_libraries: list[str]


@dataclass(frozen=True)
class Network:
    """Where the hosts of one launch listen."""

    addresses: dict[str, str]
    ports: list[str]
    """Free on the first host."""

    @property
    def head(self) -> str:
        return next(iter(self.addresses.values()))


def gather_facts(
    site: Loaded[Site],
    hosts: list[str],
    files: Sequence[str] = (),
    programs: Sequence[str] = (),
    libraries: Sequence[str] = (),
    container: Sequence[str] = (),
) -> list[HostFacts]:
    wanted = {"ascend_home": site.value.ascend_home, "files": files, "programs": programs, "libraries": libraries}
    argv = [*script_argv(host_python(site.value, bool(container)), "host_facts"), json.dumps(wanted)]
    facts, faults = [], []
    with ExitStack() as cleanup:
        processes = [
            Process(site.value, Command(host, argv, site.value.variables, container=list(container))) for host in hosts
        ]
        for process in processes:
            cleanup.callback(process.stop)
        for process in processes:
            if process.wait(_ANSWER_SECONDS) == 0:
                answer = next(line for line in reversed(process.tail) if line.startswith("{"))
                facts.append(HostFacts(process.host, **json.loads(answer)))
            else:
                said = process.tail[-1] if process.tail else f"no answer in {_ANSWER_SECONDS} s"
                fix = f"`ssh {process.host} python3 --version` must work without a prompt, and give 3.8 or newer."
                faults.append(site.fault("hosts", cause=f"{process.host}: {said}", fix="" if container else fix))
    raise_all(faults)
    return facts


def network_of(site: Loaded[Site], facts: list[HostFacts]) -> Network:
    ports = [str(port) for port in facts[0].ports]
    if site.value.kind == "local":
        return Network({facts[0].host: LOOPBACK}, ports)
    interface = site.value.interface or ""
    raise_all(
        site.fault(
            "interface", cause=f"{each.host} has no address on `{interface}`.", fix=suggest(interface, each.addresses)
        )
        for each in facts
        if interface not in each.addresses
    )
    return Network({each.host: each.addresses[interface] for each in facts}, ports)


def first_hosts(site: Site, count: int) -> list[str]:
    """A site that lists too few hosts can still be planned for; it is refused before anything runs."""
    if site.kind == "local" and count == 1:
        return [LOCALHOST]
    return [*site.hosts, *(f"<host {number + 1}>" for number in range(len(site.hosts), count))][:count]


def find_network(site: Loaded[Site], nodes: int) -> Network:
    return network_of(site, gather_facts(site, first_hosts(site.value, nodes)))


def placeholder_network(site: Site, nodes: int) -> Network:
    """For showing commands without asking any host."""
    hosts = first_hosts(site, nodes)
    addresses = {host: LOOPBACK if host == LOCALHOST else f"<address of {host.strip('<>')}>" for host in hosts}
    return Network(addresses, ["<free port>", "<second free port>"])
