"""The export step and its command."""

import math

from jumar.cluster.command import Command
from jumar.cluster.facts import LOOPBACK, Network
from jumar.config.setup import Setup
from jumar.config.verl.settings import SAVE_EVERY, STEPS, values_of, written_overrides
from jumar.envs.environment import Environment
from jumar.store.manifest import read_manifest
from jumar.store.step import Step, make_step
from jumar.train.checkpoints import checkpoint_path, chosen_steps

# Below the step's folder: the checkpoint as the merger is shown it, and what the merger writes.
VIEW, MERGED = ".work/checkpoint", ".work/merged"


def plan_export(env: Step, train: Step, step: int | None = None) -> Step:
    """Of the last checkpoint, unless a step is named."""
    inputs = {"env": env, "train": train, "model": train.inputs["model"]}
    return make_step("export", train.name, {"step": step}, inputs)


def plan_chosen_exports(setup: Setup, env: Step, train: Step) -> dict[str, Step]:
    """The last step is `trained` already. What is on the disk may have been saved at another interval."""
    if not (chosen := chosen_steps(setup)):
        return {}
    values, run = values_of(written_overrides(setup)), train.folder(setup.results)
    last, every = values.get(STEPS), values.get(SAVE_EVERY)
    exports = {step: plan_export(env, train, step) for step in chosen if step != last}
    for step, export in exports.items():
        is_there = checkpoint_path(run, step).is_dir() or read_manifest(export.folder(setup.results))
        if (not every or step % every) and not is_there:
            how = f"every {every} steps" if every else "at an interval that follows its speed"
            cause = f"Training saves {how}, and so not at step {step}."
            fix = f"Set `{SAVE_EVERY}: {math.gcd(*exports)}` under `train.overrides`, or choose other steps."
            raise setup.recipe.fault("evaluate", "checkpoints", cause=cause, fix=fix)
    return {f"step-{step}": export for step, export in exports.items()}


def backend_of(setup: Setup) -> str:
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


def merge_command(setup: Setup, step: Step, network: Network) -> Command:
    environment, folder, backend = Environment(setup, step.inputs["env"]), step.folder(setup.results), backend_of(setup)
    argv = [environment.python, "-m", "verl.model_merger", "merge", f"--backend={backend}"]
    argv += [f"--local_dir={folder / VIEW}", f"--target_dir={folder / MERGED}"]
    argv += ["--trust-remote-code"] * setup.recipe.value.model.trust_remote_code
    if backend == "fsdp":
        return environment.command(argv)
    # One rank reads every pipeline stage and expert, into the host's memory. Left alone, it takes a fixed port.
    alone = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": LOOPBACK}
    variables = alone | {"MASTER_PORT": network.ports[0]}
    return environment.command([*argv, "--use_cpu_initialization"], variables=variables, address=network.head)
