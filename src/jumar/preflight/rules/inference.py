"""Whether the rollout's or the server's engine divides the devices and the model, and takes the sequences."""

from collections.abc import Iterator

from jumar.errors import suggest
from jumar.preflight.engine import Engine, engine_of
from jumar.preflight.finding import Finding, error, warning
from jumar.preflight.rules.registry import rule
from jumar.preflight.rules.training import shares_kv_heads
from jumar.preflight.run import LATEST, MAX_PROMPT, MAX_RESPONSE, NODES, PER_NODE, ROLLOUT, Moot, Run


def known_engine(run: Run, *names: str) -> Engine:
    """An engine that is unset counts as vLLM, so that one round shows the faults that would come next."""
    if ((engine := engine_of(run)).name or "vllm") not in (names or ("vllm", "sglang")):
        raise Moot
    return engine


def _sizes(engine: Engine) -> list[str]:
    return [engine.key(name) for name in ("tensor", "data", "pipeline") if getattr(engine, name) > 1]


@rule("train", arithmetic=True)
def rollout_grid(run: Run) -> Iterator[Finding]:
    engine, keys = engine_of(run), [NODES, PER_NODE]
    if run.get(f"{ROLLOUT}.disaggregation.enabled") or not run.get("actor_rollout_ref.hybrid_engine", True):
        return
    product = f"tensor {engine.tensor} x data {engine.data} x pipeline {engine.pipeline} = " * (
        engine.devices > engine.tensor
    )
    spans_ranks = engine.data > 1 if run.verl >= (0, 8) else engine.expert_parallel
    if run.devices % engine.devices:
        yield error(
            _sizes(engine) + keys,
            f"{run.devices} devices do not divide into rollout engines of {product}{engine.devices}.",
        )
    elif run.get(f"{ROLLOUT}.mode") == "sync":
        return
    elif engine.devices > engine.per_node and engine.devices % engine.per_node:
        cause = f"An engine of {product}{engine.devices} devices does not fill whole hosts of {engine.per_node}."
        yield error(_sizes(engine) + keys, cause)
    elif engine.name == "vllm" and spans_ranks and min(engine.per_node, engine.devices) % engine.tensor:
        cause = f"With data parallelism, tensor groups of {engine.tensor} must divide a host's {engine.per_node}."
        yield error([engine.key("tensor"), engine.key("data"), PER_NODE], cause)


@rule("train")
def rollout_pipeline(run: Run) -> Iterator[Finding]:
    if (engine := known_engine(run, "vllm", "sglang", "trtllm")).pipeline > 1:
        fix = "Remove it, and spread the model with tensor, data and expert parallelism."
        yield error(
            [engine.key("pipeline")],
            f"verl has no pipeline parallelism in the rollout, and {engine.pipeline} stages are set.",
            fix,
        )


@rule("train", "serve", arithmetic=True)
def engine_experts(run: Run) -> Iterator[Finding]:
    engine = engine_of(run)
    ranks, key = engine.tensor * engine.data, engine.key("expert")
    if run.stage == "train" and engine.name != "trtllm" and run.count(key, 1) not in (1, ranks):
        cause = (
            f"Expert parallelism is {run.get(key)}, "
            f"and must be 1 or tensor {engine.tensor} x data {engine.data} = {ranks}."
        )
        yield error([key, engine.key("tensor"), engine.key("data")], cause)
    elif engine.expert_parallel and engine.name == "vllm" and not run.shape.experts:
        yield error([key], "Expert parallelism is set for a model without experts.", "Remove it.")
    elif engine.expert_parallel and run.shape.experts % ranks:
        cause = f"{run.shape.experts} experts do not divide over tensor {engine.tensor} x data {engine.data} devices."
        yield (error if engine.name == "sglang" else warning)([engine.key("data"), engine.key("tensor"), key], cause)


@rule("train", "serve", arithmetic=True)
def engine_heads(run: Run) -> Iterator[Finding]:
    engine = known_engine(run)
    ranks, keys = engine.tensor, engine.tensor_keys
    if ranks == 1 or run.get(f"{ROLLOUT}.engine_kwargs.sglang.enable_dp_attention"):
        return
    shape = run.shape
    if shape.heads % ranks:
        yield error(keys, f"{shape.heads} attention heads do not divide over {ranks} devices.")
    elif not shares_kv_heads(shape.kv_heads, ranks):
        yield error(keys, f"{shape.kv_heads} KV heads neither divide over {ranks} devices nor divide that number.")
    elif shape.exact and shape.dense_layers and shape.width % ranks:
        yield error(keys, f"A feed-forward width of {shape.width} does not divide over {ranks} devices.")
    elif shape.exact and not shape.latent and 0 < shape.experts < ranks and shape.expert_width != shape.width:
        yield error(keys, f"The tensor size {ranks} exceeds the {shape.experts} experts.")


