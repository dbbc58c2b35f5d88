"""What a conversion will write, worked out from the source's headers alone."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jumar.errors import fault
from jumar.quant.checkpoint import CONFIG, DESCRIPTION, FP8, Checkpoint
from jumar.quant.families import Family, family_of
from jumar.quant.shard import Spec, Tensor

Mtp = Literal["quantize", "float", "drop"]

_LARGEST_SHARD = 5 * 10**9  # bounds the work that an interruption loses
_LAYER = re.compile(r"(?:model\.)?layers\.(\d+)\.")
_FUSED_EXPERTS = re.compile(r"(.*\.experts)\.(gate_up_proj|down_proj)(?:\.weight)?")
_QUANTIZATION_KEYS = ("quantization_config", "quantize", "mla_quantize", "moe_quantize", "mtp_quantize")


class Step(NamedTuple):
    """One output tensor: consecutive rows of a source tensor, taken as a matrix of its last dimension."""

    name: str
    shape: tuple[int, ...]
    source: Tensor
    first_row: int = 0
    quantized: bool = False

    @property
    def outputs(self) -> list[Spec]:
        if not self.quantized:
            return [Spec(self.name, "BF16" if self.source.dtype == FP8 else self.source.dtype, self.shape)]
        per_row = (self.shape[0], 1)
        return [
            Spec(self.name, "I8", self.shape),
            Spec(f"{self.name}_scale", "F32", per_row),
            Spec(f"{self.name}_offset", "F32", per_row),
        ]

    @property
    def size(self) -> int:
        if self.quantized:
            return self.shape[0] * (self.shape[1] + 8)
        return self.outputs[0].size


@dataclass(frozen=True)
class Plan:
    source: Checkpoint
    shards: dict[str, list[Step]]
    documents: dict[str, dict[str, Any]]  # JSON files by name
    dropped: frozenset[str] = frozenset()


def plan_bf16(source: Checkpoint) -> Plan:
    if not source.block_scales:
        raise fault(source.folder, "This model holds no FP8 tensor.", "Use it as it is.")
    shards = _pack("model", (Step(tensor.name, tensor.shape, tensor) for tensor in source.tensors.values()))
    return Plan(source, shards, {"model.safetensors.index.json": _index(shards), CONFIG: _float_config(source)})


def plan_w8a8(source: Checkpoint, mtp: Mtp) -> Plan:
    family = family_of(source)
    extra = mtp_tensors(source)
    dropped = extra if mtp == "drop" else frozenset()
    steps = [
        step if mtp == "float" and tensor.name in extra else _quantize_if_listed(step, family)
        for tensor in source.tensors.values()
        if tensor.name not in dropped
        for step in _split_experts(tensor, source)
    ]
    quantized = [step for step in steps if step.quantized]
    if not quantized:
        raise fault(
            source.folder,
            f"No tensor is named like a layer to quantize: {', '.join(sorted(family.quantized))}.",
            f"Check model_type in {CONFIG}.",
        )

    config = _float_config(source) | {"quantize": "w8a8_dynamic"}
    if any(".kv_a_proj_with_mqa." in step.name for step in quantized):
        config["mla_quantize"] = "w8a8_dynamic"  # plain "w8a8" would announce static attention
    if any(step.source.name in extra for step in quantized):
        config["mtp_quantize"] = "w8a8_dynamic"
    if mtp == "drop" or not extra:
        config |= {key: 0 for key in ("num_nextn_predict_layers", "num_mtp_layers") if key in config}

    shards = _pack("quant_model_weights", steps)
    index = _index(shards)
    # The head is looked up even when it is tied to the embedding and so not stored.
    description: dict[str, Any] = dict.fromkeys(
        [*index["weight_map"], "lm_head.weight", *family.also_described], "FLOAT"
    )
    description.update((spec.name, "W8A8_DYNAMIC") for step in quantized for spec in step.outputs)
    description.update(version="1.0.0", model_quant_type="W8A8_DYNAMIC", metadata={}, group_size=0, optional={})
    documents = {"quant_model_weights.safetensors.index.json": index, DESCRIPTION: description, CONFIG: config}
    return Plan(source, shards, documents, dropped)


def _float_config(source: Checkpoint) -> dict[str, Any]:
    config = {key: value for key, value in source.config.items() if key not in _QUANTIZATION_KEYS}
    if source.block_scales:
        config |= {key: "bfloat16" for key in ("dtype", "torch_dtype") if key in config}
    return config


def mtp_tensors(source: Checkpoint) -> frozenset[str]:
    """Multi-token prediction is stored as layers beyond the last that the config counts."""
    depth = source.config.get("num_hidden_layers")
    if not isinstance(depth, int):
        return frozenset()
    layers = {name: int(found[1]) for name in source.tensors if (found := _LAYER.match(name))}
    present = set(layers.values())
    if present and (absent := next((layer for layer in range(depth) if layer not in present), None)) is not None:
        raise fault(
            f"{source.folder / CONFIG}  num_hidden_layers",
            f"The model has {depth} layers, but no file holds a tensor of model.layers.{absent}.",
            "Download or export the model again.",
        )
    return frozenset(name for name, layer in layers.items() if layer >= depth)


def _split_experts(tensor: Tensor, source: Checkpoint) -> Iterator[Step]:
    """vllm-ascend wants a matrix per expert; transformers 5 stacks them, with gate above up."""
    fused = _FUSED_EXPERTS.fullmatch(tensor.name)
    if not fused:
        yield Step(tensor.name, tensor.shape, tensor)
        return
    members, hidden_axis = (["down_proj"], 1) if fused[2] == "down_proj" else (["gate_proj", "up_proj"], 2)
    shape, hidden = tensor.shape, source.config.get("hidden_size")
    if len(shape) != 3 or 0 in shape or shape[1] % len(members) or hidden not in (None, shape[hidden_axis]):
        raise tensor.fault(f"{list(shape)} is not [experts, outputs, inputs] for a hidden_size of {hidden}.")
    rows = shape[1] // len(members)
    for position in range(shape[0] * len(members)):
        expert, member = divmod(position, len(members))
        name = f"{fused[1]}.{expert}.{members[member]}.weight"
        if name in source.tensors:
            raise tensor.fault(f"{name} is stored on its own as well.", "Remove the stale file.")
        yield Step(name, (rows, shape[2]), tensor, position * rows)


def _quantize_if_listed(step: Step, family: Family) -> Step:
    module, _, kind = step.name.rpartition(".")
    if kind != "weight" or module.rpartition(".")[2] not in family.quantized:
        return step
    if step.source.dtype not in ("BF16", "F16", "F32", FP8):
        raise step.source.fault(
            f"{step.source.dtype} cannot be quantized; the model may be already quantized.",
            "Start from the BF16, FP16, F32 or block FP8 model.",
        )
    if len(step.shape) != 2 or not math.prod(step.shape):
        raise step.source.fault(f"A linear layer's weight is a matrix with values, not {list(step.shape)}.")
    return Step(step.name, step.shape, step.source, step.first_row, quantized=True)


def _pack(stem: str, steps: Iterable[Step]) -> dict[str, list[Step]]:
    """Follow the source's shards, so that replacing one of them redoes little."""
    groups: list[list[Step]] = []
    size = 0
    for step in steps:
        size += step.size
        if not groups or size > _LARGEST_SHARD or step.source.path is not groups[-1][-1].source.path:
            groups.append([])
            size = step.size
        groups[-1].append(step)
    return {f"{stem}-{number:05}-of-{len(groups):05}.safetensors": group for number, group in enumerate(groups, 1)}


def _index(shards: dict[str, list[Step]]) -> dict[str, Any]:
    return {
        "metadata": {"total_size": sum(step.size for steps in shards.values() for step in steps)},
        "weight_map": {spec.name: file for file, steps in shards.items() for step in steps for spec in step.outputs},
    }
