"""The formats and formulas again, in plain numpy, sharing no code with the package."""

import json
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import safetensors

NUMPY_TYPES = {
    "F32": "<f4",
    "F16": "<f2",
    "BF16": "<u2",
    "I8": "i1",
    "I64": "<i8",
    "I32": "<i4",
    "F8_E4M3": "u1",
    "F8_E8M0": "u1",
}

COMPRESSED_TENSORS = ("compressed-tensors==0.21.0", "loguru==0.7.3")


class Stored(NamedTuple):
    dtype: str
    shape: tuple
    data: bytes

    @property
    def raw(self):
        return np.frombuffer(self.data, NUMPY_TYPES[self.dtype]).reshape(self.shape)

    @property
    def values(self):
        if self.dtype == "BF16":
            return (self.raw.astype(np.uint32) << 16).view(np.float32)
        return self.raw.astype(np.float32)


def as_stored(dtype, raw):
    raw = np.asarray(raw, NUMPY_TYPES[dtype])
    return Stored(dtype, raw.shape, raw.tobytes())


def rounded(dtype, values):
    values = np.asarray(values, np.float32)
    if dtype != "BF16":
        return as_stored(dtype, values)
    step = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -125) - 8)
    return as_stored(dtype, np.asarray(np.rint(values / step) * step, np.float32).view(np.uint32) >> 16)


def noise(*shape, dtype="BF16", seed=0):
    return rounded(dtype, np.random.default_rng([seed, *shape]).normal(0, 0.02, shape))


def fp8_noise(name, *shape, block=(128, 128)):
    rng = np.random.default_rng(shape)
    codes = rng.choice([code for code in range(256) if code % 128 != 127], shape)
    scales = rng.uniform(1e-5, 1e-2, (*shape[:-2], -(-shape[-2] // block[0]), -(-shape[-1] // block[1])))
    return {name: as_stored("F8_E4M3", codes), f"{name}_scale_inv": as_stored("F32", scales)}


def quantized(name, weight):
    values = weight.values
    scale = rounded(weight.dtype, np.abs(values).max(1, keepdims=True) / np.float32(127)).values
    scale = np.maximum(scale, np.float32(2**-23))
    integers = np.clip(np.rint(rounded(weight.dtype, values / scale).values), -128, 127)
    return {
        name: as_stored("I8", integers),
        f"{name}_scale": as_stored("F32", scale),
        f"{name}_offset": as_stored("F32", np.zeros_like(scale)),
    }


def expanded(weight, scales, block=(128, 128)):
    codes = weight.raw.astype(int)
    exponent, mantissa = codes >> 3 & 15, codes & 7
    magnitude = np.where(exponent, (8 + mantissa) * 2.0 ** (exponent - 10), mantissa * 2.0**-9)
    factors = 2.0 ** (scales.values - 127) if scales.dtype == "F8_E8M0" else scales.values
    factors = factors.repeat(block[0], -2).repeat(block[1], -1)[..., : codes.shape[-2], : codes.shape[-1]]
    return rounded("BF16", np.where(codes & 128, -magnitude, magnitude).astype(np.float32) * factors)


def fp8_config(block=(128, 128)):
    return {"model_type": "deepseek_v3", "quantization_config": {"quant_method": "fp8", "weight_block_size": block}}


def framed(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def save_shard(path, tensors):
    header, end = {}, 0
    for name, tensor in tensors.items():
        header[name] = {"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": [end, end + len(tensor.data)]}
        end += len(tensor.data)
    path.write_bytes(framed(header, b"".join(tensor.data for tensor in tensors.values())))


def save_model(folder, *shards, **config):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps({"model_type": "qwen3", **config}))
    if len(shards) == 1:
        save_shard(folder / "model.safetensors", shards[0])
        return folder
    index = {}
    for number, tensors in enumerate(shards, 1):
        file = f"model-{number:05}-of-{len(shards):05}.safetensors"
        save_shard(folder / file, tensors)
        index |= dict.fromkeys(tensors, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))
    return folder


def load_tensors(folder):
    """Through the safetensors library, which rejects a malformed file."""
    return {
        name: Stored(entry["dtype"], tuple(entry["shape"]), bytes(entry["data"]))
        for path in folder.glob("*.safetensors")
        for name, entry in safetensors.deserialize(path.read_bytes())
    }


def load_json(path):
    return json.loads(path.read_text())


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def install(folder, *pins):
    """Packages to put on a stack's path, without changing the stack."""
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "-t", folder, *pins], check=True
    )
    return folder


def flip_last_bit(path):
    with path.open("r+b") as file:
        file.seek(-1, 2)
        last = file.read(1)[0]
        file.seek(-1, 2)
        file.write(bytes([last ^ 1]))


def whole_model(layers=1, experts=2, latent=True, **extra):
    """Every weight that vLLM builds a layer for."""
    attention = "q_a_proj q_b_proj kv_a_proj_with_mqa kv_b_proj o_proj" if latent else "q_proj k_proj v_proj o_proj"
    owners = [f"mlp.experts.{expert}" for expert in range(experts)] or ["mlp"]
    modules = [f"self_attn.{name}" for name in attention.split()] + ["input_layernorm"] + ["mlp.gate"] * bool(experts)
    modules += [f"{owner}.{name}_proj" for owner in owners for name in ("gate", "up", "down")]
    names = ["model.embed_tokens", "lm_head", *(f"model.layers.{n}.{m}" for n in range(layers) for m in modules)]
    return {f"{name}.weight": noise(8, 8, seed=seed) for seed, name in enumerate(names)} | extra
