"""Whether Megatron's and FSDP's parallel sizes divide the devices and the model."""

from collections.abc import Iterator

from jumar.preflight.finding import Finding, error, warning
from jumar.preflight.layout import SIZES, Uneven, even_ends, layout_of, megatron_layout, stage_layers
from jumar.preflight.rules.registry import rule
from jumar.preflight.run import ACTOR, MODEL, NODES, PER_NODE, REF, Run


def _roles(run: Run) -> list[str]:
    return [ACTOR, REF] if run.has_reference_model and not layout_of(run).megatron else [ACTOR]


def shares_kv_heads(kv_heads: int, ranks: int) -> bool:
    """Ranks divide the KV heads among them, or each head is copied to equally many ranks."""
    return kv_heads % ranks == 0 or ranks % kv_heads == 0


@rule("train", arithmetic=True)
def device_grid(run: Run) -> Iterator[Finding]:
    for layout in (layout_of(run, role) for role in _roles(run)):
        if layout.devices % layout.model_parallel:
            names = [name for name in ("tensor", "pipeline", "context") if getattr(layout, name) > 1]
            product = (
                f"tensor {layout.tensor} x pipeline {layout.pipeline} x context {layout.context} = " * layout.megatron
            )
            cause = f"{layout.devices} devices do not divide into groups of {product}{layout.model_parallel}."
            yield error([*map(layout.key, names), NODES, PER_NODE], cause)
        size = run.number(key := f"{layout.section}.fsdp_size", -1)
        is_read = layout.section.startswith(ACTOR) or not run.legacy_workers
        if is_read and 0 < size < layout.devices and layout.devices % size:
            yield error([key, NODES], f"{layout.devices} devices do not divide into shard groups of {size:.0f}.")


@rule("train", arithmetic=True)
def expert_grid(run: Run) -> Iterator[Finding]:
    layout = megatron_layout(run)
    size, follows = layout.expert * layout.expert_tensor * layout.pipeline, run.get(layout.key("expert_tensor")) is None
    if layout.devices % size and not (follows and layout.expert == 1):  # that is the fault of the first grid again
        product = f"expert {layout.expert} x expert-tensor {layout.expert_tensor} x pipeline {layout.pipeline} = {size}"
        unset = " The expert-tensor size is unset, and so equals the tensor size." * (follows and layout.tensor > 1)
        keys = [*map(layout.key, ("expert", "expert_tensor", "pipeline", *["tensor"] * follows)), NODES]
        yield error(keys, f"{layout.devices} devices do not divide into groups of {product}.{unset}")


@rule("train", arithmetic=True)
def attention_heads(run: Run) -> Iterator[Finding]:
    for layout in (layout_of(run, role) for role in _roles(run)):
        ranks, keys = (
            (layout.tensor, [layout.key("tensor")]) if layout.megatron else (layout.context, [layout.context_key])
        )
        if ranks == 1 or layout.option(run, "unaligned_linear"):
            continue
        heads, kv_heads = run.shape.heads, run.shape.kv_heads
        if heads % ranks:
            yield error(keys, f"{heads} attention heads do not divide over {ranks} devices.")
        elif not shares_kv_heads(kv_heads, ranks):
            yield error(keys, f"{kv_heads} KV heads neither divide over {ranks} devices nor divide that number.")
        elif layout.megatron and kv_heads % ranks and run.megatron < (0, 16):
            yield error(
                keys, f"{kv_heads} KV heads do not divide over {ranks} devices; Megatron copies them only from 0.16 on."
            )


@rule("train", arithmetic=True)
def context_heads(run: Run) -> Iterator[Finding]:
    """MindSpeed's Ulysses attention gives each context rank whole heads."""
    layout = megatron_layout(run)
    ranks = layout.tensor * layout.context
    if (
        layout.context > 1
        and layout.option(run, "context_parallel_algo") == "ulysses_cp_algo"
        and run.shape.heads % ranks
    ):
        cause = (
            f"{run.shape.heads} attention heads do not divide over tensor {layout.tensor} x context "
            f"{layout.context} devices."
        )
        yield error([layout.key("context"), layout.key("tensor"), layout.key("context_parallel_algo")], cause)


@rule("train", arithmetic=True)
def experts(run: Run) -> Iterator[Finding]:
    layout = megatron_layout(run)
    if layout.expert > 1 and not run.shape.experts:
        yield error(
            [layout.key("expert")], f"Expert parallelism of {layout.expert} is set for a model without experts."
        )
    elif layout.expert > 1 and run.shape.experts % layout.expert:
        yield error([layout.key("expert")], f"{run.shape.experts} experts do not divide over {layout.expert} devices.")


