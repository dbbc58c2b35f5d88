"""A model without its multi-token prediction layers."""

from pathlib import Path

from jumar.quant.checkpoint import INDEX, read_checkpoint
from jumar.quant.convert import converting
from jumar.quant.destination import tidy
from jumar.quant.plan import copied
from jumar.runtime.shards.order import UNFINISHED, Shard
from jumar.store.files import require_space, write_json


def drop_prediction_layers(source: Path, folder: Path, verified: dict[Path, str]) -> set[str]:
    """Megatron's bridges save a shard only if training produced every tensor that the index lists for it.

    Returns the files that must not be linked. Only a shard that mixes both kinds of layer is copied.
    """
    checkpoint = read_checkpoint(source)
    if not checkpoint.mtp:
        return set()
    from jumar.runtime.shards.writer import Writer  # imports numba

    stored = [*checkpoint.tensors.items(), *checkpoint.block_scales.items()]
    kept = [tensor for name, tensor in stored if name not in checkpoint.mtp]
    touched = {tensor.path.name for name, tensor in stored if name in checkpoint.mtp}
    (folder / UNFINISHED).mkdir(exist_ok=True)
    with converting(folder):
        for name in sorted(touched):
            if steps := [copied(tensor) for tensor in kept if tensor.path.name == name]:
                require_space(folder, (shard := Shard(name, steps)).size, "The model without its prediction layer")
                verified[folder / name] = Writer().write(shard, folder).checksum
    tidy(folder)
    index = {"metadata": {"total_size": sum(t.size for t in kept)}, "weight_map": {t.name: t.path.name for t in kept}}
    write_json(folder / INDEX, index)
    return {INDEX, *touched}
