"""The steps that evaluate: on held-out rows, on the harness's tasks, and against the limit for W8A8."""

from typing import Any

from jumar.config.sections.evaluate import Evaluate
from jumar.config.setup import Setup
from jumar.config.verl.settings import STEPS, values_of, written_overrides
from jumar.evaluate.harness import harness_setup, own_task_files
from jumar.rewards.file import reward_settings
from jumar.serve.plan import server_settings, serving
from jumar.store.step import Step, make_step
from jumar.train.checkpoints import require_reached

_TEMPLATE_KEYS = "data.apply_chat_template_kwargs."
_SHAPING = {"rows", "samples", "temperature", "top_p", "request"}
VLLM_SLOTS, _CPU_REQUESTS = 256, 32


def with_queue(slots: int) -> int:
    """A slot that comes free must find the next request waiting."""
    return slots + -(-slots // 4)


def concurrency_of(setup: Setup, step: Step) -> int:
    assert setup.recipe.value.evaluate
    if chosen := setup.recipe.value.evaluate.concurrency:
        return chosen
    if step.settings["server"] == "transformers":
        return _CPU_REQUESTS
    slots, serve = str(step.settings.get("arguments", {}).get("max-num-seqs")), serving(setup)
    return with_queue((int(slots) if slots.isdecimal() else VLLM_SLOTS) * serve.nodes * serve.replicas_per_node)


def sampling_settings(evaluate: Evaluate) -> dict[str, Any]:
    return evaluate.model_dump(include=_SHAPING, exclude_defaults=True) | {"max_tokens": evaluate.max_tokens}


def template_settings(setup: Setup) -> dict[str, Any]:
    """The model is asked as it was trained: with thinking off, say."""
    train = setup.recipe.value.train
    overrides = {key.lstrip("+"): value for key, value in (train.overrides if train else {}).items()}
    chosen = (key for key in overrides if key.startswith(_TEMPLATE_KEYS))
    return {"chat_template_kwargs": {key.removeprefix(_TEMPLATE_KEYS): overrides[key] for key in chosen}}


def require_evaluable(setup: Setup) -> None:
    recipe = setup.recipe.value
    assert recipe.evaluate
    if recipe.evaluate.checkpoints and not recipe.train:
        raise setup.recipe.fault("evaluate", "checkpoints", cause="This recipe has no `train`.", fix="Write `[]`.")
    if recipe.evaluate.max_quantization_loss is not None and not recipe.quantize:
        cause, fix = "This recipe has no `quantize`.", "Add that, or write `null` here."
        raise setup.recipe.fault("evaluate", "max_quantization_loss", cause=cause, fix=fix)
    if recipe.train and isinstance(last := values_of(written_overrides(setup)).get(STEPS), int):
        require_reached(setup, last)
    if recipe.evaluate.tasks:
        own_task_files(harness_setup(setup))


def plan_eval(setup: Setup, env: Step, model: Step, data: Step) -> Step:
    assert setup.recipe.value.evaluate
    settings = sampling_settings(setup.recipe.value.evaluate) | server_settings(setup)
    settings |= {"reward": reward_settings(setup)} | template_settings(setup)
    return make_step("eval", model.name, settings, {"env": env, "model": model, "data": data})


def plan_gate(limit: float, before: Step, after: Step) -> Step:
    return make_step("gate", after.name, {"limit": limit}, {"before": before, "after": after})


def plan_tasks(setup: Setup, env: Step, model: Step, harness: Step, tasks: dict[str, Any]) -> Step:
    assert setup.recipe.value.evaluate
    settings = tasks | server_settings(setup) | template_settings(setup)
    settings["request"] = setup.recipe.value.evaluate.request
    return make_step("tasks", model.name, settings, {"env": env, "model": model, "harness": harness})