@rule("train", arithmetic=True)
def feed_forward_width(run: Run) -> Iterator[Finding]:
    layout = megatron_layout(run)
    if layout.tensor * layout.expert_tensor == 1 or layout.option(run, "unaligned_linear") or not run.shape.exact:
        return
    shape = run.shape
    widths = [
        (shape.width * bool(shape.dense_layers), "tensor"),
        (shape.shared_width, "tensor"),
        (shape.expert_width, "expert_tensor"),
    ]
    for width, name in widths:
        if width % (ranks := getattr(layout, name)):
            yield error([layout.key(name)], f"A feed-forward width of {width} does not divide over {ranks} devices.")


@rule("train")
def sequence_parallel(run: Run) -> Iterator[Finding]:
    layout = layout_of(run)
    if not layout.megatron:
        if layout.context > 1 and not run.get(key := f"{MODEL}.use_remove_padding"):
            yield error(
                [key, layout.context_key], "Ulysses sequence parallelism needs packed sequences.", "Set it to `True`."
            )
    elif layout.tensor > 1 and run.get(key := f"{layout.section}.sequence_parallel") is False and run.shape.experts:
        # mbridge turns it on by itself, whatever this says.
        vanilla = run.get(f"{layout.section}.vanilla_mbridge", True) or layout.option(run, "sequence_parallel")
        cause = "Megatron trains experts with tensor parallelism only if sequence parallelism is on."
        yield (warning if vanilla else error)([key, layout.key("tensor")], cause, "Remove the setting.")


@rule("train", arithmetic=True)
def pipeline_stages(run: Run) -> Iterator[Finding]:
    layout = megatron_layout(run)
    if layout.virtual and layout.pipeline == 1:
        yield error(
            [layout.key("virtual"), layout.key("pipeline")],
            "Virtual stages need a pipeline of 2 or more stages.",
            "Set it to `null`.",
        )
        return
    try:
        stage_layers(run)
    except Uneven as uneven:
        fix = ""
        if (
            not layout.virtual
            and "explicit" not in uneven.sizes
            and (ends := even_ends(run.shape.layers, layout.pipeline))
        ):
            others = (run.shape.layers - sum(ends.values())) // (layout.pipeline - len(ends))
            settings = " and ".join(f"`+{layout.key(end)}={count}`" for end, count in ends.items())
            fix = f"With {settings}, each other stage holds {others}."
        yield error([layout.key(name) for name in uneven.sizes], uneven.cause, fix)


@rule("train")
def recomputation(run: Run) -> Iterator[Finding]:
    layout = megatron_layout(run)
    names = ["recompute_granularity", "recompute_method", "recompute_num_layers"]
    (kind, method, layers), keys = (layout.option(run, name) for name in names), [layout.key(name) for name in names]
    if kind not in (None, "full", "selective"):
        yield error(keys[:1], f"Recomputation is `full` or `selective`, not `{kind}`.")
    elif kind and method not in (None, "uniform", "block"):
        yield error(keys[1:2], f"The method is `uniform` or `block`, not `{method}`.")
    elif kind == "full" and (
        unset := [key for key, value in zip(keys[1:], (method, layers), strict=True) if value is None]
    ):
        yield error(
            [*unset, keys[0]],
            "Full recomputation needs a method and a number of layers.",
            "`uniform` and 1 save the most.",
        )
    elif kind == "selective" and layers is not None:
        yield error([keys[2], keys[0]], "Selective recomputation takes no number of layers.", "Set it to `null`.")


@rule("train")
def reference_layout(run: Run) -> Iterator[Finding]:
    layout = megatron_layout(run)
    for name in SIZES if run.has_reference_model else []:
        own = layout.key(name).replace(ACTOR, REF)
        unset = run.get(own.replace(SIZES[name], SIZES["tensor"])) if name == "expert_tensor" else None
        if (size := run.get(own, unset)) != getattr(layout, name) and (name != "expert_tensor" or run.shape.experts):
            cause = (
                f"The reference model has {size} here and the actor {getattr(layout, name)}, "
                "but they share one set of process groups."
            )
            yield warning([own, layout.key(name)], cause, "Give both the same.")


@rule("train")
def training_checkpoint(run: Run) -> Iterator[Finding]:
    if run.shape.quantization == "fp8" and run.stack.accelerator == "npu":
        cause = "config.json describes FP8 weights, which NPUs cannot train."
        fix = "Expand them with `jumar dequantize`, or a recipe's `model.dequantize`."
        yield warning([f"{MODEL}.path"], cause, fix)
