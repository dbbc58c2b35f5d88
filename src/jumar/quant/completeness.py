"""Prove from the written headers that nothing was lost: vLLM does not notice a quantized model's missing tensors."""

import math
from collections import Counter
from pathlib import Path

from jumar.errors import fault
from jumar.quant.plan import Plan
from jumar.quant.shard import read_header


def check_complete(plan: Plan, folder: Path) -> None:
    values: Counter[str] = Counter()
    for file, steps in plan.shards.items():
        stored = {tensor.name: tensor for tensor in read_header(folder / file)}
        for step in steps:
            for name, dtype, shape in step.outputs:
                tensor = stored.pop(name, None)
                if tensor is None or (tensor.dtype, tensor.shape) != (dtype, shape):
                    cause = f"The output lacks this tensor as {dtype} {list(shape)}."
                    raise fault(f"{folder / file}  {name}", cause, "Delete the destination and convert again.")
            values[step.source.name] += math.prod(step.shape)
        for tensor in stored.values():
            raise tensor.fault("The source has no such tensor.", "Delete the destination and convert again.")
    for name, tensor in plan.source.tensors.items():
        if name not in plan.dropped and values[name] != math.prod(tensor.shape):
            raise tensor.fault(f"The output holds {values[name]:,} of its {math.prod(tensor.shape):,} values.")
