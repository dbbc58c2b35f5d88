"""`jumar doctor`: check every host of a site."""

from dataclasses import replace

from jumar.cluster.facts import first_hosts
from jumar.cluster.health import Checkup, check_hosts
from jumar.cluster.holding import holding
from jumar.config.project import Project
from jumar.config.setup import load_setup
from jumar.envs.requirements import check_requirements
from jumar.errors import raise_all
from jumar.workflow.readiness import unfilled


def examine(project: Project, site_name: str, recipe: str | None, nodes: int | None) -> Checkup:
    """Spares are checked too. A scheduler is asked for `nodes` hosts, or for as many as the recipe trains on."""
    site = project.site(site_name)
    raise_all(unfilled(site))
    setup = load_setup(project, recipe, site) if recipe else None
    layout = setup and (setup.recipe.value.train or setup.recipe.value.serve)
    devices = site.value.devices_per_node or (layout.devices_per_node if layout else 1)
    if site.value.kind in ("slurm", "ray"):
        nodes = nodes or (layout.nodes if layout else 1)
    results = project.path(site.value.results)
    with holding(site, results, nodes or 1, devices) as held:
        hosts = held.value.hosts[:nodes] or first_hosts(held.value, 1)
        if setup:
            return check_requirements(replace(setup, site=held), hosts, devices, building=True)
        return check_hosts(held, results, hosts, devices if site.value.accelerator == "npu" else 0)
