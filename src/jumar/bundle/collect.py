"""`jumar bundle`. Giving the command again fetches only what is still missing."""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from itertools import filterfalse
from pathlib import Path

from packaging.specifiers import SpecifierSet

from jumar import PACKAGE, SHIPPED
from jumar.bundle.wheelhouse import collect_wheels
from jumar.config.project import Project
from jumar.config.setup import Setup
from jumar.envs.container import base_containerfile, prepared_base
from jumar.envs.images import BUNDLED_BASE
from jumar.envs.indexes import pip_config, torch_index
from jumar.envs.plan import architecture, lock_pins
from jumar.errors import JumarError, fault
from jumar.evaluate.harness import harness_setup
from jumar.progress import log
from jumar.quant.calibration import calibration_setup
from jumar.secrets import redact
from jumar.store.files import replacing, share_folder, visible_files, write_text
from jumar.store.job import Job
from jumar.store.manifest import read_manifest, write_manifest
from jumar.workflow.dispatch import run_job
from jumar.workflow.plan import Plan
from jumar.workflow.snapshot import is_inside, written_paths

_PROJECT_PARTS = ("Snakefile", "config", "envs", "patches", "profiles", "workflow")
_INSTALLER_PARTS = ("LICENSE", "Makefile", "README.md", "docs", "pyproject.toml", "requirements.lock", "scripts")
_MISSING = "MISSING.txt"


def make_bundle(plans: list[Plan], destination: Path, python: str | None, with_model: bool) -> None:
    setup, target = plans[0].setup, Project(destination)
    stacks = {plan.setup.stack.name: plan.setup for plan in reversed(plans)}.values()
    versions = [_python_version(each, python) for each in stacks]
    if destination.exists() and any(destination.iterdir()) and not target.bundle.is_dir():
        raise fault(destination, "This folder holds other files.", "Name a new folder, or an earlier bundle.")
    if destination.resolve() == setup.project.root.resolve():
        raise fault(destination, "A project cannot be bundled into itself.", "Name a new folder.")
    write_text(target.bundle / _MISSING, "The bundle was interrupted.\n")
    _copy_project(plans, destination, with_model)
    missing = _collect_results(plans, target, with_model)
    for each, version in zip(stacks, versions, strict=True):
        missing += _collect_packages(each, target, version)
        if each.site.value.environment.kind == "container":
            missing += _collect_base_image(each, target)
    if missing:
        write_text(target.bundle / _MISSING, "\n".join(missing) + "\n")
        fix = "All else is there. Put these right, and give the same command again."
        raise fault(destination, "\n".join(["The bundle lacks:", *missing]), fix)
    (target.bundle / _MISSING).unlink()
    log.info("Copy %s to the other side, and run `make setup` in it.", destination)


def _python_version(setup: Setup, written: str | None) -> tuple[int, ...]:
    if written and not re.fullmatch(r"3\.\d+", written):
        raise fault("--python", f"`{written}` is not a version such as 3.11.")
    version = tuple(map(int, written.split("."))) if written else sys.version_info[:2]
    if version < (3, 11) or f"{version[0]}.{version[1]}.99" not in SpecifierSet(setup.stack.value.python):
        cause = f"Python {version[0]}.{version[1]} must suit both Jumar (3.11 or newer) and this stack."
        raise setup.stack.fault("python", cause=cause, fix="Name the other side's Python with --python.")
    return version


