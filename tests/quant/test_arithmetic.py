from pathlib import Path

import numpy as np
import pytest

from jumar.quant.convert import dequantize, quantize

from . import reference as ref

GOLDEN = Path(__file__).parents[3] / "shared/data/w8a8-golden"
NAME = "model.layers.0.mlp.up_proj.weight"

needs_golden = pytest.mark.skipif(not GOLDEN.is_dir(), reason="msmodelslim's own output is not at hand")


def converted(convert, tmp_path, *shards, **config):
    convert(ref.save_model(tmp_path / "in", *shards, **config), tmp_path / "out")
    return ref.load_tensors(tmp_path / "out")


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
@pytest.mark.parametrize("shape", [(1, 1), (7, 33), (1100, 1001), (2, 600_000)])
def test_weights_and_scales_follow_the_formula(tmp_path, dtype, shape):
    rng = np.random.default_rng(shape)
    weight = ref.rounded(dtype, rng.normal(size=shape) * 10 ** rng.uniform(-9, 3, (shape[0], 1)))
    assert converted(quantize, tmp_path, {NAME: weight}) == ref.quantized(NAME, weight)


@pytest.mark.parametrize(("dtype", "infinity"), [("BF16", 0x7F80), ("F16", 0x7C00)])
def test_every_finite_16_bit_value_as_the_peak_of_a_row(tmp_path, dtype, infinity):
    rng = np.random.default_rng(0)
    below = rng.integers(0, 1 << (10 if dtype == "BF16" else 13), (infinity, 32))
    below[:, 0] = 0
    bits = np.maximum(np.arange(infinity)[:, None] - below, 0) | rng.integers(0, 2, below.shape) << 15
    weight = ref.Stored(dtype, bits.shape, bits.astype("<u2").tobytes())
    assert converted(quantize, tmp_path, {NAME: weight}) == ref.quantized(NAME, weight)


@pytest.mark.parametrize(
    ("shape", "block"),
    [((128, 128), (128, 128)), ((576, 1100), (128, 128)), ((5, 70), (2, 32)), ((3, 130, 20), (128, 8))],
)
def test_fp8_expands_with_ragged_blocks_and_scales_in_another_shard(tmp_path, shape, block):
    weight, scales = ref.fp8_noise(NAME, *shape, block=block).values()
    kept = {"bias": ref.noise(5, dtype="F32")}
    shards = {NAME: weight}, {f"{NAME}_scale_inv": scales, **kept}
    result = converted(dequantize, tmp_path, *shards, **ref.fp8_config(block))
    assert result == {NAME: ref.expanded(weight, scales, block), **kept}
    assert "quantization_config" not in ref.load_json(tmp_path / "out/config.json")
    index = ref.load_json(tmp_path / "out/model.safetensors.index.json")
    assert index["weight_map"].keys() == result.keys()
    assert index["metadata"]["total_size"] == sum(len(tensor.data) for tensor in result.values())


@pytest.mark.parametrize("scales", [ref.as_stored("F8_E8M0", [[0, 120, 130]]), ref.rounded("BF16", [[0, 0.01, 3]])])
def test_narrow_fp8_scales(tmp_path, scales):
    weight = ref.fp8_noise(NAME, 9, 300)[NAME]
    result = converted(dequantize, tmp_path, {NAME: weight, f"{NAME}_scale_inv": scales}, **ref.fp8_config())
    assert result == {NAME: ref.expanded(weight, scales)}


def test_fp8_in_one_pass_equals_two(tmp_path):
    tensors = ref.fp8_noise(NAME, 700, 900) | ref.fp8_noise("model.layers.0.self_attn.kv_b_proj.weight", 130, 64)
    direct = converted(quantize, tmp_path, tensors, **ref.fp8_config())
    dequantize(tmp_path / "in", tmp_path / "bf16")
    quantize(tmp_path / "bf16", tmp_path / "two")
    assert ref.contents(tmp_path / "out") == ref.contents(tmp_path / "two")
    assert direct["model.layers.0.self_attn.kv_b_proj.weight"].dtype == "BF16"


@needs_golden
def test_w8a8_equals_msmodelslim_and_keeps_the_router_bias_it_loses(tmp_path):
    quantize(GOLDEN / "input", tmp_path)
    bias = "model.layers.1.mlp.gate.e_score_correction_bias"
    expected = ref.load_tensors(GOLDEN / "dynamic") | {bias: ref.load_tensors(GOLDEN / "input")[bias]}
    assert ref.load_tensors(tmp_path) == expected
    description = "quant_model_description.json"
    assert ref.load_json(tmp_path / description) == ref.load_json(GOLDEN / "dynamic" / description) | {bias: "FLOAT"}


@needs_golden
def test_bf16_equals_msmodelslim(tmp_path):
    dequantize(GOLDEN / "fp8-input", tmp_path)
    assert ref.load_tensors(tmp_path) == ref.load_tensors(GOLDEN / "fp8-bf16")
