"""The peers of quantize.py, each in its own environment: quantize_peers.py FUNCTION SOURCE OUTPUT"""

import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

Shard = dict[str, torch.Tensor]


def _loop(convert: Callable[[str, Shard], Iterator[tuple[str, torch.Tensor]]], source: Path, output: Path) -> None:
    output.mkdir()
    for path in source.glob("*.safetensors"):
        shard = load_file(path)
        save_file(dict(pair for name in shard for pair in convert(name, shard)), output / path.name)


def _quantized(name: str, shard: Shard) -> Iterator[tuple[str, torch.Tensor]]:
    weight = shard[name]
    if name.endswith("_proj.weight"):
        scale = weight.abs().amax(dim=1, keepdim=True).div(127).clamp(min=2**-23)
        weight = weight.div(scale).round_().clamp_(-128, 127).char()
        yield f"{name}_scale", scale.float()
        yield f"{name}_offset", torch.zeros(len(scale), 1)
    yield name, weight


def _expanded(name: str, shard: Shard) -> Iterator[tuple[str, torch.Tensor]]:
    if (scales := shard.get(f"{name}_scale_inv")) is not None:
        blocks = shard[name].float().view(len(scales), 128, -1, 128)
        yield name, blocks.mul_(scales[:, None, :, None]).view(shard[name].shape).bfloat16()
    elif not name.endswith("_scale_inv"):
        yield name, shard[name]


def torch_quantize(source: Path, output: Path) -> None:
    _loop(_quantized, source, output)


def torch_dequantize(source: Path, output: Path) -> None:
    _loop(_expanded, source, output)


def llm_compressor_quantize(source: Path, output: Path) -> None:
    """Its fastest mode, which builds no model."""
    from llmcompressor import model_free_ptq

    spared = ["lm_head", "re:.*embed_tokens$", "re:.*mlp.gate$", "re:.*norm$"]
    workers = len(os.sched_getaffinity(0))
    model_free_ptq(str(source), str(output), scheme="W8A8", ignore=spared, max_workers=workers, device="cpu")


def msmodelslim_quantize(source: Path, output: Path) -> None:
    """`msmodelslim quant`, with every projection dynamic and no calibration."""
    from msmodelslim.cli.__main__ import main

    int8 = {"dtype": "int8", "symmetric": True, "method": "minmax"}
    rule = {
        "type": "linear_quant",
        "qconfig": {"act": int8 | {"scope": "per_token"}, "weight": int8 | {"scope": "per_channel"}},
        "include": ["*_proj", "*_proj_with_mqa"],
        "exclude": ["*kv_b_proj"],
    }
    spec = {"process": [rule], "save": [{"type": "ascendv1_saver", "part_file_size": 4}]}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as recipe:
        json.dump({"apiversion": "modelslim_v1", "spec": spec}, recipe)
        recipe.flush()
        sys.argv[1:] = ["quant", "--device=cpu", "--model_type=default", f"--config_path={recipe.name}"]
        sys.argv += [f"--model_path={source}", f"--save_path={output}"]
        main()


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(Path, sys.argv[2:]))
