import math

import pytest

from jumar.errors import JumarError
from jumar.quant import plan
from jumar.quant.convert import quantize
from jumar.quant.shard import read_header

from . import reference as ref

LATENT = "self_attn.q_a_proj self_attn.q_b_proj self_attn.kv_a_proj_with_mqa self_attn.o_proj"
ATTENTION = "self_attn.q_proj self_attn.k_proj self_attn.v_proj self_attn.o_proj"
MLP = "mlp.gate_proj mlp.up_proj mlp.down_proj"
EXPERTS = "mlp.experts.0.gate_proj mlp.experts.11.down_proj mlp.shared_experts.up_proj"
SPARED = "self_attn.kv_b_proj mlp.gate eh_proj shared_head.head"
INDEXER = "self_attn.indexer.wk self_attn.indexer.weights_proj"
UP = "model.layers.0.mlp.up_proj.weight"


def layer(modules, number=0):
    return {f"model.layers.{number}.{module}.weight": ref.noise(4, 8) for module in modules.split()}


@pytest.mark.parametrize(
    ("model_type", "int8", "floats"),
    [
        ("llama", f"{ATTENTION} mlp.gate_proj mlp.up_proj", "mlp.down_proj"),
        ("qwen2", f"{ATTENTION} {MLP}", ""),
        ("qwen3", f"{ATTENTION} {MLP}", ""),
        ("qwen3_moe", f"{ATTENTION} {EXPERTS}", "mlp.gate"),
        ("deepseek_v3", f"{LATENT} self_attn.q_proj {MLP} {EXPERTS}", SPARED),
        ("deepseek_v32", f"{LATENT} {EXPERTS}", f"{SPARED} {INDEXER} self_attn.indexer.wq_b"),
        ("glm_moe_dsa", f"{LATENT} {EXPERTS} self_attn.indexer.wq_b", f"{SPARED} {INDEXER}"),
        ("pangu_ultra_moe", f"{LATENT} {EXPERTS}", SPARED),
    ],
)
def test_each_family_quantizes_its_layers_and_keeps_all_else(tmp_path, model_type, int8, floats):
    kept = layer(floats) | {
        "model.embed_tokens.weight": ref.noise(9, 8),
        "lm_head.weight": ref.noise(9, 8, seed=1),
        "model.layers.0.self_attn.q_proj.bias": ref.noise(3),
        "scalar": ref.as_stored("I64", -1),
        "empty": ref.noise(0, 4),
    }
    quantize(ref.save_model(tmp_path / "in", layer(int8), kept, model_type=model_type), tmp_path / "out")

    integers = {
        key: value for name, weight in layer(int8).items() for key, value in ref.quantized(name, weight).items()
    }
    assert ref.load_tensors(tmp_path / "out") == integers | kept
    description = ref.load_json(tmp_path / "out/quant_model_description.json")
    assert description.items() >= (dict.fromkeys(integers, "W8A8_DYNAMIC") | dict.fromkeys(kept, "FLOAT")).items()
    config = ref.load_json(tmp_path / "out/config.json")
    assert config["quantize"] == "w8a8_dynamic"
    assert config.get("mla_quantize") == ("w8a8_dynamic" if LATENT in int8 else None)


@pytest.mark.parametrize("count_key", ["num_nextn_predict_layers", "num_mtp_layers"])
@pytest.mark.parametrize(
    ("mtp", "dtype", "announced", "count"),
    [("quantize", "I8", "w8a8_dynamic", 1), ("float", "BF16", None, 1), ("drop", None, None, 0)],
)
def test_the_config_says_what_became_of_the_mtp_layer(tmp_path, count_key, mtp, dtype, announced, count):
    config = {"model_type": "deepseek_v3", "num_hidden_layers": 1, count_key: 1, "mtp_quantize": "stale"}
    source = ref.save_model(tmp_path / "in", layer(MLP), layer(f"{MLP} eh_proj", 1), **config)
    quantize(source, tmp_path / "out", mtp=mtp)
    dtypes = {name: tensor.dtype for name, tensor in ref.load_tensors(tmp_path / "out").items()}
    config = ref.load_json(tmp_path / "out/config.json")
    assert (dtypes[UP], dtypes.get("model.layers.1.mlp.up_proj.weight")) == ("I8", dtype)
    assert dtypes.get("model.layers.1.eh_proj.weight") == (dtype and "BF16")
    assert (config.get("mtp_quantize"), config[count_key]) == (announced, count)


@pytest.mark.parametrize("fp8", [False, True])
def test_fused_experts_come_out_one_by_one(tmp_path, fp8):
    experts, block = "model.layers.0.mlp.experts", (4, 4)
    stored, expected = {}, {}
    for fused, shape, members in [
        ("gate_up_proj", (3, 10, 8), ["gate_proj", "up_proj"]),
        ("down_proj", (3, 8, 5), ["down_proj"]),
    ]:
        name = f"{experts}.{fused}"
        tensors = ref.fp8_noise(name, *shape, block=block) if fp8 else {name: ref.noise(*shape)}
        stored |= tensors
        stack = ref.expanded(*tensors.values(), block) if fp8 else tensors[name]
        for expert, matrices in enumerate(stack.raw.reshape(3, len(members), -1, shape[2])):
            for member, matrix in zip(members, matrices, strict=True):
                expected |= ref.quantized(f"{experts}.{expert}.{member}.weight", ref.as_stored("BF16", matrix))
    config = ref.fp8_config(block) if fp8 else {"model_type": "qwen3_moe"}
    quantize(ref.save_model(tmp_path / "in", stored, hidden_size=8, **config), tmp_path / "out")
    assert ref.load_tensors(tmp_path / "out") == expected


