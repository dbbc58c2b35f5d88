"""Try every layout of one training engine on a number of hosts."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from jumar.preflight.assumptions import MEGATRON, OPTIMIZER_ON_HOST, OPTIONS, assumed_mini_batch, assumed_settings
from jumar.preflight.cost import rollout_seconds, update_seconds
from jumar.preflight.engine import PATCHED_DATA, engine_of
from jumar.preflight.footprint import engine_weights
from jumar.preflight.judge import faultless
from jumar.preflight.layout import SIZES, SPLITS, even_ends, layout_of
from jumar.preflight.memory import cached_tokens, device_of, training_memory
from jumar.preflight.rules import RULES
from jumar.preflight.run import ACTOR, MINI, NODES, PER_NODE, PROMPTS, REF, ROLLOUT, SAMPLES, Run

Settings = dict[str, Any]
_MAX_CONTEXT = 16
_RULES = {rule.name: rule for rule in RULES}
_ENGINE_RULES = [_RULES[name] for name in ("rollout-grid", "engine-experts", "engine-heads", "engine-memory")]
_LAYOUT_RULES = [rule for rule in RULES if rule.arithmetic and rule not in _ENGINE_RULES]
_LAYOUT_RULES += [_RULES[name] for name in ("sequence-parallel", "token-budget")]
_MEMORY_RULES = [_RULES[name] for name in ("device-memory", "host-memory")]


@dataclass(frozen=True)
class Rollout:
    settings: Settings
    sizes: dict[str, int]
    weights: float
    cached_tokens: int
    seconds: float


@dataclass(frozen=True)
class Choice:
    engine: str
    settings: Settings
    """All that the planner adds to the user's overrides."""
    sizes: dict[str, Any]
    rollout: Rollout
    peak: float
    host: float
    seconds: float


def least_bytes(run: Run) -> int:
    """For each parameter in training: its BF16 weight, and unless it is frozen its gradient."""
    return 2 if run.lora_rank else 4


def _divisors(number: int, most: int | None = None) -> list[int]:
    return [size for size in range(1, min(number, most or number) + 1) if number % size == 0]


def _excess(run: Run, phase: str) -> float:
    return max(each.total for each in training_memory(run).phases if each.name == phase) - device_of(run).memory


