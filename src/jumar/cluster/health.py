"""Judge whether hosts can carry a run: each on its own, and against the others."""

import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from jumar.cluster import npu
from jumar.cluster.facts import HostFacts, Questions, gather_facts, listening
from jumar.config.project import Loaded
from jumar.config.site import Site
from jumar.errors import JumarError, fault, raise_all, suggest
from jumar.progress import log

_SHARED_MEMORY, _SCRATCH = "/dev/shm", "/tmp"
_MUST_AGREE = {"the processor", "the npu driver", "cann", "ray", "torch", "torch-npu", "verl", "vllm", "vllm-ascend"}
_NOT_IN_RESULTS = {":": "splits PATH and PYTHONPATH", "${": "Hydra would try to fill in"}
_LEAST_BYTES, _AMPLE_BYTES = 32 << 20, 2 << 30
_HCCL_FIRST_PORT = 60000  # unless told otherwise, HCCL takes one port from here on for each device


@dataclass(frozen=True)
class Problem:
    host: str
    where: str
    cause: str
    fix: str
    blocking: bool = True
    relative: bool = False
    """The host is at odds with others, and those may be the ones at fault."""


@dataclass(frozen=True)
class Checkup:
    facts: list[HostFacts]
    problems: list[Problem]

    @property
    def unfit(self) -> set[str]:
        return {problem.host for problem in self.problems if problem.blocking}

    @property
    def broken(self) -> set[str]:
        """The hosts that are unfit whichever others they are with."""
        return {problem.host for problem in self.problems if problem.blocking and not problem.relative}

    def messages(self, blocking: bool) -> Iterator[JumarError]:
        """What 32 hosts have in common is said once."""
        hosts: dict[tuple[str, str, str], list[str]] = {}
        for problem in self.problems:
            if problem.blocking == blocking:
                hosts.setdefault((problem.where, problem.cause, problem.fix), []).append(problem.host)
        for (where, cause, fix), names in hosts.items():
            more = f" and {len(names) - 8} more" if len(names) > 8 else ""
            yield fault(where, f"On {', '.join(names[:8])}{more}: {cause}", fix)

    def require_fit(self) -> list[HostFacts]:
        raise_all(self.messages(blocking=True))
        return self.facts

    def warn(self) -> None:
        for message in self.messages(blocking=False):
            log.warning("Warning: %s", message)


def check_hosts(
    site: Loaded[Site],
    results: Path,
    hosts: list[str],
    npus: int = 0,
    questions: Questions | None = None,
    judge: Callable[[HostFacts], Iterable[Problem]] = lambda _: (),
    container: Sequence[str] = (),
) -> Checkup:
    """`npus` devices of each host must be healthy and free. `questions` and `judge` add a stack's own needs."""
    settings, joined = site.value, len(hosts) > 1
    questions = questions or Questions()
    first_port = (
        int(base) if (base := settings.variables.get("HCCL_IF_BASE_PORT", "")).isdecimal() else _HCCL_FIRST_PORT
    )
    if unfit := next((sign for sign in _NOT_IN_RESULTS if sign in str(results)), None):
        cause = f"{results} has `{unfit}` in its path, which {_NOT_IN_RESULTS[unfit]}."
        raise site.fault("results", cause=cause, fix="Rename the folder, or set `results` to another.")
    results.mkdir(parents=True, exist_ok=True)
    with (
        # A folder of the same name on a host's own disk would not have this file.
        tempfile.NamedTemporaryFile(dir=results, prefix=".shared-") as witness,
        listening(settings, hosts[0]) if joined else nullcontext() as head,
    ):
        questions = replace(
            questions,
            files=[witness.name, *questions.files],
            folders=[str(results), _SCRATCH, _SHARED_MEMORY],
            ports=[first_port + number for number in range(npus)],
            probes=npu.probes(npus, _visible(settings))[: None if joined else 1] if npus else [],
            head=head,
        )
        facts, mute = gather_facts(settings, hosts, questions, container)
    problems = [_unreachable(site, host, said) for host, said in mute.items()]
    for each in facts:
        if witness.name in each.missing_files:
            each.missing_files.remove(witness.name)
            fix = "Choose a folder that all hosts mount under the same path."
            problems.append(Problem(each.host, site.document.where("results"), f"{results} is not shared.", fix))
        problems += [*_own_problems(site, each), *judge(each)]
    problems += [*_connection_problems(site, hosts[0], facts), *_differences(site, facts)]
    if npus:
        problems += _device_problems(site, facts, questions.probes, npus, joined)
    return Checkup(facts, problems)


