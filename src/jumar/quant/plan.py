"""What a conversion will write, worked out from the source's headers alone."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from jumar.errors import fault
from jumar.quant.checkpoint import CONFIG, INDEX, Checkpoint
from jumar.quant.families import Family, family_of
from jumar.quant.formats import DYNAMIC, FORMATS, float_config, index_of
from jumar.quant.shard import Tensor
from jumar.runtime.shards.order import FP8, WIDTHS, BlockScales, Shard, Step

Mtp = Literal["quantize", "float", "drop"]

_LARGEST_SHARD = 5 * 10**9  # bounds the work that an interruption loses
# A row, and a shard's scales, are held in memory. Real layers have a tenth of these columns and rows at most.
_MOST_COLUMNS, _MOST_ROWS = 1 << 20, 1 << 24
_FUSED_EXPERTS = re.compile(r"(.*\.experts)\.(gate_up_proj|down_proj)(?:\.weight)?")
_FUSED_ENDINGS = tuple(f".experts.{name}{end}" for name in ("gate_up_proj", "down_proj") for end in ("", ".weight"))


@dataclass(frozen=True)
class Plan:
    source: Checkpoint
    shards: list[Shard]
    documents: dict[str, dict[str, Any]]  # JSON files by name
    dropped: frozenset[str] = frozenset()
    kinds: dict[str, str] = field(default_factory=dict)
    """How each int8 weight treats its input, in ModelSlim's words."""


def plan_bf16(source: Checkpoint) -> Plan:
    if not source.block_scales:
        raise fault(source.folder, "This model holds no FP8 tensor.", "Use it as it is.")
    shards = pack("model", (_expanded(tensor, source) for tensor in source.tensors.values()))
    return Plan(source, shards, {INDEX: index_of(shards), CONFIG: float_config(source)})


def plan_w8a8(source: Checkpoint, mtp: Mtp, format_name: str, layers: Sequence[str] = ()) -> Plan:
    family, format = family_of(source, layers), FORMATS[format_name]
    steps = w8a8_steps(source, source.tensors.values(), family, mtp)
    if not (kinds := {step.name: DYNAMIC for step in steps if step.quantized}):
        raise fault(
            source.folder,
            f"No tensor is named like a layer to quantize: {', '.join(sorted(family.quantized))}.",
            f"Check model_type in {CONFIG}.",
        )
    shards = pack(format.stem, steps, format.per_row)
    dropped = source.mtp if mtp == "drop" else frozenset()
    return Plan(source, shards, format.documents(source, family, shards, kinds), dropped, kinds)


def w8a8_steps(source: Checkpoint, tensors: Iterable[Tensor], family: Family, mtp: Mtp) -> list[Step]:
    steps, endings = [], tuple(f".{layer}.weight" for layer in family.quantized)
    special = frozenset() if mtp == "quantize" else source.mtp
    for tensor in tensors:
        if tensor.name not in special:
            for step in split_experts(tensor, source):
                steps.append(_quantized(step, tensor) if f".{step.name}".endswith(endings) else step)
        elif mtp == "float":
            steps += split_experts(tensor, source)
    return steps


def copied(tensor: Tensor) -> Step:
    return Step(tensor.name, tensor.shape, tensor.name, tensor.dtype, str(tensor.path), tensor.offset)


def _expanded(tensor: Tensor, source: Checkpoint, first_row: int = 0) -> Step:
    step = copied(tensor)
    if tensor.dtype == FP8:
        _require_within_limits(tensor, 1, tensor.shape[-1])
        stored = source.block_scales[tensor.name]
        place = stored.name, stored.dtype, str(stored.path), stored.offset
        step.scales = BlockScales(*place, source.block, tensor.shape[-2], first_row)
    return step


def split_experts(tensor: Tensor, source: Checkpoint) -> Iterator[Step]:
    """vllm-ascend wants a matrix per expert; transformers 5 stacks them, with gate above up."""
    if not tensor.name.endswith(_FUSED_ENDINGS) or not (fused := _FUSED_EXPERTS.fullmatch(tensor.name)):
        yield _expanded(tensor, source)
        return
    members, hidden_axis = (["down_proj"], 1) if fused[2] == "down_proj" else (["gate_proj", "up_proj"], 2)
    shape, hidden = tensor.shape, source.config.get("hidden_size")
    if len(shape) != 3 or 0 in shape or shape[1] % len(members) or hidden not in (None, shape[hidden_axis]):
        raise tensor.fault(f"{list(shape)} is not [experts, outputs, inputs] for a hidden_size of {hidden}.")
    rows = shape[1] // len(members)
    for position in range(shape[0] * len(members)):
        expert, member = divmod(position, len(members))
        step = _expanded(tensor, source, position * rows)
        step.name, step.shape = f"{fused[1]}.{expert}.{members[member]}.weight", (rows, shape[2])
        step.offset += position * rows * shape[2] * WIDTHS[tensor.dtype]
        if step.name in source.tensors:
            raise tensor.fault(f"{step.name} is stored on its own as well.", "Remove the stale file.")
        yield step


def _quantized(step: Step, tensor: Tensor) -> Step:
    if step.dtype not in ("BF16", "F16", "F32", FP8):
        raise tensor.fault(
            f"{step.dtype} cannot be quantized; the model may be already quantized.",
            "Start from the BF16, FP16, F32 or block FP8 model.",
        )
    if len(step.shape) != 2 or 0 in step.shape:
        raise tensor.fault(f"A linear layer's weight is a matrix with values, not {list(step.shape)}.")
    _require_within_limits(tensor, *step.shape)
    step.quantized = True
    return step


def _require_within_limits(tensor: Tensor, rows: int, columns: int) -> None:
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS:
        limits = f"{_MOST_ROWS:,} rows of {_MOST_COLUMNS:,} values"
        raise tensor.fault(f"{list(tensor.shape)} is beyond the largest matrix that can be converted, {limits}.")


def pack(stem: str, steps: Iterable[Step], per_row: tuple[str, ...] = ()) -> list[Shard]:
    """Follow the source's shards, so that replacing one of them redoes little."""
    groups: list[list[Step]] = []
    path, size, rows = None, 0, 0
    for step in steps:
        own_size, own_rows = step.size, step.shape[0] if step.quantized else 0
        if step.path != path or size + own_size > _LARGEST_SHARD or rows + own_rows > _MOST_ROWS:
            groups.append([])
            path, size, rows = step.path, 0, 0
        groups[-1].append(step)
        size, rows = size + own_size, rows + own_rows
    names = (f"{stem}-{number + 1:05}-of-{len(groups):05}.safetensors" for number in range(len(groups)))
    return [Shard(name, group, per_row) for name, group in zip(names, groups, strict=True)]
