"""The memory plan: what each pipeline stage holds in each phase of a step, and what hosts and disk take."""

from dataclasses import dataclass
from functools import cached_property

from jumar.preflight.devices import Device
from jumar.preflight.engine import Engine, engine_of
from jumar.preflight.footprint import (
    Stage,
    State,
    activations,
    bytes_of,
    cache_per_token,
    engine_weights,
    engine_workspace,
    stages_of,
    state_of,
)
from jumar.preflight.layout import layout_of
from jumar.preflight.passes import passes_of
from jumar.preflight.run import ACTOR, PER_NODE, REF, ROLLOUT, Moot, Run, Unjudged, once

BUCKET = f"{ROLLOUT}.checkpoint_engine.update_weights_bucket_megabytes"
# How much of each part is certain. Some optimizers, and MindSpeed's `reuse_fp32_param`, need only two thirds.
_CERTAIN = {"weights": 1, "gradients": 1, "optimizer": 2 / 3, "reference": 1}
_PROCESS_BYTES = 6 << 30  # of host memory for each device: a worker, an engine process and their libraries


@dataclass(frozen=True)
class Phase:
    name: str
    parts: dict[str, float]
    floor: float
    """What it takes at the very least."""
    stage: Stage | None = None

    @cached_property
    def total(self) -> float:
        return sum(self.parts.values())

    @property
    def label(self) -> str:
        stage = self.stage
        if not stage or (stage.embeds and stage.predicts):
            return self.name
        return (
            f"{self.name}, stage {stage.first + 1}"
            if stage.first == stage.last
            else f"{self.name}, stages {stage.first + 1}-{stage.last + 1}"
        )


@dataclass(frozen=True)
class Training:
    phases: list[Phase]
    host: dict[str, float]
    """Of the fullest host."""
    checkpoint: float

    @property
    def peak(self) -> Phase:
        return max(self.phases, key=lambda phase: phase.total)


def device_of(run: Run) -> Device:
    if not run.device:
        raise Moot
    return run.device


def _phase(run: Run, name: str, parts: dict[str, float], stage: Stage | None = None) -> Phase:
    floor = sum(size * _CERTAIN.get(part, 0) for part, size in parts.items()) * run.shape.certainty
    if "engine weights" in parts:
        floor += parts["engine weights"] * engine_of(run).certainty
    return Phase(
        name,
        {"driver": device_of(run).reserved} | {part: size for part, size in parts.items() if size > 0},
        floor,
        stage,
    )


def engine_parts(engine: Engine) -> dict[str, float]:
    """The KV cache takes what is left of the engine's share."""
    parts = {"engine weights": engine_weights(engine)}
    if engine.name == "transformers":
        return parts
    parts["engine workspace"] = engine_workspace(engine)
    return parts | {"KV cache": max(0, engine.share * device_of(engine.run).memory - sum(parts.values()))}


def cached_tokens(engine: Engine) -> int:
    return int(engine_parts(engine).get("KV cache", 0) / cache_per_token(engine))


def serving_memory(run: Run) -> Phase:
    return _phase(run, "serving", engine_parts(engine_of(run)))


@once
def training_memory(run: Run) -> Training:
    device_of(run)
    if not run.get("actor_rollout_ref.hybrid_engine", True) or run.get(f"{ROLLOUT}.disaggregation.enabled"):
        raise Unjudged("only a rollout that shares all the training's devices is modelled")
    states = {stage: state_of(run, stage) for stage in stages_of(run)}
    engine = engine_parts(engine_of(run))
    phases = [phase for stage, state in states.items() for phase in _phases(run, stage, state, engine)]
    host = max((_host(run, state, engine) for state in states.values()), key=lambda parts: sum(parts.values()))
    return Training(phases, host, _checkpoint(run))


