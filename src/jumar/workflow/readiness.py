"""Refuse a run that this site cannot carry, before anything is downloaded."""

from collections.abc import Iterator

from jumar.cluster.facts import first_hosts
from jumar.config.project import Loaded
from jumar.config.setup import Setup
from jumar.config.site import Site
from jumar.envs.placement import Placement
from jumar.envs.plan import base_image
from jumar.envs.requirements import check_requirements
from jumar.errors import JumarError, raise_all
from jumar.store.lock import is_locked
from jumar.store.step import Step
from jumar.workflow.needs import hosts_needed, layout_of


def unfilled(site: Loaded[Site]) -> Iterator[JumarError]:
    settings = site.value
    if settings.kind == "ssh" and not settings.hosts:
        yield site.fault("hosts", cause="No host is listed.", fix='Fill them in, such as `hosts: ["npu[01-32]"]`.')
    if settings.kind == "ray" and not settings.ray_address:
        yield site.fault("ray_address", cause="No address is given.", fix="Fill it in, such as `http://head:8265`.")
    if settings.kind != "local" and not settings.interface:
        fix = "Fill in the name that `ip -br addr` shows for the hosts' own network."
        yield site.fault("interface", cause="No network interface is named.", fix=fix)


def site_faults(setup: Setup, stages: set[str]) -> Iterator[JumarError]:
    """What can be told from the files alone."""
    site, stack, recipe = setup.site.value, setup.stack.value, setup.recipe
    if stack.accelerator not in ("cpu", site.accelerator):
        cause = f"`{recipe.name}` runs on {stack.accelerator.upper()}, and this site's device is `{site.device}`."
        fix = "Choose another site, as in `snakemake --profile ascend-cluster`."
        yield setup.site.fault("device", cause=cause, fix=fix)
        return
    yield from unfilled(setup.site)
    if site.environment.kind == "container" and not base_image(setup):
        cause = f"The stack `{setup.stack.name}` names no base image."
        yield setup.site.fault("environment", "image", cause=cause, fix="Name one that has Python 3.8 or newer.")
    available = 1 if site.kind == "local" else len(site.hosts)
    for stage in sorted(stages):
        section, (nodes, devices) = "train" if stage == "train" else "serve", layout_of(setup, stage)
        has = f"and the site `{setup.site.name}` has"
        if 0 < available < nodes:
            cause = f"This needs {nodes} hosts, {has} {available}."
            yield recipe.fault(section, "nodes", cause=cause, fix="List more hosts in a site with `kind: ssh`.")
        if stack.accelerator != "cpu" and devices > (site.devices_per_node or devices):
            cause = f"This needs {devices} devices a host, {has} {site.devices_per_node}."
            yield recipe.fault(section, "devices_per_node", cause=cause)


def require_ready(setup: Setup, steps: list[Step]) -> None:
    """Hosts that a scheduler hands out are checked when each step gets them."""
    if any(is_locked(step.folder(setup.results)) for step in steps):  # its own run keeps the devices busy
        return
    if not (nodes := max((hosts_needed(setup, step)[0] for step in steps), default=0)):
        return
    raise_all(site_faults(setup, {step.stage for step in steps}))
    if setup.site.value.kind == "slurm":
        from jumar.cluster.slurm import require_acceptance

        require_acceptance(setup.site, nodes)
    elif setup.site.value.kind == "ray":
        from jumar.cluster.ray_cluster import require_job_server

        require_job_server(setup.site)
    else:
        _check_hosts(setup, nodes, any(step.stage == "env" for step in steps))


def _check_hosts(setup: Setup, nodes: int, building: bool) -> None:
    """Devices are left to the launch: they may be free by the time that the downloads are done."""
    with Placement(setup, nodes, devices=0) as placement:
        placement.place()
        if building and setup.site.value.environment.kind == "venv" and setup.stack.value.requires.programs:
            check_requirements(placement.setup, first_hosts(placement.setup.site.value, 1), building=True).require_fit()
