"""The export step and its command."""

from pathlib import Path

from jumar.cluster.command import Command
from jumar.config.setup import Setup
from jumar.envs.environment import Environment
from jumar.store.step import Step, make_step
from jumar.train.settings import values_of, written_overrides


def plan_export(env: Step, train: Step) -> Step:
    return make_step("export", train.name, {}, {"env": env, "train": train})


def _backend(setup: Setup) -> str:
    assert setup.recipe.value.train
    values = values_of(written_overrides(setup))
    choices = [
        setup.recipe.value.train.config_name,
        values.get("model_engine"),
        values.get("actor_rollout_ref.actor.strategy"),
    ]
    return (
        "megatron" if any(name in str(choice) for choice in choices for name in ("megatron", "mindspeed")) else "fsdp"
    )


def merge_command(setup: Setup, step: Step, checkpoint: Path) -> Command:
    environment = Environment(setup, step.inputs["env"])
    argv = [environment.python, "-m", "verl.model_merger", "merge", f"--backend={_backend(setup)}"]
    argv += [f"--local_dir={checkpoint / 'actor'}", f"--target_dir={step.folder(setup.results) / '.work' / 'model'}"]
    return environment.command(argv + ["--trust-remote-code"] * setup.recipe.value.model.trust_remote_code)
