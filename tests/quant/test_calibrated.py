"""What is made of ModelSlim's output, and that output itself from the real msmodelslim."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.project import ROOT, Workspace

from jumar.errors import JumarError
from jumar.quant.calibrated import plan_adoption
from jumar.quant.checkpoint import read_checkpoint
from jumar.quant.convert import carry_out, converting, quantize
from jumar.quant.families import FAMILIES

from . import reference as ref

HERE, DESCRIPTION = Path(__file__).parent, "quant_model_description.json"
LATENT, BIAS = "model.layers.0.self_attn.kv_a_proj_with_mqa", "model.layers.0.mlp.gate.e_score_correction_bias"
MTP_WEIGHT = "model.layers.1.self_attn.o_proj.weight"


def adopt(tmp_path, mtp="drop", tensors=None, described=None):
    """ModelSlim's output here has one static layer, and lacks the router's bias and the prediction layer."""
    config = {"model_type": "deepseek_v3", "num_hidden_layers": 1, "num_nextn_predict_layers": 1}
    source = ref.save_model(tmp_path / "in", ref.whole_model(2, **{BIAS: ref.noise(2)}), **config)
    static = {
        f"{LATENT}.weight": ref.as_stored("I8", [[1] * 8] * 8),
        f"{LATENT}.quant_bias": ref.as_stored("I32", [0] * 8),
        f"{LATENT}.deq_scale": ref.noise(8, dtype="F32"),
        **{f"{LATENT}.input_{name}": ref.noise(1) for name in ("scale", "offset")},
    }
    stored = ref.whole_model() | static | {"model.layers.0.input_layernorm.bias": ref.noise(8)} | (tensors or {})
    vendor = ref.save_model(tmp_path / "vendor", {name: tensor for name, tensor in stored.items() if tensor})
    description = {name: "W8A8" if name in static else "FLOAT" for name in stored} | (described or {})
    (vendor / DESCRIPTION).write_text(json.dumps(description))
    carry_out(plan_adoption(read_checkpoint(source), vendor, FAMILIES["deepseek_v3"], mtp), tmp_path / "out")
    return ref.load_tensors(vendor), tmp_path / "out"


@pytest.mark.parametrize(("mtp", "kind"), [("drop", None), ("float", "FLOAT"), ("quantize", "W8A8_DYNAMIC")])
def test_modelslims_tensors_are_kept_and_those_it_leaves_out_are_added(tmp_path, mtp, kind):
    vendor, out = adopt(tmp_path, mtp)
    tensors, description, config = (
        ref.load_tensors(out),
        ref.load_json(out / DESCRIPTION),
        ref.load_json(out / "config.json"),
    )
    assert tensors.items() >= (vendor | {BIAS: ref.noise(2)}).items()
    assert description.keys() >= tensors.keys()
    assert (description.get(MTP_WEIGHT), description[f"{LATENT}.deq_scale"]) == (kind, "W8A8")
    assert (config["mla_quantize"], config["num_nextn_predict_layers"]) == ("w8a8", int(mtp != "drop"))
    assert ("mtp_quantize" in config) == (mtp == "quantize")
    assert not (out / "quantization_error.json").exists()


@pytest.mark.parametrize(
    ("tensors", "described", "words"),
    [
        (
            {"model.layers.0.mlp.experts.1.up_proj.weight": None},
            {},
            "experts.1.up_proj.weight\n  ModelSlim's output lacks",
        ),
        ({f"{LATENT}.deq_scale": None}, {}, "needs `deq_scale` of shape"),
        ({f"{LATENT}.input_scale": ref.as_stored("F32", [float("nan")])}, {}, "NaN"),
        ({"lm_head.weight": ref.noise(8, 7)}, {}, "in the source"),
        ({"mtp_layer.enorm.weight": ref.noise(8)}, {}, "no such layer"),
        ({}, {f"{LATENT}.weight": "FLOAT"}, "I8, but described as FLOAT"),
        ({}, {"lm_head.weight": None}, "no entry"),
    ],
)
def test_output_that_would_load_wrongly_is_refused(tmp_path, tensors, described, words):
    with pytest.raises(JumarError, match=words), converting(tmp_path):
        adopt(tmp_path, tensors=tensors, described=described)
    assert not (tmp_path / "out/config.json").exists()


@pytest.fixture(scope="module")
def modelslim(tmp_path_factory):
    """A workspace with the `modelslim-cpu` stack, seeded models, and msmodelslim's data-free output for them."""
    workspace = Workspace.copy_to(tmp_path_factory.mktemp("modelslim") / "project")
    workspace.recipe("env", "{stack: modelslim-cpu, model: {hub: a/b}}")
    python = workspace.build("env", "env") / "venv/bin/python"
    subprocess.run([python, HERE / "modelslim_probe.py", workspace.root], cwd=workspace.root, check=True)
    return workspace


