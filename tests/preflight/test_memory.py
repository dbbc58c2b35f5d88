import json
from dataclasses import replace

import pytest

from jumar.errors import JumarError
from jumar.preflight.bare import check_command
from jumar.preflight.devices import GIB, device_named
from jumar.preflight.engine import engine_of
from jumar.preflight.footprint import cache_per_token
from jumar.preflight.memory import training_memory
from jumar.preflight.model import known_models
from jumar.preflight.planner import plan_layouts
from jumar.preflight.shape import read_config, shape_of

BASE = "algorithm.adv_estimator=grpo R.name=vllm R.n=4 A.use_dynamic_bsz=True trainer.save_freq=1"
MEGATRON = f"model_engine=megatron {BASE}"
# Counted by transformers on the meta device, or for Pangu by its makers.
PARAMETERS = {
    "Qwen3-8B": 8_190_735_360,
    "Qwen3-30B-A3B": 30_532_122_624,
    "DeepSeek-V3": 671_026_404_352,
    "Qwen2.5-0.5B": 494_032_768,
}


@pytest.mark.parametrize("name", PARAMETERS)
def test_parameters_are_counted(models, name):
    assert shape_of(read_config(models / name)).parameters == PARAMETERS[name]


def test_another_familys_names_and_a_nested_config_give_the_same_shape():
    config = known_models()["openpangu/openPangu-Ultra-MoE-718B-model"]
    names = {
        "n_routed_experts": "num_routed_experts",
        "n_shared_experts": "num_shared_experts",
        "first_k_dense_replace": "num_dense_layers",
    }
    names |= {
        "q_lora_rank": "attention_q_lora_dim",
        "kv_lora_rank": "attention_kv_lora_dim",
        "qk_nope_head_dim": "attention_qk_dim",
    }
    names |= {"qk_rope_head_dim": "attention_qk_rope_dim", "v_head_dim": "attention_v_dim"}
    assert shape_of({names.get(key, key): value for key, value in config.items()}) == shape_of(config)
    assert shape_of(config).parameters == pytest.approx(718e9, rel=0.005)
    assert shape_of({"model_type": "with_vision", "text_config": config | {"tie_word_embeddings": False}}) == replace(
        shape_of(config), exact=False
    )


@pytest.fixture
def run(command):
    return lambda text, **place: check_command(command(text, **{"device": "A2"} | place)).runs[0]


def parts(run, name):
    return [phase.parts for phase in training_memory(run).phases if phase.name == name]


def test_the_devices_together_hold_each_parameter_once(run):
    made = run(f"{MEGATRON} M.pipeline_model_parallel_size=2 M.expert_model_parallel_size=4", model="Qwen3-30B-A3B")
    assert 4 * sum(each["optimizer"] for each in parts(made, "update")) == pytest.approx(12 * made.shape.parameters)
    [sharded] = parts(run(BASE), "update")
    assert 8 * (sharded["weights"] + sharded["gradients"] + sharded["optimizer"]) == 16 * PARAMETERS["Qwen3-8B"]


def test_offloading_moves_memory_and_recomputation_saves_it(run):
    plain, offloaded = run(MEGATRON), run(f"{MEGATRON} M.param_offload=True M.optimizer_offload=True")
    assert {"weights", "gradients", "optimizer"} <= set(parts(plain, "rollout")[0]) - set(
        parts(offloaded, "rollout")[0]
    )
    assert training_memory(offloaded).host["optimizer"] == 8 * parts(plain, "update")[0]["optimizer"]
    assert parts(offloaded, "update") == parts(plain, "update")  # it comes back for the update
    recomputed = run(f"{MEGATRON} O.recompute_granularity=full O.recompute_method=uniform O.recompute_num_layers=1")
    assert parts(recomputed, "update")[0]["activations"] < parts(plain, "update")[0]["activations"] / 10


@pytest.mark.parametrize(
    ("model", "tensor", "size"),
    [("Qwen3-8B", 2, 36 * 2 * 4 * 128 * 2), ("Qwen3-30B-A3B", 8, 48 * 2 * 128 * 2), ("DeepSeek-V3", 8, 61 * 576 * 2)],
)
def test_a_tokens_cache(run, model, tensor, size):
    assert cache_per_token(engine_of(run(f"{BASE} R.tensor_model_parallel_size={tensor}", model=model))) == size


def test_the_beginners_guide_is_refused_for_each_of_its_faults(check, words):
    text = (
        "algorithm.adv_estimator=grpo data.train_batch_size=8 A.ppo_mini_batch_size=8 "
        "A.ppo_micro_batch_size_per_gpu=1 A.strategy=megatron"
    )
    text += " O.use_flash_attn=True R.tensor_model_parallel_size=4 R.pipeline_model_parallel_size=4 R.name=vllm R.n=5"
    findings = check(text, "DeepSeek-V3", (1, 16), "ascend-vllm013", "A2")
    errors = {each.rule: each for each in findings if each.level == "error"}
    assert {"model-memory", "rollout-pipeline", "unknown-key"} <= set(errors)
    assert "1,249.9 GiB" in errors["model-memory"].cause and "1,024.0 GiB" in errors["model-memory"].cause
    assert [*errors["unknown-key"].keys] == words("O.use_flash_attn")