def test_a_tied_head_is_described_but_not_stored(tmp_path):
    tensors = layer(MLP) | {"model.embed_tokens.weight": ref.noise(9, 8)}
    quantize(ref.save_model(tmp_path / "in", tensors, tie_word_embeddings=True), tmp_path / "out")
    assert ref.load_json(tmp_path / "out/quant_model_description.json")["lm_head.weight"] == "FLOAT"
    assert "lm_head.weight" not in ref.load_tensors(tmp_path / "out")


def test_a_folder_of_links_gives_real_copies_of_tokenizer_and_code(tmp_path):
    blobs, links, out = (
        ref.save_model(tmp_path / "blobs", layer(MLP), layer(ATTENTION)),
        tmp_path / "模 型",
        tmp_path / "out",
    )
    wanted = ["tokenizer.json", "tokenizer.model", "merges.txt", "chat_template.jinja", "modeling_x.py", "LICENSE"]
    unwanted = ["pytorch_model.bin", "pytorch_model.bin.index.json", "consolidated.safetensors"]
    for name in wanted + unwanted:
        (blobs / name).write_text(name)
    links.mkdir()
    for path in blobs.iterdir():
        (links / path.name).symlink_to(path)
    (links / "additional_chat_templates").mkdir()
    (links / "additional_chat_templates/tools.jinja").write_text("tools")
    quantize(links, out)
    copies = {name: data for name, data in ref.contents(out).items() if not name.startswith(("quant", "config", "XXH"))}
    assert copies == {name: name.encode() for name in wanted} | {"additional_chat_templates/tools.jinja": b"tools"}
    assert not any(path.is_symlink() for path in out.iterdir())


def test_one_large_file_becomes_several_indexed_shards(tmp_path, monkeypatch):
    monkeypatch.setattr(plan, "_LARGEST_SHARD", 70)
    quantize(ref.save_model(tmp_path / "in", layer(ATTENTION)), tmp_path / "out")
    index = ref.load_json(tmp_path / "out/quant_model_weights.safetensors.index.json")["weight_map"]
    assert index.keys() == ref.load_tensors(tmp_path / "out").keys()
    assert set(index.values()) == {path.name for path in (tmp_path / "out").glob("*-of-00002.safetensors")}


def test_a_repository_in_the_hubs_cache_stands_for_its_one_revision(tmp_path):
    ref.save_model(tmp_path / "models--a--b/snapshots/1", layer(MLP))
    quantize(tmp_path / "models--a--b", tmp_path / "out")
    assert ref.load_tensors(tmp_path / "out")[UP].dtype == "I8"
    ref.save_model(tmp_path / "models--a--b/snapshots/2", layer(MLP))
    with pytest.raises(JumarError, match=r"(?s)several revisions.*snapshots/2"):
        quantize(tmp_path / "models--a--b", tmp_path / "other")


def test_an_unknown_family_is_described_by_its_layers(tmp_path):
    source = ref.save_model(tmp_path / "in", layer("mixer.in_proj mixer.out_proj"), model_type="mamba")
    quantize(source, tmp_path / "out", layers=["in_proj"])
    integers = [name for name, tensor in ref.load_tensors(tmp_path / "out").items() if tensor.dtype == "I8"]
    assert integers == ["model.layers.0.mixer.in_proj.weight"]


def test_compressed_tensors_holds_the_same_values_and_ignores_the_rest(tmp_path):
    source = ref.save_model(tmp_path / "in", ref.whole_model(), model_type="deepseek_v3", quantize="stale")
    quantize(source, tmp_path / "modelslim")
    quantize(source, out := tmp_path / "out", format="compressed-tensors")
    tensors = {name: value for name, value in ref.load_tensors(tmp_path / "modelslim").items() if "_offset" not in name}
    assert ref.load_tensors(out) == tensors
    assert ref.load_json(out / "model.safetensors.index.json")["weight_map"].keys() == tensors.keys()
    config = ref.load_json(out / "config.json")
    assert config.keys() == {"model_type", "quantization_config"}
    floats = [name.removesuffix(".weight") for name, tensor in tensors.items() if tensor.dtype == "BF16"]
    assert config["quantization_config"]["ignore"] == sorted(floats)
    assert not (out / "quant_model_description.json").exists()
    with pytest.raises(JumarError, match=r"already quantized \(compressed-tensors\)"):
        quantize(out, tmp_path / "again")


def test_every_tensor_is_aligned_in_its_file_whatever_the_sizes(tmp_path):
    odd = {UP: ref.noise(3, 7), "a": ref.noise(5), "b": ref.noise(3, dtype="F32"), "c": ref.as_stored("I64", [1])}
    quantize(ref.save_model(tmp_path / "in", odd), tmp_path / "out", format="compressed-tensors")
    stored = read_header(next((tmp_path / "out").glob("*.safetensors")))
    assert [tensor.offset % (tensor.size // math.prod(tensor.shape)) for tensor in stored] == [0] * 5