@pytest.mark.full
@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("model_type", ["qwen2", "qwen3_moe", "deepseek_v3"])
def test_the_data_free_method_equals_msmodelslim_bit_for_bit(modelslim, tmp_path, model_type, dtype):
    quantize(modelslim.root / f"awkward/{model_type}-{dtype}", tmp_path)
    own, theirs = ref.load_tensors(tmp_path), ref.load_tensors(modelslim.root / f"modelslim/{model_type}-{dtype}")
    # msmodelslim loses the router's bias, stores a tied head a second time, and widens a layer's bias.
    assert all(
        name.endswith("e_score_correction_bias") or name == "lm_head.weight" for name in own.keys() ^ theirs.keys()
    )
    assert sum(tensor.dtype == "I8" for tensor in theirs.values()) >= 14
    for name in own.keys() & theirs.keys():
        assert theirs[name] == (ref.as_stored("F32", own[name].values) if name.endswith("proj.bias") else own[name]), (
            name
        )


@pytest.mark.full
@pytest.mark.parametrize("model", ["qwen2-float16", "qwen3_moe-bfloat16", "deepseek_v3-bfloat16"])
def test_the_stage_calibrates_with_the_real_modelslim(modelslim, stack_python, tmp_path, model):
    # The second line is the tokens that are measured below: a static scale clips what calibration never saw.
    modelslim.write("prompts.txt", f"Rain fell, and the river rose.\n{bytes(range(37, 77)).decode()}\n")
    section = "{method: calibrated, calibration: {stack: modelslim-cpu, prompts: prompts.txt}}"
    modelslim.recipe("mine", f"{{stack: ascend-vllm018, model: {{path: plain/{model}}}, quantize: {section}}}")
    folder = modelslim.build("mine", "quantize")
    kinds = {name: kind for name, kind in ref.load_json(folder / DESCRIPTION).items() if name.endswith("_proj.weight")}
    assert {kind for name, kind in kinds.items() if ".mlp." in name} == {"W8A8_DYNAMIC"}
    assert {kind for name, kind in kinds.items() if ".self_attn." in name and "kv_b" not in name} == {"W8A8"}
    assert ref.load_json(folder / "config.json").get("mla_quantize") == ("w8a8" if "deepseek" in model else None)

    argv = [stack_python, HERE / "stack_probe.py", "distance", folder, modelslim.root / "plain" / model]
    assert 0 < json.loads(subprocess.check_output(argv, env=os.environ | {"PYTHONPATH": str(ROOT / "src")})) < 0.03


@pytest.mark.full
def test_compressed_experts_load_in_stock_transformers_4(modelslim, tmp_path):
    """transformers 5 stacks experts, and can do so only for FP8 and packed weights."""
    quantize(original := modelslim.root / "plain/qwen3_moe-bfloat16", tmp_path / "out", format="compressed-tensors")
    python, packages = modelslim.build("env", "env") / "venv/bin/python", ref.install(tmp_path, *ref.COMPRESSED_TENSORS)
    argv = [python, HERE / "stack_probe.py", "stock_distance", tmp_path / "out", original]
    variables = os.environ | {"PYTHONPATH": f"{ROOT / 'src'}:{packages}"}
    assert 0 < json.loads(subprocess.check_output(argv, env=variables)) < 0.03