class Search:
    """What the user's overrides set stays as it is."""

    def __init__(self, run: Run, engine: str, given: Iterable[str]) -> None:
        self.engine, self._given = engine, set(given)
        self._assumed = self._free(assumed_settings(run, engine))
        sequence = run.changed(self._assumed).sequence
        self._assumed |= self._free({f"{ROLLOUT}.max_model_len": min(sequence, run.shape.positions or sequence)})
        self.run = run.changed(self._assumed)

    def _free(self, settings: Settings) -> Settings:
        return {key: value for key, value in settings.items() if key not in self._given}

    def _tried(self, key: str, sizes: list[int]) -> list[int]:
        return [self.run.count(key, sizes[-1])] if key in self._given else sizes

    def _on(self, nodes: int) -> Settings:
        per_node = self.run.count(PER_NODE)
        stated = [self.run.count(key) for key in (MINI, PROMPTS) if key in self._given]
        mini = stated[0] if stated else assumed_mini_batch(nodes * per_node, self.run.count(SAMPLES))
        return {NODES: nodes, PER_NODE: per_node} | self._free({PROMPTS: mini, MINI: mini})

    def rollouts(self, nodes: int) -> list[Rollout]:
        run, found = self.run.changed(self._on(nodes)), []
        tensor_key, data_key = f"{ROLLOUT}.tensor_model_parallel_size", f"{ROLLOUT}.data_parallel_size"
        # verl 0.6 spreads experts over several engines only with a patch.
        if is_patched := PATCHED_DATA in run.stack.verl_additions:
            data_key = PATCHED_DATA
        spreads = run.shape.experts and (is_patched or run.verl >= (0, 7))
        for tensor in self._tried(tensor_key, _divisors(math.gcd(run.devices, run.shape.heads))):
            for data in self._tried(data_key, _divisors(max(1, run.devices // tensor)) if spreads else [1]):
                settings = {tensor_key: tensor, data_key: data}
                if data > 1 and run.shape.experts and not is_patched:
                    settings[f"{ROLLOUT}.expert_parallel_size"] = tensor * data
                if faultless(trial := run.changed(settings := self._free(settings)), _ENGINE_RULES):
                    engine = engine_of(trial)
                    sizes = {"tensor": tensor, "data": data, "expert": engine.devices if engine.expert_parallel else 1}
                    figures = engine_weights(engine), cached_tokens(engine), rollout_seconds(engine)
                    found.append(Rollout(settings, sizes, *figures))
        return sorted(found, key=lambda rollout: rollout.seconds)

    def choices(self, nodes: int) -> Iterator[Choice]:
        if not (rollouts := self.rollouts(nodes)):
            return
        run = self.run.changed(self._on(nodes))
        for layout in self._megatron_layouts(run) if self.engine == "megatron" else self._fsdp_layouts(run):
            settings = self._on(nodes) | self._free(layout)
            if run.get(f"{ACTOR}.use_dynamic_bsz"):
                budget = math.ceil(run.sequence / layout_of(run.changed(settings)).context)
                settings |= self._free({f"{ACTOR}.ppo_max_token_len_per_gpu": budget})
            if choice := self._fitted(settings, rollouts):
                yield choice

    def _fitted(self, settings: Settings, rollouts: list[Rollout]) -> Choice | None:
        fastest = rollouts[0]
        if not faultless(run := self.run.changed(settings | fastest.settings), _LAYOUT_RULES):
            return None
        if _excess(run, "update") > 0:
            settings = settings | self._free(OPTIMIZER_ON_HOST[self.engine])
            if _excess(run := run.changed(settings), "update") > 0:
                return None
        # The weight sync holds both models at once, so the fastest rollout may be too heavy for this layout.
        room = fastest.weights - _excess(run, "weight sync")
        if not (rollout := next((each for each in rollouts if each.weights <= room), None)):
            return None
        run = run if rollout is fastest else self.run.changed(settings | rollout.settings)
        return self._choice(run, settings, rollout) if faultless(run, _MEMORY_RULES) else None

    def _fsdp_layouts(self, run: Run) -> Iterator[Settings]:
        key = f"{ACTOR}.ulysses_sequence_parallel_size"
        is_stated = any(given.endswith("ulysses_sequence_parallel_size") for given in self._given)
        return iter([{}] if is_stated else [{key: size} for size in _divisors(run.devices, _MAX_CONTEXT)])

    def _megatron_layouts(self, run: Run) -> Iterator[Settings]:
        # verl 0.6 does not copy the actor's sizes to the reference model.
        sections = [MEGATRON, *[f"{REF}.megatron"] * (run.has_reference_model and run.verl < (0, 7))]
        is_split = any(f"{OPTIONS}.{key}" in self._given for key in SPLITS.values())
        for sizes in self._megatron_sizes(run):
            settings = {f"{section}.{SIZES[name]}": size for section in sections for name, size in sizes.items()}
            if sizes["context"] > 1 and run.stack.accelerator == "npu":  # MindSpeed chooses its patches by this
                settings[f"{OPTIONS}.{SIZES['context']}"] = sizes["context"]
            ends = {} if is_split else even_ends(run.shape.layers, sizes["pipeline"]) or {}
            yield settings | {f"{OPTIONS}.{SPLITS[end]}": count for end, count in ends.items()}

    def _megatron_sizes(self, run: Run) -> Iterator[dict[str, int]]:
        def tried(name: str, sizes: list[int]) -> list[int]:
            return self._tried(f"{MEGATRON}.{SIZES[name]}", sizes)

        shape = run.shape
        fewest_parts = least_bytes(run) * sum(shape.sparse) * shape.routed / device_of(run).memory
        for pipeline in tried("pipeline", _divisors(run.devices, shape.layers)):
            each = max(1, run.devices // pipeline)
            tensors = tried("tensor", _divisors(math.gcd(each, shape.heads), run.count(PER_NODE)))
            # Stock Megatron has no context parallelism for sparse attention.
            contexts = tried("context", _divisors(each, 1 if shape.sparse_attention else _MAX_CONTEXT))
            for tensor, context in itertools.product(tensors, contexts):
                sizes = {"tensor": tensor, "pipeline": pipeline, "context": context}
                if each % (tensor * context):
                    continue
                if not shape.experts:
                    yield sizes
                    continue
                for split in tried("expert_tensor", sorted({1, tensor})):
                    for expert in tried("expert", _divisors(math.gcd(each // split, shape.experts))):
                        if pipeline * expert * split >= fewest_parts:
                            yield sizes | {"expert": expert, "expert_tensor": split}

    def _choice(self, run: Run, settings: Settings, rollout: Rollout) -> Choice:
        layout, memory = layout_of(run), training_memory(run)
        sizes = {name: getattr(layout, name) for name in [*SIZES, "data"]}
        sizes |= {f"{end}_stage_layers": layout.option(run, end) for end in ("first", "last")}
        sizes["optimizer_on_host"] = all(map(run.get, OPTIMIZER_ON_HOST[self.engine]))
        figures = memory.peak.total, sum(memory.host.values()), update_seconds(run)
        return Choice(self.engine, self._free(self._assumed | settings | rollout.settings), sizes, rollout, *figures)
