"""Settings that verl demands or refuses, whatever the sizes."""

import re
from collections.abc import Iterator

from jumar.errors import suggest
from jumar.preflight.finding import Finding, error, warning
from jumar.preflight.layout import megatron_layout
from jumar.preflight.rules.registry import rule
from jumar.preflight.run import ACTOR, MODEL, REF, ROLLOUT, SAMPLES, Run

_KL_KINDS = [kind + plus for kind in ("kl", "k1", "abs", "mse", "k2", "low_var_kl", "k3") for plus in ("", "+")]
_PLACEHOLDER = "~/models/deepseek-llm-7b-chat"
_OLD_REWARD_KEYS = {
    "custom_reward_function.path": "reward.custom_reward_function.path",
    "reward_model.enable": "reward.reward_model.enable",
    "reward_model.reward_manager": "reward.reward_manager.name",
    "reward_model.reward_kwargs": "reward.reward_kwargs",
    "sandbox_fusion.url": "reward.sandbox_fusion.url",
}
_MAX_LORA_RANK = 512
_GROUP_ESTIMATORS = {"grpo", "grpo_vectorized", "grpo_passk", "rloo", "rloo_vectorized"}


def _choice(run: Run, key: str, valid: list[str], extensible: bool = False) -> Iterator[Finding]:
    """A module of the user's own can register further names."""
    own_code = extensible and (run.get(f"{MODEL}.external_lib") or run.variables.get("VERL_USE_EXTERNAL_MODULES"))
    for name in value if isinstance(value := run.get(key, []), list) else [value]:
        if name not in valid:
            level = warning if own_code and not str(own_code).startswith("jumar.") else error
            yield level([key], f"`{str(name)[:80]}` is not a choice here.", suggest(str(name), valid))


@rule("train")
def known_choice(run: Run) -> Iterator[Finding]:
    for key, names in run.release.names.items() if run.release else []:
        # `tracking` is an old name for wandb.
        valid = names.split(",") + ["tracking"] * (key == "trainer.logger")
        yield from _choice(run, key, valid, extensible=key.endswith(("adv_estimator", "loss_mode")))
    if run.get(f"{ACTOR}.use_kl_loss"):
        yield from _choice(run, f"{ACTOR}.kl_loss_type", _KL_KINDS)
    yield from _choice(run, f"{ACTOR}.megatron.dtype", ["bfloat16", "float16"])
    yield from _choice(run, "trainer.resume_mode", ["auto", "disable", "resume_path"])
    for section in (ACTOR, f"{ACTOR}.megatron"):
        yield from _choice(run, f"{section}.router_replay.mode", ["disabled", "R2", "R3"])
    if f"{ACTOR}.fsdp_config._target_" in run.values:
        for name in ("lr_scheduler_type", "warmup_style"):
            yield from _choice(run, f"{ACTOR}.optim.{name}", ["constant", "cosine"])


@rule("train")
def engine_config(run: Run) -> Iterator[Finding]:
    strategy = str(run.get(key := f"{ACTOR}.strategy"))
    section = "fsdp_config" if strategy.startswith("fsdp") else strategy.partition("_")[0]
    if section not in ("fsdp_config", "megatron", "mindspeed", "veomni", "torchtitan"):
        yield warning(
            [key],
            f"verl has no strategy `{strategy[:80]}` of its own.",
            suggest(strategy, ["fsdp", "fsdp2", "megatron"]),
        )
    elif f"{ACTOR}.{section}._target_" not in run.values and f"{ACTOR}.mindspeed" not in run.values:
        engine = "dp" if section == "fsdp_config" else section
        fix = (
            f"Add `model_engine={engine}`."
            if run.verl >= (0, 8) or engine != "megatron"
            else "Start from `ppo_megatron_trainer`."
        )
        yield error([key, "model_engine"], f"The strategy is `{strategy}`, and the config is another engine's.", fix)


@rule("train")
def rollout_engine(run: Run) -> Iterator[Finding]:
    key = f"{ROLLOUT}.name"
    if not (name := run.get(key)):
        yield error([key], "verl has no default rollout engine.", "Set it to `vllm` or `sglang`.")
    elif name not in ("vllm", "sglang", "trtllm") and not run.variables.get("VERL_USE_EXTERNAL_MODULES"):
        level = warning if run.get(f"{MODEL}.external_lib") or name == "hf" else error
        yield level([key], f"verl has no rollout engine `{str(name)[:80]}`.", suggest(str(name), ["vllm", "sglang"]))
    if run.verl >= (0, 7) and run.get(mode := f"{ROLLOUT}.mode") == "sync":
        yield error([mode], "verl 0.7 removed the synchronous rollout.", "Remove the setting.")


@rule("train")
def stack_lacks(run: Run) -> Iterator[Finding]:
    """Only a warning: a site's own environment may have more than the stack."""
    fix = "Choose a stack that has it; docs/stacks.md lists them."
    if (name := run.get(key := f"{ROLLOUT}.name")) in ("vllm", "sglang") and not (
        run.release_of(name) or name in run.stack.sources
    ):
        yield warning([key], f"The stack does not install {name}.", fix)
    megatron_layout(run)
    if not run.stack.megatron and "megatron" not in run.stack.sources:
        yield warning([f"{ACTOR}.strategy"], "The stack has no Megatron; the rules of Megatron 0.16 were used.", fix)
    elif run.get(key := f"{ACTOR}.megatron.vanilla_mbridge") is False and "megatron-bridge" not in run.stack.sources:
        yield warning([key], "The stack has the mbridge package, and not Megatron-Bridge.", "Set it to `True`.")