@rule("train", "serve")
def model_length(run: Run) -> Iterator[Finding]:
    engine = known_engine(run)
    key, shape = engine.key("length"), run.shape
    if not shape.positions:
        return
    # verl compares its own key with the plain number; vLLM applies RoPE scaling first, and can be told to allow more.
    if run.stage == "train" and run.verl >= (0, 7, 1):
        key, length, limit = f"{ROLLOUT}.max_model_len", run.optional(f"{ROLLOUT}.max_model_len") or 0, shape.positions
    elif run.variables.get("VLLM_ALLOW_LONG_MAX_MODEL_LEN") == "1" or any(
        run.get(f"serve.arguments.{name}") for name in ("hf-overrides", "rope-scaling")
    ):
        return
    else:
        length, limit = engine.length, shape.stretched_positions
    if length > limit:
        keys = [key] if run.get(key) else [MAX_RESPONSE, MAX_PROMPT]
        yield error(keys, f"A length of {length} exceeds the model's {limit} positions.", f"Use {limit} or less.")


@rule("train")
def cut_responses(run: Run) -> Iterator[Finding]:
    engine = known_engine(run)
    if 0 < engine.length < run.sequence:
        keys = [engine.key("length"), MAX_RESPONSE, MAX_PROMPT]
        cause = (
            f"The engine takes {engine.length} tokens, and prompt and response may have {run.sequence}: "
            "long responses are cut short."
        )
        yield warning(keys, cause, f"Set it to {run.sequence}." if engine.stated_length else "Lower the two limits.")


@rule("train", "serve")
def batched_tokens(run: Run) -> Iterator[Finding]:
    engine = known_engine(run, "vllm")
    key, chunked = engine.key("tokens"), engine.get("chunked", True)
    if isinstance(engine.get("tokens"), str) or not (tokens := run.optional(key)):
        return
    if tokens < (sequences := run.count(engine.key("sequences"), 1)):
        yield error(
            [key, engine.key("sequences")],
            f"{tokens} tokens a step cannot serve {sequences} sequences.",
            f"Set it to {sequences} or more.",
        )
    # verl 0.6 has vLLM's rule the wrong way round. Later ones never pass `False` on, or raise the limit themselves.
    synchronous = run.stage == "train" and run.verl < (0, 7) and run.get(f"{ROLLOUT}.mode") == "sync"
    refused = (
        chunked
        if synchronous
        else run.stage == "serve" and not chunked and (run.release_of("vllm") or LATEST) >= (0, 12)
    )
    if refused and tokens < engine.length:
        cause = (
            f"With chunked prefill {'on' if chunked else 'off'}, "
            f"{tokens} tokens a step must cover a sequence of {engine.length}."
        )
        yield error([key, engine.key("length"), engine.key("chunked")], cause, f"Set it to {engine.length} or more.")


@rule("train")
def rollout_features(run: Run) -> Iterator[Finding]:
    engine, vllm = known_engine(run), run.release_of("vllm") or LATEST
    key = f"{ROLLOUT}.quantization"
    if (method := run.get(key)) and (0, 7) <= run.verl < (0, 10):
        known = ["fp8"] if engine.name == "sglang" else ["fp8", "torchao", *["ascend"] * (run.verl >= (0, 8))]
        if method not in known:
            yield error(
                [key], f"verl cannot quantize this rollout with `{str(method)[:80]}`.", suggest(str(method), known)
            )
        elif (
            engine.name == "vllm"
            and run.stack.accelerator == "npu"
            and method != "ascend"
            and (method != "fp8" or vllm < (0, 19))
        ):
            yield error([key], f"The stack's vllm-ascend has no `{method}` quantization.", "Remove it.")
    if (
        run.get(key := f"{ROLLOUT}.enable_rollout_routing_replay")
        and engine.name == "vllm"
        and run.verl >= (0, 9)
        and vllm < (0, 22)
    ):
        yield error([key], "Routing replay needs vLLM 0.22 or later.")
