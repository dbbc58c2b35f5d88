"""The cost model that ranks layouts. Its seconds are for comparing them, and predict no real run."""

import math

from jumar.preflight.engine import Engine
from jumar.preflight.footprint import cache_per_token, engine_weights, stages_of, state_of
from jumar.preflight.memory import cached_tokens
from jumar.preflight.passes import Pass
from jumar.preflight.run import ACTOR, MAX_RESPONSE, PER_NODE, PROMPTS, SAMPLES, Run

FLOPS = 150e12
DEVICE_BANDWIDTH, WITHIN_HOST, BETWEEN_HOSTS, TO_HOST = 1200e9, 100e9, 25e9, 5e9
COLLECTIVE_SECONDS = 20e-6
_PASSES = 3  # forward, recomputed forward, backward


def _link(run: Run, ranks: int) -> float:
    return WITHIN_HOST if ranks <= run.count(PER_NODE) else BETWEEN_HOSTS


def update_seconds(run: Run) -> float:
    """One mini-batch of full sequences, at the pace of the fullest stage, with no overlap of compute and traffic."""
    update, shape = Pass(run, ACTOR), run.shape
    layout, stages = update.layout, stages_of(run)
    batches = max(1, update.sequences // layout.data)
    tokens, token_bytes = batches * update.longest / layout.context, 2 * shape.hidden
    flops = 8 * shape.active_parameters / shape.layers + 4 * shape.attention_width * update.longest / 2
    layer = flops / layout.tensor / FLOPS
    layer += _PASSES * 4 * token_bytes * (1 - 1 / layout.tensor) / _link(run, layout.tensor)
    keys_and_values = 2 * shape.attention_width / layout.tensor * shape.kv_heads / (shape.heads + shape.kv_heads)
    exchanged = (
        keys_and_values * (layout.context - 1)
        if layout.megatron
        else 2 * shape.attention_width * (1 - 1 / layout.context)
    )
    layer += _PASSES * exchanged / _link(run, layout.tensor * layout.context)
    routed = _PASSES * 2 * shape.active * token_bytes / layout.tensor
    layer += routed * (1 - 1 / layout.expert) / _link(run, layout.expert * layout.expert_tensor)
    layer += routed * (layout.expert_tensor - 1) / _link(run, layout.expert_tensor) * bool(shape.experts)
    bubble = 1 + (layout.pipeline - 1) / batches
    seconds = tokens * layer * max(stage.dense + stage.sparse for stage in stages) * bubble
    state = max((state_of(run, stage) for stage in stages), key=lambda state: state.parameters)
    # Megatron reduces gradients and gathers weights once; FSDP does so for every micro-batch.
    synced = 6 * state.parameters if layout.megatron else 8 * shape.parameters * batches
    ranks = layout.devices // layout.pipeline
    return seconds + synced * (1 - layout.tensor / ranks) / _link(run, ranks) + state.host_optimizer / TO_HOST


def rollout_seconds(engine: Engine) -> float:
    """Each decoding step reads the weights and the cache once. Sequences that the cache cannot hold wait their turn."""
    run, shape = engine.run, engine.run.shape
    sequences = run.count(PROMPTS) * run.count(SAMPLES) / (run.devices / engine.tensor)
    at_once = max(1, min(sequences, cached_tokens(engine) // run.sequence))
    read = engine_weights(engine) + at_once * run.sequence / 2 * cache_per_token(engine)
    hops = sum(math.log2(ranks) * WITHIN_HOST / _link(run, ranks) for ranks in (engine.tensor, engine.devices))
    step = read / DEVICE_BANDWIDTH + shape.layers * hops * COLLECTIVE_SECONDS
    return math.ceil(sequences / at_once) * run.count(MAX_RESPONSE) * step
