"""The two W8A8 formats: their file names, and the JSON files that tell a loader what was written."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jumar.quant.checkpoint import CONFIG, DESCRIPTION, INDEX, MTP_COUNTS, Checkpoint
from jumar.quant.families import Family
from jumar.runtime.shards.order import Shard

FLOAT, STATIC, DYNAMIC = "FLOAT", "W8A8", "W8A8_DYNAMIC"

_QUANTIZATION_KEYS = ("quantization_config", "quantize", "mla_quantize", "moe_quantize", "mtp_quantize")

Documents = dict[str, dict[str, Any]]


@dataclass(frozen=True)
class Format:
    stem: str
    per_row: tuple[str, ...]
    documents: Callable[[Checkpoint, Family, list[Shard], dict[str, str]], Documents]


def index_of(shards: list[Shard]) -> dict[str, Any]:
    files: dict[str, str] = {}
    for shard in shards:
        files |= dict.fromkeys(shard.entries, shard.name)
    return {"metadata": {"total_size": sum(shard.size for shard in shards)}, "weight_map": files}


def float_config(source: Checkpoint) -> dict[str, Any]:
    config = {key: value for key, value in source.config.items() if key not in _QUANTIZATION_KEYS}
    if source.block_scales:
        config |= {key: "bfloat16" for key in ("dtype", "torch_dtype") if key in config}
    return config


def without_mtp(config: dict[str, Any]) -> dict[str, Any]:
    return config | {key: 0 for key in MTP_COUNTS if key in config}


def _mtp_names(source: Checkpoint, shards: list[Shard]) -> list[str]:
    return [step.name for shard in shards for step in shard.steps if step.source in source.mtp] if source.mtp else []


def _modelslim(source: Checkpoint, family: Family, shards: list[Shard], kinds: dict[str, str]) -> Documents:
    index, mtp = index_of(shards), _mtp_names(source, shards)
    config = (float_config(source) if mtp else without_mtp(float_config(source))) | {"quantize": "w8a8_dynamic"}
    if latent := next((kind for name, kind in kinds.items() if ".kv_a_proj_with_mqa." in name), None):
        config["mla_quantize"] = latent.lower()  # plain "w8a8" announces static attention
    if any(name in kinds for name in mtp):
        config["mtp_quantize"] = "w8a8_dynamic"

    # The head is looked up even when it is tied to the embedding and so not stored.
    description: dict[str, Any] = dict.fromkeys(index["weight_map"], FLOAT)
    description |= dict.fromkeys(["lm_head.weight", *family.also_described], FLOAT) | kinds
    for shard in shards:
        for name in list(shard.entries)[len(shard.steps) :]:
            description[name] = DYNAMIC
    description.update(version="1.0.0", model_quant_type=DYNAMIC, metadata={}, group_size=0, optional={})
    return {"quant_model_weights.safetensors.index.json": index, DESCRIPTION: description, CONFIG: config}


def _compressed_tensors(source: Checkpoint, _: Family, shards: list[Shard], kinds: dict[str, str]) -> Documents:
    matrices = (step.name for shard in shards for step in shard.steps if len(step.shape) == 2)
    spared = [name.removesuffix(".weight") for name in matrices if name.endswith(".weight") and name not in kinds]
    int8 = {"num_bits": 8, "type": "int", "symmetric": True}
    group = {
        "targets": ["Linear"],
        "weights": int8 | {"strategy": "channel", "dynamic": False},
        "input_activations": int8 | {"strategy": "token", "dynamic": True},
    }
    settings = {
        "quant_method": "compressed-tensors",
        "format": "int-quantized",
        "quantization_status": "compressed",
        "config_groups": {"group_0": group},
        "ignore": sorted({*spared, "lm_head"}),
    }
    config = float_config(source) if _mtp_names(source, shards) else without_mtp(float_config(source))
    return {INDEX: index_of(shards), CONFIG: config | {"quantization_config": settings}}


FORMATS = {
    "modelslim": Format("quant_model_weights", ("_scale", "_offset"), _modelslim),
    "compressed-tensors": Format("model", ("_scale",), _compressed_tensors),
}
