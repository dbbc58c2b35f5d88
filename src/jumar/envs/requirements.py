"""Check that hosts have what a stack needs, before anything is downloaded or built."""

from collections.abc import Iterator, Sequence

from packaging.specifiers import SpecifierSet
from packaging.version import InvalidVersion, Version

from jumar.cluster.facts import HostFacts, Questions
from jumar.cluster.health import Checkup, Problem, check_hosts
from jumar.config.setup import Setup
from jumar.envs.environment import cann_scripts
from jumar.envs.plan import architecture


def check_requirements(
    setup: Setup, hosts: list[str], devices: int = 0, container: Sequence[str] = (), building: bool = False
) -> Checkup:
    """On a container site, what the image brings is checked only when `container` runs the check inside it."""
    environment, stack = setup.site.value.environment, setup.stack.value
    software = bool(container) or environment.kind != "container"
    # A built environment is one shared folder; an existing one may differ from host to host.
    compared = environment.python if environment.kind == "existing" and len(hosts) > 1 else None
    questions = Questions(
        files=cann_scripts(setup) if software else [],
        programs=(stack.requires.programs if building and environment.kind != "existing" else [])
        if software
        else environment.engine[:1],
        libraries=stack.requires.libraries if software else [],
        python=compared and str(setup.project.path(compared)),
    )
    return check_hosts(
        setup.site,
        setup.results,
        hosts,
        devices if stack.accelerator == "npu" else 0,
        questions,
        lambda facts: (Problem(facts.host, *problem) for problem in _problems(setup, facts, software)),
        container,
    )


def _problems(setup: Setup, facts: HostFacts, software: bool) -> Iterator[tuple[str, str, str]]:
    site, stack, requires = setup.site.document, setup.stack.document, setup.stack.value.requires
    if facts.architecture != architecture(setup):
        cause = f"the processor is {facts.architecture}, not {architecture(setup)}."
        yield site.where("architecture"), cause, f"Write `architecture: {facts.architecture}`."
    for path in facts.missing_files:
        fix = "Install the CANN toolkit and NNAL, or correct the folder."
        yield site.where("ascend_home"), f"there is no {path}.", fix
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
