"""What one device holds of a model: its state in training, its activations, and an inference engine's share."""

from dataclasses import dataclass
from itertools import accumulate

from jumar.preflight.engine import Engine
from jumar.preflight.layout import Layout, Uneven, layout_of, stage_layers
from jumar.preflight.passes import Pass
from jumar.preflight.run import ACTOR, MODEL, ROLLOUT, Moot, Run, once

_BYTES = {"fp32": 4, "float32": 4, "float": 4, "fp8": 1, "fp8_e4m3": 1, "fp8_e5m2": 1, "int8": 1}
_ROUTING_IMBALANCE = 1.5  # the fullest expert rank's tokens over the mean
_BACKWARD = 1.5  # a layer's saved tensors, and the gradients that flow through it


@dataclass(frozen=True)
class Stage:
    """Neighbouring pipeline stages with the same layers. The first of them holds the most activations."""

    first: int
    last: int
    dense: int
    sparse: int
    embeds: bool
    predicts: bool


@dataclass(frozen=True)
class State:
    """Bytes of the model in training, on one device."""

    parameters: float
    weights: float
    gradients: float
    optimizer: float
    host_optimizer: float = 0
    """State that never comes to the device."""
    gathered: float = 0
    """Whole layers that a sharded model assembles while it computes."""
    unreduced: float = 0
    """Their whole gradients, and the float32 copy that is reduced."""


def bytes_of(dtype: object) -> int:
    return _BYTES.get(str(dtype).removeprefix("torch."), 2)


@once
def stages_of(run: Run) -> list[Stage]:
    try:
        counts = stage_layers(run)
    except Uneven:
        raise Moot from None
    stages: list[Stage] = []
    for index, (count, end) in enumerate(zip(counts, accumulate(counts), strict=True)):
        sparse = sum(run.shape.sparse[end - count : end])
        kind = (count - sparse, sparse, index == 0, index == len(counts) - 1)
        if stages and (stages[-1].dense, stages[-1].sparse, stages[-1].embeds, stages[-1].predicts) == kind:
            stages[-1] = Stage(stages[-1].first, index, *kind)
        else:
            stages.append(Stage(index, index, *kind))
    return stages


def optimizer_option(run: Run, name: str, default: object = None) -> object:
    return run.get(f"{ACTOR}.optim.override_optimizer_config.{name}", run.get(f"{ACTOR}.optim.{name}", default))


def state_of(run: Run, stage: Stage) -> State:
    layout = layout_of(run)
    return _megatron_state(run, layout, stage) if layout.megatron else _fsdp_state(run, layout)


