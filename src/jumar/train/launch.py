"""The commands that run verl: a Ray node on each host, and the trainer on the first."""

from dataclasses import replace
from typing import Any

from jumar.cluster.command import Command
from jumar.cluster.facts import Network
from jumar.config.inherit import bare
from jumar.config.setup import Setup
from jumar.config.verl.hydra import literal, override
from jumar.config.verl.settings import (
    EPOCHS,
    KEEP,
    LOGGERS,
    SAVE_EVERY,
    STEPS,
    compose_recipe,
    values_of,
    written_overrides,
)
from jumar.envs.environment import Environment
from jumar.rewards.file import FROZEN_NAME
from jumar.store.journal import LOGS
from jumar.store.step import Step, digest
from jumar.train.checkpoints import CHECKPOINTS, checkpoint_path
from jumar.train.interval import save_interval
from jumar.train.metrics import LIVE, has_file_logger

TENSORBOARD = "tensorboard"
_CPU_OBJECT_STORE_BYTES = 256 << 20  # Ray would claim 30% of the memory that the model needs


def verl_overrides(setup: Setup, step: Step, resume_step: int) -> list[str]:
    train, model = setup.recipe.value.train, setup.recipe.value.model
    assert train
    run, data = step.folder(setup.results), step.inputs["data"].folder(setup.results)
    written = written_overrides(setup)
    values = values_of(written)
    asked = values.get(LOGGERS) or []
    loggers = ["console", "tensorboard", *["file"] * has_file_logger(setup.stack.value.verl)]
    loggers += [asked] if isinstance(asked, str) else asked
    defaults = {
        "trainer.project_name": "jumar",
        "trainer.experiment_name": setup.recipe.name,
        SAVE_EVERY: save_interval(setup, step),
    }
    if values.get(STEPS):
        defaults[EPOCHS] = values[STEPS]  # at its default of 30 epochs verl would stop early, without a checkpoint
    wired: dict[str, Any] = {
        "data.train_files": data / "train.parquet",
        "data.val_files": data / "test.parquet",
        "data.trust_remote_code": model.trust_remote_code,
        "actor_rollout_ref.model.path": step.inputs["model"].folder(setup.results),
        "actor_rollout_ref.model.trust_remote_code": model.trust_remote_code,
        "trainer.nnodes": train.nodes,
        "trainer.n_gpus_per_node": train.devices_per_node,
        LOGGERS: list(dict.fromkeys(loggers)),
        "trainer.default_local_dir": run / CHECKPOINTS,
        # verl's `auto` starts at step 0, silently, whenever it does not find its own marker file.
        "trainer.resume_mode": "resume_path" if resume_step else "disable",
        **({"trainer.resume_from_path": checkpoint_path(run, resume_step)} if resume_step else {}),
        **_reward_overrides(setup, step),
        "hydra.run.dir": run / LOGS / "hydra",
    }
    passed_on = {key: value for key, value in written.items() if bare(key) not in {KEEP, LOGGERS}}
    unset = {key: value for key, value in defaults.items() if key not in values}
    return [override(key, value) for key, value in (passed_on | unset | wired).items()]


def _reward_overrides(setup: Setup, step: Step) -> dict[str, Any]:
    if not (reward := step.settings.get("reward")):
        return {}
    section = "reward.custom_reward_function"
    if (composed := compose_recipe(setup)) and section not in composed.values:
        section = "custom_reward_function"  # its place in older releases
    kwargs = {f"+{section}.reward_kwargs": literal(reward["kwargs"])} if reward["kwargs"] else {}
    path = step.folder(setup.results) / FROZEN_NAME
    return {f"{section}.path": path, f"{section}.name": reward["function"], **kwargs}


def train_commands(
    setup: Setup, step: Step, network: Network, resume_step: int, token: str, attempt: str
) -> list[Command]:
    train, stack = setup.recipe.value.train, setup.stack.value
    assert train
    environment, run = Environment(setup, step.inputs["env"]), step.folder(setup.results)
    variables = {
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
        "TENSORBOARD_DIR": str(run / TENSORBOARD),
        "VERL_FILE_LOGGER_PATH": str(run / LIVE),
        "HF_DATASETS_CACHE": str(run / ".work" / "datasets"),
    }
    if setup.site.value.kind == "local":
        variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # or Ray trades loopback for the outside address
    node = [environment.python, "-m", "jumar.runtime.ray_node", f"--head={network.head}:{network.ports[0]}"]
    node += [f"--nodes={train.nodes}", f"--devices={train.devices_per_node}"]
    node.append(f"--resource={'NPU' if stack.accelerator == 'npu' else 'GPU'}")
    if stack.accelerator == "cpu":
        node += ["--on-cpu", f"--object-store-bytes={_CPU_OBJECT_STORE_BYTES}"]
    trainer = [environment.python, "-m", "verl.trainer.main_ppo"]
    trainer += [f"--config-name={train.config_name}"] if train.config_name else []
    trainer += verl_overrides(setup, step, resume_step)
    commands = []
    for rank, (host, address) in enumerate(network.addresses.items()):
        logs = run / LOGS / attempt / host
        # CANN writes straight to the shared disk, so that a host that dies has left its last words.
        cann = {"ASCEND_PROCESS_LOG_PATH": str(logs / "cann")} if stack.accelerator == "npu" else {}
        argv = [*node, f"--address={address}", *(["--", *trainer] if rank == 0 else [])]
        command = environment.command(argv, host, variables | cann | train.variables, address)
        # Most releases of Ray use the head's folder name on every host.
        commands.append(replace(command, scratch=digest(token)[:12], logs={"ray/session_2*/logs": str(logs / "ray")}))
    return commands
