"""A recipe's steps, and the targets that name them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jumar.config.project import Loaded, Project
from jumar.config.recipe import Recipe
from jumar.config.setup import Setup, load_setup
from jumar.config.site import Site
from jumar.config.verl.settings import override_faults
from jumar.data.plan import plan_data
from jumar.envs.plan import plan_env
from jumar.errors import JumarError, fault, raise_all
from jumar.evaluate.harness import harness_setup, task_settings
from jumar.evaluate.plan import plan_eval, plan_gate, plan_tasks, require_evaluable
from jumar.export.plan import plan_chosen_exports, plan_export
from jumar.models.plan import plan_download, plan_variant
from jumar.quant.step import on_hosts, plan_quantize
from jumar.rewards.file import reward_settings
from jumar.serve.plan import plan_serve, server_settings
from jumar.store.links import RESERVED_NAMES
from jumar.store.step import Step, make_step, with_ancestors
from jumar.train.plan import plan_train

TARGETS = ("env", "model", "data", "train", "export", "quantize", "eval", "serve", "report", "all")
_REPORTED = {"train", "quantize", "eval", "gate", "tasks", "serve"}


@dataclass(frozen=True)
class Plan:
    setup: Setup
    steps: dict[str, Step]
    """By the name of their link in `results/RECIPE/`, each after its inputs."""

    def goals(self, target: str) -> list[Step]:
        """Sources and the FP8 download are means to an end: once that exists, they may be deleted."""
        wanted = TARGETS if target == "all" else [target]
        return [step for label, step in self.steps.items() if label.partition("-")[0] in wanted]


def plan_recipe(project: Project, name: str, site: Loaded[Site]) -> Plan:
    setup = load_setup(project, name, site)
    if name in RESERVED_NAMES:
        raise fault(
            setup.recipe.document.line(), f"`{name}` is the name of a folder in the results.", "Rename the recipe."
        )
    recipe = setup.recipe.value
    env, download, data = _independent_steps(setup)
    model = on_hosts(setup, env, plan_variant(setup, download) or download)
    steps = _label_means(env) | {"env": env} | _label_means(model) | {"model": model} | ({"data": data} if data else {})
    models = {"base": model}
    if recipe.train and data:
        steps["train"] = plan_train(setup, env, model, data)
        chosen = plan_chosen_exports(setup, env, steps["train"])
        steps |= {f"export-{label}": step for label, step in chosen.items()}
        models |= chosen
        steps["export"] = models["trained"] = plan_export(env, steps["train"])
    if recipe.quantize:
        models["w8a8"] = quantize = plan_quantize(setup, env, models.get("trained", model))
        steps |= _second_environment(steps, quantize.inputs.get("env", env), "calibration")
        steps["quantize"] = quantize
    if recipe.evaluate and data:
        steps |= _evaluations(setup, steps, models)
    if recipe.serve:
        steps["serve"] = plan_serve(setup, env, list(models.values())[-1])
    if reported := {label: step for label, step in steps.items() if step.stage in _REPORTED}:
        steps["report"] = make_step("report", name, {"recipe": name, "description": recipe.description}, reported)
    return Plan(setup, steps)


def _evaluations(setup: Setup, earlier: dict[str, Step], models: dict[str, Step]) -> dict[str, Step]:
    evaluate, env = setup.recipe.value.evaluate, earlier["env"]
    assert evaluate
    steps = {f"eval-{label}": plan_eval(setup, env, model, earlier["data"]) for label, model in models.items()}
    if evaluate.max_quantization_loss is not None:
        before = steps.get("eval-trained", steps["eval-base"])
        steps["eval-gate"] = plan_gate(evaluate.max_quantization_loss, before, steps["eval-w8a8"])
    if evaluate.tasks:
        harness, tasks = plan_env(harness_setup(setup)), task_settings(setup)
        steps |= _second_environment(earlier, harness, "harness")
        for label in (label for label in ("base", "trained", "w8a8") if label in models):
            steps[f"eval-tasks-{label}"] = plan_tasks(setup, env, models[label], harness, tasks)
    return steps


def _second_environment(earlier: dict[str, Step], env: Step, purpose: str) -> dict[str, Step]:
    known = {step.key for step in earlier.values()}
    labelled = _label_means(env) | {"env": env}
    return {f"{label}-{purpose}": step for label, step in labelled.items() if step.key not in known}


def _label_means(goal: Step) -> dict[str, Step]:
    labelled: dict[str, Step] = {}
    for step in with_ancestors([goal])[:-1]:
        if goal.stage != "env" and step.stage not in ("model", "derive"):
            continue  # the environment of a conversion on the hosts
        label = {"model": "download", "derive": "bf16"}.get(step.stage, f"{step.stage}-{step.name}")
        labelled[f"{label}-{step.fingerprint[:6]}" if label in labelled else label] = step
    return labelled


def independent_parts(recipe: Recipe) -> list[Callable[[Setup], object]]:
    """Each can be tried whatever is wrong with the others, so that one round shows all of a recipe's mistakes."""
    needed_by: dict[Callable[[Setup], object], object] = {
        reward_settings: recipe.train or recipe.evaluate,
        require_evaluable: recipe.evaluate,
        server_settings: recipe.evaluate or recipe.serve,
        plan_env: True,
        plan_data: recipe.data,
    }
    return [part for part, needed in needed_by.items() if needed]


def _independent_steps(setup: Setup) -> tuple[Step, Step, Step | None]:
    found: dict[object, Any] = {}
    faults = list(override_faults(setup)) if setup.recipe.value.train else []
    for part in independent_parts(setup.recipe.value):
        try:
            found[part] = part(setup)
        except JumarError as error:
            faults.append(error)
    raise_all(faults)  # before a local model is hashed, which can take minutes
    return found[plan_env], plan_download(setup), found.get(plan_data)