def _offloaded(run: Run, state: State) -> tuple[dict[str, float], dict[str, float]]:
    """Between its turns: what stays on the device, and what waits on the host."""
    layout = layout_of(run)
    params = bool(run.get(f"{layout.section}.param_offload"))
    reference = run.has_reference_model * state.parameters * (2 if layout.megatron else 4)
    ref_leaves = not layout.megatron or run.get(f"{layout.section.replace(ACTOR, REF)}.param_offload")
    parts = {
        "weights": (state.weights, params),
        "gradients": (state.gradients * (layout.megatron and not params), False),  # FSDP frees them after each step
        "optimizer": (state.optimizer, bool(run.get(f"{layout.section}.optimizer_offload"))),
        "reference": (reference, bool(ref_leaves)),
    }
    stays, leaves = ({name: size for name, (size, gone) in parts.items() if gone is side} for side in (False, True))
    return stays, leaves


def _phases(run: Run, stage: Stage, state: State, engine: dict[str, float]) -> list[Phase]:
    layout, shape = layout_of(run), run.shape
    idle, _ = _offloaded(run, state)
    sleeps = run.get(f"{ROLLOUT}.free_cache_engine") and engine_of(run).name != "transformers"
    between = idle | ({} if sleeps else engine)
    computing = between | {"weights": state.weights, "gathered layers": state.gathered}
    reference = {"reference": 2 * state.parameters, "weights": idle.get("weights", 0)} if layout.megatron else {}
    scoring = [
        computing | (reference if each.role == REF else {}) | activations(each, stage) for each in passes_of(run)[1:]
    ]
    update = (
        computing
        | {"gradients": state.gradients, "gathered gradients": state.unreduced, "optimizer": state.optimizer}
        | activations(passes_of(run)[0], stage)
    )
    largest = shape.embedding * (2 if layout.megatron else 4)  # tensors are assembled and sent one at a time
    buffers = largest + (run.number(BUCKET, 0) * (1 << 20) if "KV cache" in engine else 0)
    sync = idle | {"engine weights": engine["engine weights"], "transfer buffers": buffers}
    phases = {
        "rollout": idle | engine,
        "log-probabilities": max(scoring, key=lambda parts: sum(parts.values()), default=idle),
        "update": update,
        # Only Megatron is certain to bring all its weights back for this.
        "weight sync": sync | {"weights" if layout.megatron or "weights" in idle else "staged weights": state.weights},
        "checkpoint": between | {"weights": state.weights, "optimizer": state.optimizer, "transfer buffers": largest},
    }
    return [_phase(run, name, parts, stage) for name, parts in phases.items()]


def _host(run: Run, state: State, engine: dict[str, float]) -> dict[str, float]:
    parts = _offloaded(run, state)[1] | {"processes": _PROCESS_BYTES}
    parts["optimizer"] = parts.get("optimizer", 0) + state.host_optimizer
    if run.stack.accelerator == "npu" and engine_of(run).name == "vllm" and run.get(f"{ROLLOUT}.free_cache_engine"):
        parts["engine weights"] = engine["engine weights"]  # on NPUs, verl lets vLLM sleep at level 1 only
    running = {name: size * run.count(PER_NODE) for name, size in parts.items() if size}
    if (layout := layout_of(run)).megatron:
        return running
    # FSDP's first rank reads the whole model before it is sharded; with tied embeddings, every rank does.
    whole = run.shape.parameters * bytes_of(run.get(f"{layout.section}.model_dtype", "fp32"))
    loading = {"processes": running["processes"], "whole model": whole * (run.count(PER_NODE) if run.shape.tied else 1)}
    return max(running, loading, key=lambda parts: sum(parts.values()))


def _checkpoint(run: Run) -> float:
    contents = run.get(f"{ACTOR}.checkpoint.save_contents", [])
    weights, optimizer = (2, 12) if layout_of(run).megatron else (4, 8)
    sizes = {"model": weights, "optimizer": optimizer * (not run.lora_rank), "hf_model": 2}
    return run.shape.parameters * sum(sizes.get(str(name), 0) for name in contents) if isinstance(contents, list) else 0
