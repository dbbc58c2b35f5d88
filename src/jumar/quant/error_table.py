"""How far rounding moved each layer's weights: the RMS of the error over the RMS of the weights."""

import math
from typing import Any

from jumar.runtime.shards.order import Receipt, Shard

ERROR_TABLE = "quantization_error.json"


def error_table(shards: list[Shard], receipts: list[Receipt]) -> dict[str, Any]:
    """A layer's experts share one row, which also names the worst of them."""
    layers: dict[str, list[tuple[float, float, str]]] = {}
    for shard, receipt in zip(shards, receipts, strict=True):
        for step, (errors, weights) in zip(shard.steps, receipt.squares, strict=True):
            if step.quantized:
                head, experts, _ = step.name.partition(".experts.")
                layer = f"{head}.experts" if experts else head.removesuffix(".weight")
                layers.setdefault(layer, []).append((errors, weights, step.name))
    rows = []
    for layer in sorted(
        layers, key=lambda name: [part.zfill(9) if part.isdigit() else part for part in name.split(".")]
    ):
        row: dict[str, Any] = {"layer": layer, "tensors": len(layers[layer]), "error": _error(layers[layer])}
        if row["tensors"] > 1:
            worst = max(layers[layer], key=lambda tensor: tensor[1] and tensor[0] / tensor[1])
            row |= {"worst": worst[2], "worst_error": _error([worst])}
        rows.append(row)
    return {"error": _error([tensor for tensors in layers.values() for tensor in tensors]), "layers": rows}


def _error(tensors: list[tuple[float, float, str]]) -> float:
    errors, weights = math.fsum(tensor[0] for tensor in tensors), math.fsum(tensor[1] for tensor in tensors)
    # Weights far below the smallest scale all become zero.
    return round(math.sqrt(errors / max(errors, weights)), 6) if errors else 0.0