def _megatron_state(run: Run, layout: Layout, stage: Stage) -> State:
    shape = run.shape
    tables = max(stage.embeds, stage.predicts) if shape.tied else stage.embeds + stage.predicts
    split = stage.dense * shape.split(False) + stage.sparse * shape.split(True) + tables * shape.embedding
    common = split / layout.tensor + (stage.dense + stage.sparse) * shape.unsplit + stage.sparse * shape.router
    routed = stage.sparse * shape.routed / (layout.expert * layout.expert_tensor)
    copies = max(1, layout.devices // (layout.expert * layout.expert_tensor * layout.pipeline))
    held, shard = common + routed, common / (layout.data * layout.context) + routed / copies
    if run.lora_rank:
        return State(held, 2 * held, 0, 0)
    gradient, moments = 4, 8
    if optimizer_option(run, "use_precision_aware_optimizer"):
        gradient = bytes_of(optimizer_option(run, "main_grads_dtype", "fp32"))
        moments = sum(bytes_of(optimizer_option(run, name, "fp32")) for name in ("exp_avg_dtype", "exp_avg_sq_dtype"))
    if run.get(f"{layout.section}.override_ddp_config.grad_reduce_in_fp32") is False:
        gradient = 2
    on_host = float(bool(layout.option(run, "swap_optimizer")))
    if optimizer_option(run, "optimizer_cpu_offload"):
        on_host = min(1, run.number(f"{ACTOR}.optim.override_optimizer_config.optimizer_offload_fraction", 0))
    if run.get(f"{layout.section}.use_megatron_fsdp"):
        held = shard
    elif run.get(f"{layout.section}.use_distributed_optimizer") is False:
        shard = held
    # Adam keeps a float32 copy of each weight beside its moments, and on the host a copy of the gradient too.
    return State(
        held, 2 * held, gradient * held, (4 + moments) * shard * (1 - on_host), (8 + moments) * shard * on_host
    )


def _fsdp_state(run: Run, layout: Layout) -> State:
    shape, section = run.shape, layout.section
    size = run.number(f"{section}.fsdp_size", -1)
    held = shape.parameters / (size if 0 < size < layout.devices else layout.devices)
    weights = held * bytes_of(run.get(f"{section}.model_dtype", "fp32"))
    trained = 0 if run.lora_rank else weights
    layer = shape.layer(any(shape.sparse))
    whole = shape.parameters - sum(map(shape.layer, shape.sparse)) + 2 * layer  # the tables, a layer and the next
    gathered = _compute_bytes(run, layout) * (
        whole if run.get(f"{section}.reshard_after_forward", True) else shape.parameters
    )
    unreduced = (whole - layer) * (_compute_bytes(run, layout) + 4) * bool(trained)
    if run.get(f"{section}.offload_policy") and run.get(f"{ACTOR}.strategy") != "fsdp":
        return State(held, 0, 0, 0, weights + 3 * trained, gathered, unreduced)
    return State(held, weights, trained, 2 * trained, 0, gathered, unreduced)


def _compute_bytes(run: Run, layout: Layout) -> int:
    return bytes_of(run.get(f"{layout.section}.mixed_precision.param_dtype", "bf16"))


def activations(each: Pass, stage: Stage) -> dict[str, float]:
    """At the worst: every sequence of a micro-batch has its full length."""
    run, layout, shape = each.run, each.layout, each.run.shape
    share = max(1, each.sequences // layout.data)
    if each.dynamic:
        tokens = min(run.count(each.budget_key), share * each.longest / layout.context)
    else:
        tokens = min(share, run.optional(each.micro_key) or 1) * each.longest / layout.context
    dense, sparse = (_layer_bytes(run, layout, kind) * tokens for kind in (False, True))
    working, layers = max(dense * bool(stage.dense), sparse * bool(stage.sparse)), stage.dense + stage.sparse
    logits = stage.predicts * tokens * shape.vocabulary / layout.tensor * _logit_bytes(each)
    if not each.is_update:
        return {"activations": working / 2, "logits": logits}
    if layout.megatron:
        full = layout.option(run, "recompute_granularity") == "full"
        block = (
            layout.option(run, "recompute_num_layers") if layout.option(run, "recompute_method") == "block" else None
        )
        recomputed = full * min(layers, block if type(block) is int else layers)
    else:
        recomputed = layers * bool(run.get(f"{MODEL}.enable_gradient_checkpointing"))
    whole = (stage.dense * dense + stage.sparse * sparse) * (1 - recomputed / max(layers, 1))
    saved = whole + recomputed * tokens * shape.hidden * _compute_bytes(run, layout) / layout.tensor
    if not layout.megatron and run.get(f"{MODEL}.enable_activation_offload"):
        saved /= max(layers, 1)
    virtual = layout.virtual or 1
    # A stage keeps one micro-batch for each stage that follows it, until the first gradients come back.
    waiting = min(layout.pipeline - stage.first, share) * (1 + (virtual > 1) / virtual)
    backward = working * (_BACKWARD - (not recomputed))
    # The logits are gone before the first layer is recomputed, so only the larger of the two counts.
    return {"activations": saved * waiting + backward * (backward > logits), "logits": logits * (logits >= backward)}


def _layer_bytes(run: Run, layout: Layout, sparse: bool) -> float:
    """What the backward pass needs of one layer, for one token."""
    shape = run.shape
    # Megatron's norms and SwiGLU are fused. transformers' keep a float32 copy, and one more intermediate.
    hidden, width = (4, 3) if layout.megatron else (8, 4)
    numbers = (
        hidden * shape.hidden + 1.5 * shape.attention_width + width * (shape.shared_width if sparse else shape.width)
    )
    if sparse:
        imbalance = _ROUTING_IMBALANCE if layout.expert > 1 else 1
        numbers += imbalance * shape.active * (2 * shape.hidden * layout.expert_tensor + width * shape.expert_width)
    return numbers * _compute_bytes(run, layout) / layout.tensor


def _logit_bytes(each: Pass) -> float:
    """For each logit: itself, its copies on the way to a log-probability, and what entropy adds."""
    run, layout = each.run, each.layout
    if run.get(f"{MODEL}.use_fused_kernels"):
        return 0
    entropy = each.role == ROLLOUT or (
        each.is_update and (run.get(f"{ACTOR}.entropy_coeff") or run.get(f"{ACTOR}.calculate_entropy"))
    )
    chunked = any(run.get(f"{section}.entropy_from_logits_with_chunking") for section in (ACTOR, layout.section))
    plain = 6 if layout.megatron else _compute_bytes(run, layout) * (4 if each.is_update else 2)
    return plain + 8 * bool(entropy and (each.is_update or not chunked))


def engine_weights(engine: Engine) -> float:
    """Experts are spread over all of an engine's devices, the rest over a tensor group."""
    shape = engine.run.shape
    size = bytes_of(engine.get("dtype", "bfloat16"))
    sparse, tables = sum(shape.sparse), shape.embedding * (1 if shape.tied else 2)
    split = (shape.dense_layers * shape.split(False) + sparse * shape.split(True)) / engine.tensor
    linear = split + sparse * shape.routed / (engine.tensor * engine.data) + shape.layers * shape.unsplit
    rest = tables / engine.tensor + sparse * shape.router
    return (linear * (1 if engine.quantization else size) + rest * size) / engine.pipeline


def cache_per_token(engine: Engine) -> float:
    """A latent is cached whole on every device; KV heads are divided until each device has one."""
    run, shape = engine.run, engine.run.shape
    numbers = shape.latent or 2 * shape.head * max(1, shape.kv_heads // engine.tensor)
    keys = [
        f"{ROLLOUT}.engine_kwargs.vllm.decode_context_parallel_size",
        "serve.arguments.decode-context-parallel-size",
    ]
    spread = max(run.count(key, 1) for key in keys)
    return shape.layers * numbers * bytes_of(engine.get("cache", "auto")) / engine.pipeline / spread


def engine_workspace(engine: Engine) -> float:
    """The activations of the largest step, which vLLM measures at the start and takes out of its share."""
    run, shape = engine.run, engine.run.shape
    tokens = 8192 if isinstance(engine.get("tokens"), str) else run.count(engine.key("tokens"), 8192)
    width = max(shape.width, shape.shared_width) / engine.tensor
    routed = shape.active * (shape.hidden + shape.expert_width) / engine.tensor * _ROUTING_IMBALANCE
    logits = min(tokens, run.count(engine.key("sequences"), 256)) * shape.vocabulary * 4 * 3
    return 2 * tokens * (4 * shape.hidden + 3 * max(width, routed)) + logits