def _copy_project(plans: list[Plan], destination: Path, with_model: bool) -> None:
    """The bundle has the form of a checkout, however Jumar is installed here. The project's own files come last."""
    root = plans[0].setup.project.root
    own = [*_PROJECT_PARTS, *(path.parent.name for path in root.glob("[!.]*/config.yaml"))]
    for recipe in (plan.setup.recipe.value for plan in plans):
        own += [written for written in written_paths(recipe) if with_model or written != recipe.model.path]
    for written in dict.fromkeys(filterfalse(is_inside, own)):
        log.warning("%s is outside the project: carry it over yourself, and keep or correct its path", written)
    code = [path for path in _files(PACKAGE, ["."]) if path.parts[0] != "shipped"]
    files = {"src/jumar" / path: PACKAGE / path for path in code}
    files |= {path: SHIPPED / path for path in _files(SHIPPED, [*_INSTALLER_PARTS, *_PROJECT_PARTS, "ascend-cluster"])}
    files |= {path: root / path for path in _files(root, filter(is_inside, dict.fromkeys(own)))}
    for name, path in files.items():
        if not path.is_relative_to(destination):
            with replacing(destination / name) as draft:
                shutil.copy2(path, draft)


def _files(root: Path, names: Iterable[str]) -> list[Path]:
    places = [root / name for name in names if (root / name).exists()]
    found = (path for place in places for path in (visible_files(place) if place.is_dir() else [place]))
    return [path.relative_to(root) for path in found if "__pycache__" not in path.parts]


def _collect_results(plans: list[Plan], target: Project, with_model: bool) -> list[str]:
    fetched = {
        step.key: Job(step, plan.setup)
        for plan in plans
        for step in plan.steps.values()
        if step.stage in ("source", "data")
        or (step.stage == "model" and with_model and not plan.setup.recipe.value.model.path)
    }
    missing = []
    for key, job in fetched.items():
        try:
            run_job(job)
        except JumarError as error:
            missing.append(f"{key}: {error}")
            continue
        share_folder(job.folder, packed := job.step.folder(target.bundle))
        write_manifest(packed, read_manifest(job.folder) or {})
    return missing


def _collect_packages(setup: Setup, target: Project, python: tuple[int, ...]) -> list[str]:
    site, wheels = setup.site.value, target.bundle / "wheels"
    configs = [config := pip_config(setup.project, site)]
    if index := torch_index(config, site):
        configs.append(config | {"index-url": index, "extra-index-url": "", "no-index": "false"})
    own = [line for line in (SHIPPED / "requirements.lock").read_text().splitlines() if line.strip()]
    if (evaluate := setup.recipe.value.evaluate) and evaluate.tasks:  # the harness runs beside Snakemake
        own += lock_pins(harness_setup(setup))
    calibrated = (quantize := setup.recipe.value.quantize) and quantize.method == "calibrated"
    built = [] if site.environment.kind == "existing" else [setup, *([calibration_setup(setup)] if calibrated else [])]
    stack = [pin for each in built for pin in lock_pins(each) + each.stack.value.vendor_packages]
    # The machine that runs Snakemake may be like the hosts, or like this one.
    pins = {platform.machine(): own} | {architecture(setup): sorted({*own, *stack})}
    return [
        line for machine, wanted in pins.items() for line in collect_wheels(wanted, machine, python, configs, wheels)
    ]


def _collect_base_image(setup: Setup, target: Project) -> list[str]:
    environment, name = setup.site.value.environment, prepared_base(setup)
    for_hosts = f"--platform=linux/{'arm64' if architecture(setup) == 'aarch64' else 'amd64'}"

    def engine(*arguments: str) -> None:
        subprocess.run([*environment.engine, *arguments], check=True, capture_output=True, text=True)

    log.info("Saving the image %s", name)
    try:
        if setup.stack.value.image_setup:
            with tempfile.TemporaryDirectory() as context:
                write_text(file := Path(context, "Containerfile"), base_containerfile(setup))
                engine("build", for_hosts, *environment.build_options, f"--tag={name}", f"--file={file}", context)
        elif not name.startswith("localhost/"):
            engine("pull", for_hosts, name)
        with replacing(target.bundle / BUNDLED_BASE) as draft:
            engine("save", f"--output={draft}", name)
    except subprocess.CalledProcessError as error:
        return [f"{name}: {redact(error.stderr.strip()[-400:])}"]
    except FileNotFoundError:
        return [f"{name}: `{environment.engine[0]}` is not installed here"]
    return []
