"""All that `jumar check RECIPE` looks at: the recipe, its fit to the site, and its data where that exists."""

from dataclasses import replace
from pathlib import Path

from jumar.config.project import Project
from jumar.config.setup import Setup, load_setup
from jumar.data.plan import plan_data
from jumar.errors import JumarError
from jumar.preflight.devices import GIB, Device
from jumar.preflight.finding import Finding, finding_of
from jumar.preflight.model import model_folder
from jumar.preflight.recipe import check_data, examine, site_device
from jumar.preflight.verdict import Verdict
from jumar.store.manifest import read_manifest
from jumar.workflow.plan import independent_parts
from jumar.workflow.readiness import site_faults, unfilled


def examine_recipe(root: Path, name: str, site: str, device: Device | None, host_memory: int | None) -> Verdict:
    """A sweep's verdict has the memory plan of its first run, and the findings of all."""
    project, name = Project(root), Path(name).stem if name.endswith((".yaml", ".yml")) else name
    loaded_site = project.site(site)
    setups = [load_setup(project, each, loaded_site) for each in project.points(name) or [name]]
    verdict, *others = (_examine(setup, device, host_memory) for setup in setups)
    for finding in (finding for other in others for finding in other.findings):
        if finding not in verdict.findings:
            verdict.findings.append(finding)
    return verdict


def _examine(setup: Setup, device: Device | None, host_memory: int | None) -> Verdict:
    recipe = setup.recipe.value
    if (device := device or site_device(setup)) and host_memory:
        device = replace(device, host_memory=host_memory * GIB)
    verdict = examine(setup, device)
    verdict.findings += _site_findings(setup)
    for part in independent_parts(recipe):
        try:
            part(setup)
        except JumarError as error:
            verdict.findings.append(finding_of(error, "input"))
    is_readable = all(finding.rule != "input" for finding in verdict.findings)
    if recipe.train and is_readable and read_manifest(data := plan_data(setup).folder(setup.results)):
        verdict.findings += check_data(setup, data, model_folder(setup))
    return verdict.settled(recipe.waive)


def _site_findings(setup: Setup) -> list[Finding]:
    """A laptop's site, or one that is not filled in yet, says nothing against the recipe."""
    recipe, site = setup.recipe.value, setup.site.value
    stages = {"train"} | ({"serve"} if recipe.serve or recipe.evaluate else set())
    is_real = setup.stack.value.accelerator in ("cpu", site.accelerator) and not any(unfilled(setup.site))
    findings = [finding_of(error, "site") for error in site_faults(setup, stages)]
    return findings if is_real else [replace(finding, level="warning") for finding in findings]
