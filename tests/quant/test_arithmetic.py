import math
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


@pytest.mark.parametrize("fp8", [False, True])
def test_small_tensors_of_any_shape_share_a_read(tmp_path, fp8):
    block, stored, expected = (4, 8), {}, {}
    for number, shape in enumerate(np.random.default_rng(0).integers(1, 30, (60, 2)).tolist()):
        name = f"model.layers.{number}.{'norm' if number % 7 == 3 else 'up_proj'}.weight"
        stored |= (own := ref.fp8_noise(name, *shape, block=block) if fp8 else {name: ref.noise(*shape)})
        weight = ref.expanded(*own.values(), block) if fp8 else own[name]
        expected |= ref.quantized(name, weight) if "proj" in name else {name: weight}
    stored = dict(sorted(stored.items(), key=lambda item: item[1].dtype))  # as the safetensors library orders them
    assert converted(quantize, tmp_path, stored, **(ref.fp8_config(block) if fp8 else {})) == expected


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
def test_the_error_table_agrees_with_the_written_weights(tmp_path, dtype):
    outlier = np.random.default_rng(0).normal(size=(20, 9000))
    outlier[:, 5] = 400
    experts = [f"model.layers.10.mlp.experts.{number}.up_proj.weight" for number in range(3)]
    weights = {name: ref.noise(20, 9000, dtype=dtype, seed=seed) for seed, name in enumerate([*experts, NAME])}
    weights |= {experts[1]: ref.rounded(dtype, outlier)}
    weights |= {"model.layers.9.mlp.up_proj.weight": ref.rounded(dtype, np.zeros((2, 2)))}
    result = converted(quantize, tmp_path, weights)

    def error(*names):
        lost = [result[name].values * result[f"{name}_scale"].values - weights[name].values for name in names]
        whole = [weights[name].values for name in names]
        return pytest.approx(math.hypot(*map(np.linalg.norm, lost)) / math.hypot(*map(np.linalg.norm, whole)), 0.01)

    worst = {"worst": experts[1], "worst_error": error(experts[1])}
    assert ref.load_json(tmp_path / "out/quantization_error.json") == {
        "error": error(*weights),
        "layers": [
            {"layer": "model.layers.0.mlp.up_proj", "tensors": 1, "error": error(NAME)},
            {"layer": "model.layers.9.mlp.up_proj", "tensors": 1, "error": 0},
            {"layer": "model.layers.10.mlp.experts", "tensors": 3, "error": error(*experts), **worst},
        ],
    }
