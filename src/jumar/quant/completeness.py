"""Prove from the written headers that nothing was lost: vLLM does not notice a quantized model's missing tensors."""

import math
from pathlib import Path

from jumar.errors import fault
from jumar.quant.plan import Plan

_FIX = "Delete this file and convert again."


def check_complete(plan: Plan, folder: Path) -> None:
    values: dict[str, int] = {}
    for shard in plan.shards:
        path = folder / shard.name
        with path.open("rb") as file:
            if file.read(len(shard.opening)) != shard.opening:
                raise fault(path, "The header does not hold the names, shapes and types that the source gives.", _FIX)
        if (size := path.stat().st_size) != (due := len(shard.opening) + shard.size):
            raise fault(path, f"The file has {size:,} bytes, not {due:,}.", _FIX)
        for step in shard.steps:
            values[step.source] = values.get(step.source, 0) + math.prod(step.shape)
    for name, tensor in plan.source.tensors.items():
        if values.get(name) != math.prod(tensor.shape) and name not in plan.dropped:
            raise tensor.fault(f"The output holds {values.get(name, 0):,} of its {math.prod(tensor.shape):,} values.")