@rule("train")
def weight_source(run: Run) -> Iterator[Finding]:
    own = megatron_layout(run).section
    for section in [own, *[own.replace(ACTOR, REF)] * run.has_reference_model]:
        keys = [f"{section}.dist_checkpointing_path", f"{section}.use_dist_checkpointing"]
        if run.get(keys[1]) and not run.get(keys[0]) and run.get(f"{ACTOR}.load_weight", True):
            yield error(keys, "The weights are to come from a Megatron checkpoint, and no path is given.", "Give it.")
    if run.get(key := f"{own}.use_mbridge") is False and not run.legacy_workers and run.verl >= (0, 7):
        yield error([key], "This verl builds a Megatron model only through a bridge.", "Remove the setting.")


@rule("train")
def ignored_setting(run: Run) -> Iterator[Finding]:
    """These keys are still in verl's files, so nothing refuses them."""
    moved = _OLD_REWARD_KEYS if run.verl >= (0, 9) else {}
    if run.legacy_workers and run.count(inner := f"{ACTOR}.fsdp_config.ulysses_sequence_parallel_size", 1) > 1:
        moved = {inner: f"{ACTOR}.ulysses_sequence_parallel_size"}
    for old, new in moved.items():
        if run.get(old) and run.get(old) != run.get(new):
            yield warning([old, new], "This verl takes the setting, and never reads it.", f"Set `{new}`.")


@rule("train")
def validation_temperature(run: Run) -> Iterator[Finding]:
    keys = [f"{ROLLOUT}.temperature", f"{ROLLOUT}.val_kwargs.do_sample"]
    if run.get(keys[1]) and run.number(keys[0], 1) <= 0:
        yield error(keys, "Validation samples, which needs a temperature above 0.")


@rule("train")
def lora_rank(run: Run) -> Iterator[Finding]:
    if run.lora_rank > _MAX_LORA_RANK and run.get(f"{ROLLOUT}.name") == "vllm" and not run.get(f"{MODEL}.lora.merge"):
        keys = [key for key in (f"{MODEL}.lora_rank", f"{MODEL}.lora.rank") if run.get(key)]
        yield error(keys, f"vLLM takes adapters up to rank {_MAX_LORA_RANK}, not {run.lora_rank}.")


@rule("train")
def overlong_buffer(run: Run) -> Iterator[Finding]:
    for section in ["reward.reward_kwargs", *["reward_model.reward_kwargs"] * (run.verl < (0, 9))]:
        buffer, limit = f"{section}.overlong_buffer_cfg.len", f"{section}.max_resp_len"
        manager = run.get("reward.reward_manager.name"), run.get("reward_model.reward_manager")
        if "dapo" in manager and run.get(f"{section}.overlong_buffer_cfg.enable"):
            if run.get(limit) is None:
                yield error([limit], "DAPO's overlong penalty needs the longest response.", f"Add `+{limit}`.")
            elif run.count(buffer) > run.count(limit):
                yield error(
                    [buffer, limit],
                    f"The buffer of {run.get(buffer)} tokens exceeds the longest response, {run.get(limit)}.",
                )


@rule("train")
def group_size(run: Run) -> Iterator[Finding]:
    estimator = str(run.get("algorithm.adv_estimator"))
    if estimator in _GROUP_ESTIMATORS and run.count(SAMPLES) < 2 and not run.get("distillation.enabled"):
        cause = f"`{estimator}` compares the answers to one prompt, and with one answer there is nothing to compare."
        yield warning([SAMPLES], cause, "Sample 2 or more.")


@rule("train")
def critic(run: Run) -> Iterator[Finding]:
    if not run.has_critic:
        return
    if run.get(key := "critic.model.path") == _PLACEHOLDER:
        cause = "The run has a critic, and its model is still verl's placeholder."
        yield warning([key, "algorithm.adv_estimator"], cause, "Set it, or `algorithm.adv_estimator=grpo`.")
    keys = ["critic.ppo_micro_batch_size_per_gpu", "critic.ppo_micro_batch_size"]
    if not run.get("critic.use_dynamic_bsz") and all(run.get(key) is None for key in keys):
        cause = "The run has a critic, since verl's default estimator is GAE, and the critic has no micro-batch size."
        yield error(
            [keys[0], "algorithm.adv_estimator"], cause, "Set it, or `algorithm.adv_estimator=grpo` for no critic."
        )


@rule("train")
def resume_path(run: Run) -> Iterator[Finding]:
    key = "trainer.resume_from_path"
    if run.get("trainer.resume_mode") == "resume_path" and not re.search(r"global_step_\d", str(run.get(key))):
        yield error([key], "verl reads the step from the path, which must end in `global_step_N`.")


@rule("train")
def no_checkpoints(run: Run) -> Iterator[Finding]:
    if run.number(key := "trainer.save_freq", -1) <= 0:
        yield warning(
            [key], "No checkpoint is saved, so a failure loses the whole run.", "Set it to a number of steps."
        )
