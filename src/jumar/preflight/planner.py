"""Search the parallel layouts that pass every rule and fit."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from jumar.config.stack import Stack
from jumar.config.verl.arguments import Arguments, parse_arguments
from jumar.config.verl.values import Unresolved
from jumar.errors import JumarError, fault, raise_all
from jumar.preflight.bare import Command, examine_command, find_stack
from jumar.preflight.cost import rollout_seconds, update_seconds
from jumar.preflight.engine import engine_of
from jumar.preflight.footprint import engine_weights
from jumar.preflight.judge import faultless
from jumar.preflight.layout import SIZES, SPLITS, even_ends, layout_of
from jumar.preflight.memory import BUCKET, cached_tokens, device_of, training_memory
from jumar.preflight.rules import RULES
from jumar.preflight.run import (
    ACTOR,
    MAX_PROMPT,
    MAX_RESPONSE,
    MINI,
    MODEL,
    NODES,
    PER_NODE,
    PROMPTS,
    REF,
    ROLLOUT,
    SAMPLES,
    BadValue,
    Moot,
    Run,
    Unjudged,
)
from jumar.preflight.shape import ModelShape, ShapeError, read_config, shape_of
from jumar.train.hydra import override

MAX_DEVICES = 16_384
_MAX_CONTEXT = 16
_MIN_MINI_BATCH = 64
_MEGATRON = f"{ACTOR}.megatron"
_OPTIONS = f"{_MEGATRON}.override_transformer_config"
_OPTIMIZER = f"{ACTOR}.optim.override_optimizer_config"
_HOST_OPTIMIZER = {
    f"{_OPTIMIZER}.optimizer_cpu_offload": True,
    f"{_OPTIMIZER}.optimizer_offload_fraction": 1,
    f"{_OPTIMIZER}.use_precision_aware_optimizer": True,
}
_RULES = {rule.name: rule for rule in RULES}
_ENGINE_RULES = [_RULES[name] for name in ("rollout-grid", "engine-experts", "engine-heads", "engine-memory")]
_LAYOUT_RULES = [rule for rule in RULES if rule.arithmetic and rule not in _ENGINE_RULES]
_LAYOUT_RULES += [_RULES[name] for name in ("sequence-parallel", "token-budget")]
_MEMORY_RULES = [_RULES[name] for name in ("device-memory", "host-memory")]


@dataclass(frozen=True)
class Rollout:
    settings: dict[str, Any]
    sizes: dict[str, int]
    weights: float
    cached_tokens: int
    seconds: float


@dataclass(frozen=True)
class Choice:
    engine: str
    sizes: dict[str, Any]
    rollout: Rollout
    peak: float
    host: float
    seconds: float
    overrides: list[str]


@dataclass(frozen=True)
class Layouts:
    shape: ModelShape
    nodes: int | None
    devices_per_node: int
    fewest_nodes: int | None
    sequence: int
    choices: list[Choice]
    rollouts: list[Rollout]


def plan_layouts(command: Command) -> Layouts:
    assert command.model and command.device
    try:
        shape = shape_of(read_config(command.model))
    except ShapeError as why:
        raise fault(command.model, f"The model's config.json cannot be used: {why}.") from None
    try:
        return _plan(command, shape)
    except BadValue as bad:
        raise fault(bad.key, bad.cause) from None
    except (Moot, Unjudged, Unresolved) as why:
        cause = f"Layouts cannot be planned with these overrides{f': {why}' * bool(str(why))}."
        raise fault("jumar plan", cause, "Give only lengths, batch sizes and the sizes to keep.") from None


def _plan(command: Command, shape: ModelShape) -> Layouts:
    assert command.device
    arguments = parse_arguments(command.words)
    if not command.devices_per_node and all(override.key != PER_NODE for override in arguments.overrides):
        command = replace(command, devices_per_node=command.device.per_node)
    searches = [_Search(command, shape, engine) for engine in _engines(arguments, find_stack(command.stack))]
    run, per_node = searches[0].run, searches[0].run.count(PER_NODE)
    nodes = command.nodes or (run.count(NODES) if NODES in searches[0].given else None)
    if nodes and run.changed({NODES: nodes}).devices > MAX_DEVICES:
        raise fault("--nodes", f"The limit is {MAX_DEVICES:,} devices.")
    # BF16 weights and gradients are the least that training holds.
    least = max(1, math.ceil((2 if run.lora_rank else 4) * shape.parameters / (per_node * device_of(run).memory)))
    counts = [
        count for count in range(least, MAX_DEVICES // per_node + 1) if count < least + 32 or count & (count - 1) == 0
    ]
    counts = sorted({*counts, nodes or least})
    fewest = next((count for count in counts if any(any(search.choices(count)) for search in searches)), None)
    nodes = nodes or fewest
    choices = [choice for search in searches for choice in search.choices(nodes)] if nodes else []
    choices.sort(key=lambda choice: (choice.seconds, choice.peak))
    if choices:  # what the overrides get wrong whatever the layout
        findings = examine_command(replace(command, words=choices[0].overrides, nodes=nodes)).findings
        raise_all(finding.as_error() for finding in findings if finding.level == "error")
    rollouts = searches[0].rollouts(searches[0].on(nodes)[0]) if nodes else []
    return Layouts(shape, nodes, per_node, fewest, run.sequence, choices, rollouts)


def _engines(arguments: Arguments, stack: Stack) -> list[str]:
    """Both, unless the overrides have made the choice or the stack has no Megatron."""
    said = [
        str(each.value) if each.key.endswith(("model_engine", ".strategy")) else each.key
        for each in arguments.overrides
    ]
    if "megatron" in " ".join([arguments.config_name, *said]):
        return ["megatron"]
    is_fsdp = "dp" in said or any("fsdp" in word or "ulysses" in word for word in said)
    return ["fsdp"] if is_fsdp or not stack.megatron else ["megatron", "fsdp"]


def _divisors(number: int, most: int | None = None) -> list[int]:
    return [size for size in range(1, min(number, most or number) + 1) if number % size == 0]


def _excess(run: Run, phase: str) -> float:
    return max(each.total for each in training_memory(run).phases if each.name == phase) - device_of(run).memory


class _Search:
    """Layouts for one training engine. What the user's overrides set stays as it is."""

    def __init__(self, command: Command, shape: ModelShape, engine: str) -> None:
        self.engine, self.shape = engine, shape
        self.selector = ["--config-name=ppo_megatron_trainer"] if engine == "megatron" else []
        verdict = examine_command(replace(command, words=self.selector + command.words))
        unreadable = ("syntax", "unknown-key", "existing-key", "wrong-type")
        raise_all(each.as_error() for each in verdict.findings if each.rule in unreadable and each.level == "error")
        if not verdict.runs:
            raise JumarError("\n".join(str(each.as_error()) for each in verdict.findings))
        self._words = command.words
        self.given, listed = verdict.given, verdict.runs[0].values
        self._word = lru_cache(None, typed=True)(lambda key, value: override("+" * (key not in listed) + key, value))
        if engine == "megatron" and verdict.runs[0].verl >= (0, 8):
            self.selector = ["model_engine=megatron"]
        self.selector *= not any(
            "model_engine=" in word or word.startswith(("--config-name", "-cn")) for word in command.words
        )
        self.fixed = self._free(self._defaults(verdict.runs[0]))
        self.run = verdict.runs[0].changed(self.fixed)
        self.fixed |= self._free(
            {f"{ROLLOUT}.max_model_len": min(self.run.sequence, shape.positions or self.run.sequence)}
        )
        self.run = self.run.changed(self.fixed)

    def _free(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in settings.items() if key not in self.given}

    def _agrees(self, settings: dict[str, Any]) -> bool:
        return all(self.given.get(key, value) == value for key, value in settings.items())

    def _defaults(self, run: Run) -> dict[str, Any]:
        section = _MEGATRON if self.engine == "megatron" else f"{ACTOR}.fsdp_config"
        total = min(10_240, self.shape.positions or 10_240)
        settings: dict[str, Any] = {
            "algorithm.adv_estimator": "grpo",
            MAX_PROMPT: total // 5,
            MAX_RESPONSE: total - total // 5,
            SAMPLES: 8,
            f"{ROLLOUT}.name": "sglang" if "sglang" in run.stack.sources else "vllm",
            f"{ROLLOUT}.gpu_memory_utilization": 0.75,
            f"{section}.param_offload": True,
            f"{section}.optimizer_offload": True,
        }
        if self.shape.sparse_attention:  # its operators take no packed sequences
            settings[f"{MODEL}.use_remove_padding"] = False
        elif run.stack.overrides.get(f"{MODEL}.use_remove_padding") is not False:
            settings[f"{MODEL}.use_remove_padding"] = True
        if not run.get(f"{ACTOR}.use_dynamic_bsz") or run.legacy_workers:
            settings[f"{ACTOR}.ppo_micro_batch_size_per_gpu"] = 1
            for role in [ROLLOUT, *[REF] * run.needs_reference]:
                settings[f"{role}.log_prob_micro_batch_size_per_gpu"] = 1
        if (
            BUCKET in run.values
            and (needed := -(-4 * self.shape.embedding >> 20)) > run.count(BUCKET)
            and self.engine == "fsdp"
        ):
            settings[BUCKET] = needed
        if run.verl < (0, 7):
            settings[f"{ROLLOUT}.enable_chunked_prefill"] = False
        if self.engine == "fsdp":
            return settings | {f"{ACTOR}.strategy": "fsdp2"}
        settings |= {f"{_OPTIONS}.recompute_granularity": "full", f"{_OPTIONS}.recompute_method": "uniform"}
        settings |= {f"{_OPTIONS}.recompute_num_layers": 1, f"{_MEGATRON}.use_mbridge": True}
        if f"{_MEGATRON}.vanilla_mbridge" in run.values:
            settings[f"{_MEGATRON}.vanilla_mbridge"] = "megatron-bridge" not in run.stack.sources
        return settings | ({f"{_OPTIONS}.use_flash_attn": True} if run.stack.accelerator == "npu" else {})

    def on(self, nodes: int) -> tuple[Run, dict[str, Any]]:
        """Unless it is given, the batch is one that every layout of these devices can divide."""
        devices = nodes * self.run.count(PER_NODE)
        step = devices // math.gcd(devices, self.run.count(SAMPLES))
        mini = self.given.get(MINI, self.given.get(PROMPTS, step * math.ceil(_MIN_MINI_BATCH / step)))
        settings = {NODES: nodes, PER_NODE: self.run.count(PER_NODE)} | self._free({PROMPTS: mini, MINI: mini})
        return self.run.changed(settings), settings

    def rollouts(self, run: Run) -> list[Rollout]:
        found = []
        for tensor in _divisors(math.gcd(run.devices, self.shape.heads)):
            for data in _divisors(run.devices // tensor) if self.shape.experts else [1]:
                sizes = {"tensor": tensor, "data": data, "expert": tensor * data if data > 1 else 1}
                keys = {
                    "tensor": "tensor_model_parallel_size",
                    "data": "data_parallel_size",
                    "expert": "expert_parallel_size",
                }
                settings = {f"{ROLLOUT}.{keys[name]}": size for name, size in sizes.items()}
                if self._agrees(settings) and faultless(trial := run.changed(settings), _ENGINE_RULES):
                    engine = engine_of(trial)
                    found.append(
                        Rollout(settings, sizes, engine_weights(engine), cached_tokens(engine), rollout_seconds(engine))
                    )
        return sorted(found, key=lambda rollout: rollout.seconds)

    def choices(self, nodes: int) -> Iterator[Choice]:
        run, batch = self.on(nodes)
        if not (rollouts := self.rollouts(run)):
            return
        on_host = self._free(
            _HOST_OPTIMIZER if self.engine == "megatron" else {f"{ACTOR}.fsdp_config.offload_policy": True}
        )
        run = run.changed(rollouts[0].settings)
        for settings in self._megatron_layouts(run) if self.engine == "megatron" else self._fsdp_layouts(run):
            if not self._agrees(settings):
                continue
            if run.get(f"{ACTOR}.use_dynamic_bsz"):
                context = layout_of(run.changed(settings)).context
                settings |= self._free({f"{ACTOR}.ppo_max_token_len_per_gpu": -(-run.sequence // context)})
            if not faultless(trial := run.changed(settings), _LAYOUT_RULES):
                continue
            if _excess(trial, "update") > 0:
                settings |= on_host
                trial = run.changed(settings)
            # The weight sync holds both models at once, so the fastest rollout may be too heavy for this layout.
            room = rollouts[0].weights - _excess(trial, "weight sync")
            if _excess(trial, "update") <= 0 and (
                rollout := next((each for each in rollouts if each.weights <= room), None)
            ):
                trial = trial if rollout is rollouts[0] else trial.changed(rollout.settings)
                if faultless(trial, _MEMORY_RULES):
                    yield self._choice(trial, batch | settings, rollout)

    def _fsdp_layouts(self, run: Run) -> Iterator[dict[str, Any]]:
        for size in _divisors(run.devices, _MAX_CONTEXT):
            yield {f"{ACTOR}.ulysses_sequence_parallel_size": size}

    def _megatron_layouts(self, run: Run) -> Iterator[dict[str, Any]]:
        shape, devices = self.shape, run.devices
        # Stock Megatron has no context parallelism for sparse attention.
        most_context = self.given.get(f"{_MEGATRON}.{SIZES['context']}", 1 if shape.sparse_attention else _MAX_CONTEXT)
        for pipeline in _divisors(devices, shape.layers):
            ends = even_ends(shape.layers, pipeline) or {}
            if any(f"{_OPTIONS}.{key}" in self.given for key in SPLITS.values()):
                ends = {}
            each = devices // pipeline
            tensors = _divisors(math.gcd(each, shape.heads), run.count(PER_NODE))
            for tensor, context in itertools.product(tensors, _divisors(each, most_context)):
                if each % (tensor * context):
                    continue
                for expert_tensor in sorted({1, tensor}) if shape.experts else [tensor]:
                    for expert in _divisors(math.gcd(each // expert_tensor, shape.experts or 1)):
                        if (2 if run.lora_rank else 4) * sum(shape.sparse) * shape.routed > device_of(
                            run
                        ).memory * pipeline * expert * expert_tensor:
                            continue  # not even the experts fit
                        sizes = {"tensor": tensor, "pipeline": pipeline, "context": context}
                        sizes |= {"expert": expert, "expert_tensor": expert_tensor} if shape.experts else {}
                        sections = [_MEGATRON, *[f"{REF}.megatron"] * (run.has_reference_model and run.verl < (0, 7))]
                        settings = {
                            f"{section}.{SIZES[name]}": size for section in sections for name, size in sizes.items()
                        }
                        if context > 1 and run.stack.accelerator == "npu":  # MindSpeed chooses its patches by this
                            settings[f"{_OPTIONS}.{SIZES['context']}"] = context
                        yield settings | {f"{_OPTIONS}.{SPLITS[end]}": count for end, count in ends.items()}

    def _choice(self, run: Run, settings: dict[str, Any], rollout: Rollout) -> Choice:
        layout, memory = layout_of(run), training_memory(run)
        sizes = {
            name: getattr(layout, name) for name in ("tensor", "pipeline", "context", "expert", "expert_tensor", "data")
        }
        sizes |= {f"{end}_stage_layers": layout.option(run, end) for end in ("first", "last")}
        sizes["optimizer_on_host"] = bool(
            run.get(f"{_OPTIMIZER}.optimizer_cpu_offload") or run.get(f"{layout.section}.offload_policy")
        )
        changed = self._free(self.fixed | settings | rollout.settings)
        words = [self._word(key, value) for key, value in changed.items()]
        return Choice(
            self.engine,
            sizes,
            rollout,
            memory.peak.total,
            sum(memory.host.values()),
            update_seconds(run),
            self.selector + words + self._words,
        )
