"""The check of a plan against vllm-ascend's look-ups, and that check against vllm-ascend's own code."""

import ast
import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import MappingProxyType, SimpleNamespace

import pytest
from packaging.version import Version
from support.project import ROOT

from jumar.config.project import Project
from jumar.errors import JumarError
from jumar.quant.checkpoint import read_checkpoint
from jumar.quant.convert import quantize
from jumar.quant.lookups import check_lookups
from jumar.quant.plan import plan_w8a8

from . import reference as ref

DEEPSEEK = {"model_type": "deepseek_v3", "num_hidden_layers": 1, "n_routed_experts": 2}
MLP = ["gate_proj", "up_proj", "down_proj"]
PINS = {pin for name in Project(ROOT).names("stack") for pin in Project(ROOT).stack(name).value.packages}
RELEASES = sorted(pin.partition("==")[2] for pin in PINS if pin.startswith("vllm-ascend=="))


def without(ending, **options):
    return {name: tensor for name, tensor in ref.whole_model(**options).items() if ending not in name}


@pytest.mark.parametrize(
    ("tensors", "config", "options", "words"),
    [
        (without("experts.1.up_proj"), {}, {}, "model.layers.0.mlp.experts.1.up_proj\n  vllm-ascend 0.13.0 needs"),
        (ref.whole_model(), {"n_routed_experts": 10**15}, {}, "mlp.experts.2.gate_proj"),
        (ref.whole_model(), {"n_shared_experts": 1}, {}, "shared_experts.gate_proj"),
        (without("embed_tokens"), {}, {}, "model.embed_tokens"),
        (
            ref.whole_model(),
            {},
            {"layers": ["q_a_proj"]},
            "fuses this layer, which is W8A8_DYNAMIC, with self_attn.kv_a",
        ),
        (ref.whole_model(), {}, {"layers": ["down_proj"]}, "with mlp.experts.1.up_proj, which is FLOAT"),
        (ref.whole_model(), {}, {"layers": ["kv_b_proj"]}, "only in floating point"),
        (ref.whole_model(), {}, {"layers": ["lm_head", "o_proj"]}, "lm_head.weight\n  vllm-ascend 0.13.0 loads"),
        (ref.whole_model(), {}, {"format": "compressed-tensors"}, "compressed-tensors; 0.14 can"),
        (ref.whole_model(), {"model_type": "glm_moe_dsa"}, {}, "0.15 can"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_stack_could_not_load_is_refused_before_writing(tmp_path, tensors, config, options, words):
    source = ref.save_model(tmp_path / "in", tensors, **DEEPSEEK | config)
    with pytest.raises(JumarError) as caught:
        quantize(source, tmp_path / "out", vllm_ascend=Version("0.13.0"), **options)
    assert words in str(caught.value)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("absent", "release"), [("layers.0.self_attn.o_proj", None), ("layers.1.self_attn.o_proj", Version("0.18.0"))]
)
def test_a_gap_that_no_named_server_would_meet_is_a_warning(tmp_path, monkeypatch, absent, release):
    warnings = []
    monkeypatch.setattr("jumar.quant.lookups.log.warning", lambda *words: warnings.append(words))
    quantize(
        ref.save_model(tmp_path / "in", without(absent, layers=2), **DEEPSEEK), tmp_path / "out", vllm_ascend=release
    )
    assert [words[1] for words in warnings] == [f"model.{absent}"]


class Loader:
    """The functions of a release that choose a layer's method, lifted out of modules that import torch_npu."""

    def __init__(self, wheel):
        self.names = {"MappingProxyType": MappingProxyType}
        with zipfile.ZipFile(wheel) as archive:
            files = [name for name in archive.namelist() if name.startswith("vllm_ascend/quantization/")]
            nodes = [node for name in files if name.endswith(".py") for node in ast.walk(ast.parse(archive.read(name)))]
        for node in nodes:
            if isinstance(node, ast.FunctionDef) and node.name in ("is_layer_skipped_ascend", "get_linear_quant_type"):
                exec(f"from __future__ import annotations\n{ast.unparse(node)}", self.names)
            elif isinstance(node, ast.Assign | ast.AnnAssign) and ast.unparse(node).startswith(
                "packed_modules_model_m"
            ):
                self.names["fused"] = ast.literal_eval(node.value)

    def kind(self, description, model_type, prefix):
        of_the_model_class = {"qkv_proj": ["q_proj", "k_proj", "v_proj"], "gate_up_proj": MLP[:2]}
        of_the_model_class["experts"] = [f"experts.0.{name}" for name in MLP]
        fused = self.names.get("fused", {}).get(model_type, of_the_model_class)
        if self.names["is_layer_skipped_ascend"](SimpleNamespace(quant_description=description), prefix, fused):
            return "FLOAT"
        return self.names["get_linear_quant_type"](description, prefix, fused)


@pytest.fixture(scope="module")
def loaders(tmp_path_factory):
    def fetch(release):
        folder = tmp_path_factory.mktemp("vllm-ascend")
        tags = [f"--platform=manylinux_2_{minor}_x86_64" for minor in (17, 24, 34)]
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.10", *tags]
        subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, f"vllm-ascend=={release}"], cwd=folder, check=True
        )
        return Loader(next(folder.glob("*.whl")))

    with ThreadPoolExecutor() as pool:
        return dict(zip(RELEASES, pool.map(fetch, RELEASES), strict=True))


def prefixes(model_type, release):
    """What vLLM's model of that release asks about, and the answer that matches the stored tensors."""
    floats, int8 = [], ["self_attn.o_proj"]
    if model_type == "deepseek_v3":
        int8 += ["self_attn.q_b_proj", "mlp.experts"]
        int8 += ["self_attn.fused_qkv_a_proj"] if release >= Version("0.11rc1") else ["self_attn.q_a_proj"]
        floats += ["self_attn.kv_b_proj"]
    else:
        int8 += ["self_attn.qkv_proj", "mlp.experts" if model_type == "qwen3_moe" else "mlp.gate_up_proj"]
        floats += ["mlp.gate" if model_type == "qwen3_moe" else "mlp.down_proj"]
    ends = ["" if model_type == "llama" else "model.embed_tokens", "lm_head"]
    return {f"model.layers.0.{name}": "W8A8_DYNAMIC" for name in int8} | dict.fromkeys(
        [*ends, *(f"model.layers.0.{name}" for name in floats)], "FLOAT"
    )


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("model_type", ["llama", "qwen3_moe", "deepseek_v3"])
def test_each_stacks_vllm_ascend_agrees(tmp_path, loaders, release, model_type):
    tensors = without("lm_head", latent=model_type == "deepseek_v3", experts=0 if model_type == "llama" else 2)
    source = ref.save_model(tmp_path / "in", tensors, model_type=model_type)
    quantize(source, tmp_path / "out", vllm_ascend=Version(release))
    description = json.loads((tmp_path / "out/quant_model_description.json").read_text())
    asked = prefixes(model_type, Version(release))
    assert {prefix: loaders[release].kind(description, model_type, prefix) for prefix in asked} == asked

    stumbles = 0
    for layer in ["q_a_proj" if model_type == "deepseek_v3" else "k_proj", "up_proj", "o_proj"]:
        plan, loads, accepted = plan_w8a8(read_checkpoint(source), "drop", "modelslim", [layer]), False, False
        with suppress(ValueError):
            loads = all(
                loaders[release].kind(plan.documents["quant_model_description.json"], model_type, p) for p in asked
            )
        with suppress(JumarError):
            accepted = not check_lookups(plan, Version(release))
        assert accepted == loads, layer
        stumbles += not loads
    assert stumbles
