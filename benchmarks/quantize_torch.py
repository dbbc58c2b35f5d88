"""The peer in quantize.py: load a shard, convert it with torch, save it. quantize_torch.py CONVERSION SOURCE OUTPUT"""

import sys
from collections.abc import Iterator
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file


def quantize(shard: dict[str, torch.Tensor]) -> Iterator[tuple[str, torch.Tensor]]:
    for name, weight in shard.items():
        scale = weight.abs().amax(dim=1, keepdim=True).div(127).clamp(min=2**-23)
        yield name, weight.div(scale).round_().clamp_(-128, 127).char()
        yield f"{name}_scale", scale.float()
        yield f"{name}_offset", torch.zeros(len(scale), 1)


def dequantize(shard: dict[str, torch.Tensor]) -> Iterator[tuple[str, torch.Tensor]]:
    for name, weight in shard.items():
        if (scales := shard.get(f"{name}_scale_inv")) is not None:
            blocks = weight.float().view(len(scales), 128, -1, 128)
            yield name, blocks.mul_(scales[:, None, :, None]).view(weight.shape).bfloat16()


if __name__ == "__main__":
    convert = {"quantize": quantize, "dequantize": dequantize}[sys.argv[1]]
    source, output = map(Path, sys.argv[2:])
    output.mkdir()
    for path in source.glob("*.safetensors"):
        save_file(dict(convert(load_file(path))), output / path.name)
