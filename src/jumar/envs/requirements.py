"""Check that hosts have what a stack needs, before anything is downloaded or built."""

import tempfile
from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from jumar.cluster.facts import HostFacts, gather_facts
from jumar.config.setup import Setup
from jumar.envs.environment import cann_scripts
from jumar.envs.plan import architecture
from jumar.errors import JumarError, fault, raise_all


def check_requirements(
    setup: Setup, hosts: list[str], container: Sequence[str] = (), building: bool = False
) -> list[HostFacts]:
    """On a container site, what the image brings is checked only when `container` runs the check inside it."""
    site, requires = setup.site.value, setup.stack.value.requires
    software = bool(container) or site.environment.kind != "container"
    setup.results.mkdir(parents=True, exist_ok=True)
    # A folder of the same name on a host's own disk would not have this file.
    with tempfile.NamedTemporaryFile(dir=setup.results, prefix=".shared-") as witness:
        facts = gather_facts(
            setup.site,
            hosts,
            files=[witness.name, *(cann_scripts(setup) if software else [])],
            programs=(requires.programs if building else []) if software else site.environment.engine[:1],
            libraries=requires.libraries if software else [],
            container=container,
        )
    hosts_by_fault: dict[tuple[str, str, str], list[str]] = {}
    for each in facts:
        for problem in _problems(setup, each, witness.name, software):
            hosts_by_fault.setdefault(problem, []).append(each.host)
    raise_all(_on_hosts(names, *problem) for problem, names in hosts_by_fault.items())
    return facts


def _on_hosts(hosts: list[str], where: str, cause: str, fix: str) -> JumarError:
    more = f" and {len(hosts) - 4} more" if len(hosts) > 4 else ""
    return fault(where, f"On {', '.join(hosts[:4])}{more}: {cause}", fix)


def _problems(setup: Setup, facts: HostFacts, witness: str, software: bool) -> Iterator[tuple[str, str, str]]:
    site, stack, requires = setup.site.document, setup.stack.document, setup.stack.value.requires
    if facts.architecture != architecture(setup):
        cause = f"the processor is {facts.architecture}, not {architecture(setup)}."
        yield site.where("architecture"), cause, f"Write `architecture: {facts.architecture}`."
    for path in facts.missing_files:
        if path == witness:
            cause = f"{setup.results} is not shared with this machine."
            yield site.where("results"), cause, "Choose a folder that all hosts mount under the same path."
        else:
            yield (
                site.where("ascend_home"),
                f"there is no {path}.",
                "Install the CANN toolkit and NNAL, or correct the folder.",
            )
    for name in facts.missing_programs:
        yield stack.where("requires", "programs"), f"the program `{name}` is not installed.", "Install it."
    for name in facts.missing_libraries:
        yield stack.where("requires", "libraries"), f"{name} cannot be loaded.", "Install it, and run `ldconfig`."
    versions = {"driver": ("NPU driver", requires.driver, facts.driver)}
    if software:
        versions["cann"] = "CANN toolkit", requires.cann, facts.cann
    for key, (what, wanted, found) in versions.items():
        if wanted and not found:
            cause = f"no {what} was found below {setup.site.value.ascend_home}."
            yield site.where("ascend_home"), cause, f"Install one that is {wanted}, or correct the folder."
        elif wanted and found and not version_fits(found, wanted):
            fix = "Install one that fits, or extend the stack with another range if you know that this one works."
            yield stack.where("requires", key), f"the {what} is {found}, and the stack needs {wanted}.", fix


def version_fits(found: str, wanted: str) -> bool:
    """Huawei writes 8.2.RC1, 24.1.rc3.2 and 8.5.0.alpha001: the longest start that is a version is compared."""
    parts = found.split(".")
    for length in range(len(parts), 0, -1):
        try:
            return SpecifierSet(wanted).contains(Version(".".join(parts[:length])), prereleases=True)
        except InvalidVersion:
            continue
    return False