def test_host_memory_is_judged_when_it_is_known(command):
    made = command(f"{BASE} A.fsdp_config.optimizer_offload=True")
    rules = [
        {
            each.rule
            for each in check_command(
                replace(made, device=replace(device_named("A2"), host_memory=size * GIB))
            ).findings
        }
        for size in (64, 512)
    ]
    assert rules[0] - rules[1] == {"host-memory"}


@pytest.mark.parametrize(
    ("written", "size"),
    [
        ("a2", 64),
        ("A2-32", 32),
        ("a2_32gb", 32),
        ("A2-64GB", 64),
        ("A3", 64),
        ("80GB", 80),
        ("96", 96),
        ("141 GiB", 141),
    ],
)
def test_a_device_is_named_or_sized(written, size):
    assert device_named(written).memory == size * GIB


# Tensor, pipeline, context, expert and expert-tensor sizes, then the rollout's tensor and data sizes.
# From MindSpeed-RL's guide, and from verl's docs/perf/dpsk.md, examples/grpo_trainer and examples/ascend_extras.
PUBLISHED = [
    ("DeepSeek-V3.2-Exp", "A3", 16, [(8, 16, 1, 16, 1)], (64, 1)),
    ("GLM-5", "A3", 32, [(8, 8, 1, 64, 1)], (8, 8)),
    ("DeepSeek-V3", "96GB", 12, [(8, 12, 1, 8, 1)], (32, 1)),
    ("DeepSeek-V3", "96GB", 64, [(1, 16, 1, 32, 1)], (32, 1)),
    ("Qwen3-235B", "A3", 16, [(2, 16, 8, 16, 1)], (4, 32)),
    ("Qwen3-235B", "96GB", 4, [(4, 8, 1, 4, 1)], (8, 1)),
    ("Qwen3-30B-A3B", "A3", 1, [(4, 1, 1, 4, 4), (4, 4, 1, 4, 1)], (4, 1)),
    ("Qwen3-30B-A3B", "96GB", 1, [(1, 1, 1, 8, 1)], (4, 1)),
    ("Qwen3-8B", "A2", 1, [(2, 2, 1, 1, 2), (1, 1, 1, 1, 1)], (2, 1)),
]


@pytest.mark.parametrize(("model", "device", "nodes", "layouts", "rollout"), PUBLISHED)
def test_published_layouts_are_among_those_that_fit(command, model, device, nodes, layouts, rollout):
    asked = command("", model, (nodes, None), device=device)
    found = plan_layouts(replace(asked, device=replace(asked.device, host_memory=2048 * GIB)))
    names = ("tensor", "pipeline", "context", "expert", "expert_tensor")
    assert set(layouts) <= {tuple(choice.sizes[name] for name in names) for choice in found.choices}
    assert rollout in {(each.sizes["tensor"], each.sizes["data"]) for each in found.rollouts}
    assert found.fewest_nodes <= nodes


@pytest.mark.parametrize(
    ("text", "model", "stack"),
    [
        ("", "GLM-5", "ascend-glm5"),
        ("A.use_kl_loss=True", "Qwen3-30B-A3B", "ascend-vllm011"),
        ("A.use_dynamic_bsz=True data.max_response_length=30000 data.train_batch_size=24", "Qwen3-8B", "ascend-verl09"),
        ("", "Qwen2.5-0.5B", "cuda"),
        (
            "M.expert_tensor_parallel_size=2 R.tensor_model_parallel_size=4 R.expert_parallel_size=4",
            "Qwen3-30B-A3B",
            "ascend-vllm013",
        ),
    ],
)
def test_planned_overrides_pass_the_check_and_one_host_fewer_has_none(command, text, model, stack):
    asked = command(text, model, (None, None), stack, "A2")
    found = plan_layouts(asked)
    assert found.nodes == found.fewest_nodes
    for choice in [*found.choices[:3], found.choices[-1]]:
        findings = check_command(replace(asked, words=found.overrides(choice))).findings
        assert {each.rule for each in findings} <= {"no-checkpoints", "weight-layout"}, found.overrides(choice)
    assert found.nodes == 1 or not plan_layouts(replace(asked, nodes=found.nodes - 1)).choices


@pytest.mark.parametrize(
    ("content", "cause"),
    [("{", "not valid JSON"), ("[]", "not a JSON object"), ('{"n_layers": 2}', "no `hidden_size`")],
)
def test_a_config_that_cannot_be_used_is_named(command, tmp_path, content, cause):
    (tmp_path / "config.json").write_text(content)
    with pytest.raises(JumarError, match=cause):
        plan_layouts(replace(command("", device="A2"), model=tmp_path))


def test_a_config_reads_the_same_with_a_byte_order_mark(models, tmp_path):
    config = read_config(models / "GLM-5")
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "config.json").write_text(json.dumps(config, indent=1), encoding=encoding, newline="\r\n")
        assert read_config(tmp_path) == config
