"""Refuse a run that this site cannot carry, before anything is downloaded."""

from collections.abc import Iterator

from jumar.cluster.facts import first_hosts, network_of
from jumar.config.setup import Setup
from jumar.envs.plan import base_image
from jumar.envs.requirements import check_requirements
from jumar.errors import JumarError, raise_all
from jumar.serve.plan import serving
from jumar.store.step import Step


def _layouts(setup: Setup, stages: set[str]) -> dict[str, tuple[int, int]]:
    layouts = {}
    if "train" in stages and (train := setup.recipe.value.train):
        layouts["train"] = train.nodes, train.devices_per_node
    if stages & {"eval", "serve"}:
        layouts["serve"] = serving(setup).nodes, serving(setup).devices_per_node
    return layouts


def site_faults(setup: Setup, stages: set[str]) -> Iterator[JumarError]:
    """What can be told from the files alone."""
    site, stack, recipe = setup.site.value, setup.stack.value, setup.recipe
    if stack.accelerator not in ("cpu", site.accelerator):
        cause = f"`{recipe.name}` runs on {stack.accelerator.upper()}, and this site's device is `{site.device}`."
        yield setup.site.fault(
            "device", cause=cause, fix="Choose another site, as in `snakemake --profile ascend-cluster`."
        )
        return
    if site.kind == "ssh" and not site.hosts:
        yield setup.site.fault(
            "hosts", cause="No host is listed.", fix='Fill them in, such as `hosts: ["npu[01-32]"]`.'
        )
    if site.kind == "ssh" and not site.interface:
        fix = "Fill in the name that `ip -br addr` shows for the hosts' own network."
        yield setup.site.fault("interface", cause="No network interface is named.", fix=fix)
    if site.environment.kind == "container" and not base_image(setup):
        cause = f"The stack `{setup.stack.name}` names no base image."
        yield setup.site.fault("environment", "image", cause=cause, fix="Name one that has Python 3.8 or newer.")
    available = len(site.hosts) if site.kind == "ssh" else 1
    for section, (nodes, devices) in _layouts(setup, stages).items():
        if 0 < available < nodes:
            cause = f"This needs {nodes} hosts, and the site `{setup.site.name}` has {available}."
            yield recipe.fault(section, "nodes", cause=cause, fix="List more hosts in a site with `kind: ssh`.")
        if stack.accelerator != "cpu" and devices > (site.devices_per_node or devices):
            cause = (
                f"This needs {devices} devices a host, and the site `{setup.site.name}` has {site.devices_per_node}."
            )
            yield recipe.fault(section, "devices_per_node", cause=cause)


def require_ready(setup: Setup, steps: list[Step]) -> None:
    if not (stages := {step.stage for step in steps if step.stage == "env" or "env" in step.inputs}):
        return
    raise_all(site_faults(setup, stages))
    nodes = max((nodes for nodes, _ in _layouts(setup, stages).values()), default=1)
    facts = check_requirements(setup, first_hosts(setup.site.value, nodes))
    network_of(setup.site, facts)
    if "env" in stages and setup.site.value.environment.kind == "venv" and setup.stack.value.requires.programs:
        check_requirements(setup, [facts[0].host], building=True)
