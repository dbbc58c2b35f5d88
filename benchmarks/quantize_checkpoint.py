"""Write the random checkpoints of quantize.py: Qwen3-30B-A3B with fewer layers, a shard to a layer."""

import argparse
import functools
import json
import math
from pathlib import Path

import numpy as np

HIDDEN, HEADS, KEY_HEADS, HEAD, VOCABULARY, EXPERTS, INNER = 2048, 32, 4, 128, 151936, 128, 768

Shapes = dict[str, tuple[int, ...]]


def layer(number: int, experts: int, inner: int, width: int) -> Shapes:
    shapes: Shapes = {
        "input_layernorm": (HIDDEN,),
        "post_attention_layernorm": (HIDDEN,),
        "mlp.gate": (experts, HIDDEN),
        "self_attn.q_proj": (HEADS * HEAD, HIDDEN),
        "self_attn.o_proj": (HIDDEN, HEADS * HEAD),
        **{f"self_attn.{name}_proj": (KEY_HEADS * HEAD, HIDDEN) for name in "kv"},
        **{f"self_attn.{name}_norm": (HEAD,) for name in "qk"},
    }
    for expert in range(experts):
        shapes |= {f"mlp.experts.{expert}.{name}_proj": (inner, width) for name in ("gate", "up")}
        shapes[f"mlp.experts.{expert}.down_proj"] = (width, inner)
    return {f"model.layers.{number}.{name}.weight": shape for name, shape in sorted(shapes.items())}


@functools.cache
def noise(dtype: str, shape: tuple[int, ...]) -> bytes:
    rng, count = np.random.default_rng(shape), min(math.prod(shape), 1 << 23)
    if dtype == "F8_E4M3":
        values = rng.integers(0, 127, count, np.uint8) | rng.integers(0, 2, count, np.uint8) << 7
    elif dtype == "F32":
        values = rng.uniform(1e-4, 1e-3, count).astype(np.float32)
    else:
        values = ((rng.standard_normal(count, np.float32) / 50).view(np.uint32) >> 16).astype(np.uint16)
    return np.resize(values, shape).tobytes()


def write_shard(path: Path, shapes: Shapes, fp8: bool) -> list[str]:
    tensors = {name: ("F8_E4M3" if fp8 and "_proj" in name else "BF16", shape) for name, shape in shapes.items()}
    scales = {name: shape for name, (dtype, shape) in tensors.items() if dtype == "F8_E4M3"}
    tensors = {f"{name}_scale_inv": ("F32", tuple(-(-n // 128) for n in scales[name])) for name in scales} | tensors
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    end = 0
    for name, (dtype, shape) in tensors.items():
        start, end = end, end + len(noise(dtype, shape))
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.writelines([len(text).to_bytes(8, "little"), text, *(noise(*form) for form in tensors.values())])
    return list(tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--layers", type=int, required=True)
    parser.add_argument("--tensors", type=int, help="about the same bytes in this many, smaller experts")
    parser.add_argument("--fp8", action="store_true")
    arguments = parser.parse_args()
    folder, layers = arguments.folder, arguments.layers
    experts = -(-arguments.tensors // (3 * layers)) if arguments.tensors else EXPERTS
    width = 256 if arguments.tensors else HIDDEN  # or the rows of down_proj would have a dozen values
    inner = round(INNER * EXPERTS * HIDDEN / experts / width)

    ends: Shapes = {f"{name}.weight": (VOCABULARY, HIDDEN) for name in ("model.embed_tokens", "lm_head")}
    shards = [
        *(layer(number, experts, inner, width) for number in range(layers)),
        ends | {"model.norm.weight": (HIDDEN,)},
    ]
    folder.mkdir()
    index: dict[str, str] = {}
    for number, shapes in enumerate(shards, 1):
        name = f"model-{number:05}-of-{len(shards):05}.safetensors"
        index |= dict.fromkeys(write_shard(folder / name, shapes, arguments.fp8), name)
    config = {
        "architectures": ["Qwen3MoeForCausalLM"],
        "model_type": "qwen3_moe",
        "torch_dtype": "bfloat16",
        "vocab_size": VOCABULARY,
        "hidden_size": HIDDEN,
        "head_dim": HEAD,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KEY_HEADS,
        "num_hidden_layers": layers,
        "num_experts": experts,
        "moe_intermediate_size": inner,
    } | ({"quantization_config": {"quant_method": "fp8", "weight_block_size": [128, 128]}} if arguments.fp8 else {})
    documents = {
        "config.json": config,
        "model.safetensors.index.json": {"metadata": {}, "weight_map": index},
        # msmodelslim loads a tokenizer even when it has no text to read.
        "tokenizer_config.json": {"tokenizer_class": "ByT5Tokenizer"},
    }
    for name, value in documents.items():
        (folder / name).write_text(json.dumps(value))


if __name__ == "__main__":
    main()
