"""The export step and its command."""

from jumar.cluster.command import Command
from jumar.cluster.facts import LOOPBACK, Network
from jumar.config.setup import Setup
from jumar.envs.environment import Environment
from jumar.store.step import Step, make_step
from jumar.train.settings import values_of, written_overrides

# Below the step's folder: the checkpoint as the merger is shown it, and what the merger writes.
VIEW, MERGED = ".work/checkpoint", ".work/merged"


def plan_export(env: Step, train: Step) -> Step:
    return make_step("export", train.name, {}, {"env": env, "train": train, "model": train.inputs["model"]})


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
