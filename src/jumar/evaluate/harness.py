"""Where lm-evaluation-harness runs, and what it is told."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from jumar.cluster.command import Command
from jumar.config.sections.evaluate import Harness
from jumar.config.setup import Setup
from jumar.envs.environment import Environment
from jumar.envs.plan import plan_env
from jumar.store.checksums import content_of
from jumar.store.files import visible_files
from jumar.store.step import Step, digest, with_ancestors

# Below the step's folder.
ORDER, OWN_TASKS = ".work/harness.json", ".work/tasks"

_MOST_FILES = 50_000


def _harness(setup: Setup) -> Harness:
    assert setup.recipe.value.evaluate
    return setup.recipe.value.evaluate.harness


def harness_setup(setup: Setup) -> Setup:
    """It never talks to the server, and downloads datasets. So it runs beside Snakemake, whatever the site."""
    stack = setup.project.stack(_harness(setup).stack, setup.recipe.document.where("evaluate", "harness", "stack"))
    site = setup.site.value
    here: dict[str, Any] = {"kind": "local", "hosts": [], "architecture": None, "environment": type(site.environment)()}
    return replace(setup, stack=stack, site=replace(setup.site, value=site.model_copy(update=here)))


def setup_for_harness(setup: Setup, step: Step) -> Setup | None:
    """Only for the steps that build the harness's environment."""
    evaluate = setup.recipe.value.evaluate
    if evaluate and evaluate.tasks and step.stage in ("source", "patch", "env"):
        own = harness_setup(setup)
        if step.key in {each.key for each in with_ancestors([plan_env(own)])}:
            return own
    return None


def own_task_files(setup: Setup) -> dict[str, Path]:
    if not (written := _harness(setup).folder):
        return {}
    keys = ("evaluate", "harness", "folder")
    if not (folder := setup.project.path(written)).is_dir():
        raise setup.project.missing(written, setup.recipe.document.where(*keys), "folder")
    fix = "Give the task files and their rows a folder of their own."
    if setup.results.resolve().is_relative_to(folder.resolve()):
        raise setup.recipe.fault(*keys, cause=f"`{written}` holds the results too.", fix=fix)
    paths = [path for path in visible_files(folder) if "__pycache__" not in path.parts]
    if len(paths) > _MOST_FILES:
        raise setup.recipe.fault(*keys, cause=f"`{written}` has over {_MOST_FILES:,} files.", fix=fix)
    if not any(path.suffix == ".yaml" for path in paths):
        raise setup.recipe.fault(*keys, cause=f"`{written}` has no task file.", fix="Their names end in `.yaml`.")
    return {str(path.relative_to(folder)): path for path in paths}


def task_settings(setup: Setup) -> dict[str, Any]:
    assert setup.recipe.value.evaluate
    files = own_task_files(setup)
    content = content_of(list(files.values()), setup.results)
    return _harness(setup).model_dump(include={"rows", "shots", "max_tokens"}) | {
        "tasks": sorted(set(setup.recipe.value.evaluate.tasks)),
        "own_tasks": digest({name: content[path] for name, path in files.items()}) if files else None,
    }


def harness_command(setup: Setup, step: Step) -> Command:
    environment, folder = Environment(harness_setup(setup), step.inputs["harness"]), step.folder(setup.results)
    variables = {
        "HF_HUB_OFFLINE": os.environ.get("HF_HUB_OFFLINE", "0"),
        "HF_DATASETS_CACHE": str(folder / ".work" / "datasets"),
    }
    if mirror := setup.site.value.mirrors.huggingface:
        variables["HF_ENDPOINT"] = mirror
    argv = [environment.python, "-P", "-m", "jumar.runtime.harness", str(folder / ORDER)]
    return replace(environment.command(argv, variables=variables), cwd=str(folder / OWN_TASKS))