def _visible(site: Site) -> list[int]:
    return [int(number) for number in re.findall(r"\d{1,9}", site.variables.get("ASCEND_RT_VISIBLE_DEVICES", ""))]


def _unreachable(site: Loaded[Site], host: str, said: str) -> Problem:
    fix = "A host needs python3, 3.8 or newer."
    if site.value.kind == "ssh":
        fix = "`ssh HOST python3 --version` must work without a prompt, and give 3.8 or newer."
    return Problem(host, site.document.where("hosts"), f"no command could be run: {said}", fix)


def _own_problems(site: Loaded[Site], facts: HostFacts) -> Iterator[Problem]:
    where, interface = site.document.where, site.value.interface or ""
    if site.value.kind != "local" and interface not in facts.addresses:
        fix = suggest(interface, facts.addresses.keys() - {"lo"})
        yield Problem(facts.host, where("interface"), f"there is no address on `{interface}`.", fix)
    for folder, free in facts.free_bytes.items():
        if free is not None and free < _AMPLE_BYTES:
            fix = "Free some space there."
            if folder == _SHARED_MEMORY:
                fix = "Ray and vLLM pass data through it: free it, or give the container more with --shm-size."
            cause = f"{folder} has {free / 1e6:,.0f} MB free."
            yield Problem(facts.host, site.document.line(), cause, fix, blocking=free < _LEAST_BYTES)
    if facts.taken_ports:
        cause = f"port {facts.taken_ports[0]}, which HCCL will ask for, is in use."
        fix = "End the job that holds it, or set HCCL_IF_BASE_PORT in the site's `variables`."
        yield Problem(facts.host, where("variables"), cause, fix, blocking=False)


def _connection_problems(site: Loaded[Site], head: str, facts: list[HostFacts]) -> Iterator[Problem]:
    others = [each for each in facts if each.host != head]
    cut_off = [each for each in others if each.head_unreachable]
    where, fix = site.document.where("interface"), "Ray needs every port open between the hosts: check the firewall."
    if len(cut_off) == len(others) > 1:
        yield Problem(
            head, where, f"no other host can connect to it ({cut_off[0].head_unreachable}).", fix, relative=True
        )
        return
    for each in cut_off:
        yield Problem(each.host, where, f"{head} cannot be reached ({each.head_unreachable}).", fix, relative=True)


def _differences(site: Loaded[Site], facts: list[HostFacts]) -> Iterator[Problem]:
    """The odd one out is blamed."""
    versions = {
        each.host: {"the processor": each.architecture, "the NPU driver": each.driver}
        | ({} if site.value.environment.kind == "container" else {"CANN": each.cann})
        | dict(package.partition("==")[::2] for package in sorted(each.packages))
        for each in facts
    }
    for name in dict.fromkeys(name for found in versions.values() for name in found):
        usual = Counter(found.get(name) for found in versions.values()).most_common(1)[0][0]
        for host, found in versions.items():
            if found.get(name) != usual:
                cause = f"{name} is {found.get(name) or 'missing'}, and on the other hosts {usual or 'missing'}."
                blocking = name.lower().replace("_", "-") in _MUST_AGREE
                yield Problem(
                    host, site.document.where("hosts"), cause, "Give all hosts the same.", blocking, relative=True
                )


def _device_problems(
    site: Loaded[Site], facts: list[HostFacts], probes: Sequence[Sequence[str]], npus: int, links: bool
) -> Iterator[Problem]:
    outputs = {
        each.host: {tuple(argv): (code, text) for argv, (code, text) in zip(probes, each.probes, strict=True)}
        for each in facts
    }
    between = npu.across_hosts(outputs) if links else {}
    where = site.document.where("device")
    for host, output in outputs.items():
        for found in npu.judge(output, npus, links, _visible(site.value)):
            yield Problem(host, where, found.cause, found.fix, found.blocking)
        for found in between.get(host, []):
            yield Problem(host, where, found.cause, found.fix, found.blocking, relative=True)
