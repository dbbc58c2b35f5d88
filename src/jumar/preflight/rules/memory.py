"""Whether the run fits. An estimate gives a warning; only a lower bound gives an error."""

from collections.abc import Iterator

from jumar.preflight.devices import gib
from jumar.preflight.engine import engine_of
from jumar.preflight.finding import Finding, error, warning
from jumar.preflight.footprint import cache_per_token, engine_weights
from jumar.preflight.layout import layout_of
from jumar.preflight.memory import BUCKET, Phase, cached_tokens, device_of, training_memory
from jumar.preflight.passes import Pass
from jumar.preflight.rules.inference import known_engine
from jumar.preflight.rules.registry import rule
from jumar.preflight.run import ACTOR, MAX_RESPONSE, MODEL, NODES, ROLLOUT, Moot, Run

_SEE_PLAN = "`jumar plan` lists the layouts that fit."


def _parts(parts: dict[str, float]) -> str:
    return ", ".join(f"{name} {gib(size)}" for name, size in sorted(parts.items(), key=lambda part: -part[1])[:5])


def _remedy(run: Run, phase: Phase) -> tuple[list[str], str]:
    """The keys that shrink the largest part that can shrink."""
    layout, engine = layout_of(run), engine_of(run)
    each = Pass(run, ACTOR if phase.name == "update" else ROLLOUT)
    tokens = [each.budget_key if each.dynamic else each.micro_key, layout.context_key, MAX_RESPONSE]
    spread = (
        [*map(layout.key, ("pipeline", "expert" if run.shape.experts else "tensor")), NODES]
        if layout.megatron
        else [NODES]
    )
    on_host = (
        f"{ACTOR}.optim.override_optimizer_config.optimizer_cpu_offload"
        if layout.megatron
        else f"{layout.section}.offload_policy"
    )
    recompute = layout.key("recompute_granularity") if layout.megatron else f"{MODEL}.enable_gradient_checkpointing"
    if phase.name == "rollout":
        keys = [engine.key("share"), f"{layout.section}.param_offload", f"{layout.section}.optimizer_offload"]
        return keys, "Offload the training state, or lower the engine's share."
    remedies = {
        "optimizer": ([on_host, *spread], "Keep the optimizer on the host, or use more devices."),
        "activations": ([*tokens, recompute], "Take fewer tokens at a time, or recompute the activations."),
        "logits": ([*tokens, f"{MODEL}.use_fused_kernels"], "Take fewer tokens at a time."),
        "engine weights": ([engine.key("tensor"), engine.key("data")], "Spread the rollout over more devices."),
        "KV cache": ([f"{ROLLOUT}.free_cache_engine"], "Let the engine sleep during training."),
    }
    return remedies.get(
        max(phase.parts, key=lambda part: phase.parts[part]), (spread, "Spread the model over more devices.")
    )


@rule("train")
def model_memory(run: Run) -> Iterator[Finding]:
    """Holds for every layout, so it is judged even where the layout is broken."""
    device, weights = device_of(run), 2 * run.shape.parameters
    on_host = run.get(f"{ACTOR}.fsdp_config.offload_policy") or run.get(f"{ACTOR}.veomni.enable_fsdp_offload")
    if weights * run.shape.certainty > run.devices * device.memory and not on_host:
        cause = (
            f"The model's {run.shape.parameters / 1e9:,.0f}B parameters take {gib(weights)} of memory in BF16, "
            f"and {run.devices} devices of {gib(device.memory)} have {gib(run.devices * device.memory)} in all."
        )
        yield error([NODES, f"{MODEL}.path"], cause, "`jumar plan` gives the fewest hosts that can work.")


@rule("train")
def device_memory(run: Run) -> Iterator[Finding]:
    device, plan = device_of(run), training_memory(run)
    if any(model_memory(run)):
        return
    phase = max(plan.phases, key=lambda phase: phase.floor)
    certain = phase.floor > device.memory
    if certain or (phase := plan.peak).total > device.memory:
        keys, fix = _remedy(run, phase)
        need = f"at least {gib(phase.floor)}, and about {gib(phase.total)}," if certain else f"up to {gib(phase.total)}"
        cause = f"A device needs {need} of its {gib(device.memory)} of memory ({phase.label}): {_parts(phase.parts)}."
        cause += "" if certain else "\nThis is an estimate, for sequences of full length."
        yield (error if certain else warning)(keys, cause, f"{fix} {_SEE_PLAN}")


@rule("train", "serve")
def engine_memory(run: Run) -> Iterator[Finding]:
    device, engine = device_of(run), known_engine(run)
    weights, share = engine_weights(engine), engine.share * device.memory
    cache, keys = engine.length * cache_per_token(engine), [engine.key(name) for name in ("tensor", "data", "share")]
    options = str(run.get("serve.arguments" if run.stage == "serve" else f"{ROLLOUT}.engine_kwargs", {})).replace(
        "-", "_"
    )
    if any(
        name in options
        for name in ("cpu_offload_gb", "kv_cache_memory_bytes", "num_gpu_blocks_override", "mem_fraction_static")
    ):
        raise Moot
    held = (
        f"The engine may use {engine.share:g} x {gib(device.memory)} = {gib(share)} of a device's memory, "
        f"and its weights take {gib(weights)}"
    )
    sure = engine.certainty
    if weights > share:
        yield (error if weights * sure > share else warning)(keys, f"{held}.", "Spread the engine over more devices.")
    elif engine.name == "vllm" and (tokens := cached_tokens(engine)) < engine.length:
        certain = weights * sure + cache > share and run.shape.exact and not run.shape.windowed
        cause = (
            f"{held}. That leaves a KV cache for about {tokens:,} tokens, "
            f"and vLLM starts only if one sequence of {engine.length:,} fits ({gib(cache)})."
        )
        fix = (
            "Lower the length, or raise the share."
            if engine.stated_length
            else "Set the length: it is the model's full one by default."
        )
        yield (error if certain else warning)([engine.key("length"), *keys], cause, fix)


@rule("train")
def host_memory(run: Run) -> Iterator[Finding]:
    has, parts = device_of(run).host_memory, training_memory(run).host
    if has and (need := sum(parts.values())) > has:
        cause = f"A host needs about {gib(need)} of its {gib(has)} of memory: {_parts(parts)}."
        yield warning([NODES, f"{layout_of(run).section}.optimizer_offload"], cause, "Use more hosts, or offload less.")


@rule("train")
def weight_bucket(run: Run) -> Iterator[Finding]:
    """Later releases send a larger tensor by itself, unless the driver is too old to share device memory."""
    known_engine(run, "vllm")
    if (
        not (0, 7, 1) <= run.verl < (0, 8)
        or run.get(f"{ROLLOUT}.checkpoint_engine.backend") != "naive"
        or run.lora_rank
    ):
        return
    size = (
        2
        if layout_of(run).megatron or not run.legacy_workers or run.get(f"{ACTOR}.fsdp_config.model_dtype") != "fp32"
        else 4
    )
    if (need := -(-run.shape.embedding * size >> 20)) > run.count(BUCKET):
        cause = (
            f"The embedding has {need} MiB, and must fit a bucket of {run.count(BUCKET)} MiB on its way to the rollout."
        )
        yield warning([BUCKET], cause, f"Set it to {need} or more.")
