"""Each rule, on a command that breaks it and on its nearest neighbour that works."""

import re
from pathlib import Path

import pytest

from jumar.preflight.judge import rule_names
from jumar.preflight.rules import RULES

BASE = (
    "algorithm.adv_estimator=grpo trainer.save_freq=5 R.name=vllm R.n=4 data.train_batch_size=64 "
    "A.ppo_mini_batch_size=32 R.max_model_len=1024"
)
DYNAMIC = f"{BASE} A.use_dynamic_bsz=True"
FIXED = f"{BASE} A.ppo_micro_batch_size_per_gpu=1 R.log_prob_micro_batch_size_per_gpu=1"
MEGATRON = f"--config-name=ppo_megatron_trainer {DYNAMIC}"
TP, PP, CP, EP, ETP, VPP = (
    f"M.{name}_parallel_size"
    for name in ("tensor_model", "pipeline_model", "context", "expert_model", "expert_tensor", "virtual_pipeline_model")
)
RTP, RDP, REP = "R.tensor_model_parallel_size", "R.data_parallel_size", "R.expert_parallel_size"
FIRST, LAST = (f"+O.num_layers_in_{end}_pipeline_stage" for end in ("first", "last"))
BUCKET = "R.checkpoint_engine.update_weights_bucket_megabytes"
MOE, SMALL = {"model": "Qwen3-30B-A3B"}, {"model": "Qwen2.5-0.5B"}
OLD, OLDEST = (
    {"stack": "ascend-vllm013", "text": f"{BUCKET}=4096"},
    {"stack": "ascend-vllm011", "variables": {"VLLM_ASCEND_ENABLE_NZ": "0"}},
)
OVERLONG = "+reward.reward_kwargs={max_resp_len:512,overlong_buffer_cfg:{enable:true}}"
ENV = "+ray_kwargs.ray_init.runtime_env.env_vars"
OFFLOAD = (
    "M.param_offload=True M.optimizer_offload=True O.recompute_granularity=full O.recompute_method=uniform "
    "O.recompute_num_layers=1"
)

# The rule (`?` for a warning), a command, the one setting whose value breaks it, a value that does not, and the place.
CASES = [
    ("known-choice", DYNAMIC, "A.loss_agg_mode=token_mean", "token-mean", {}),
    ("known-choice", DYNAMIC, "A.loss_agg_mode=token-sum", "token-mean", OLD),
    ("known-choice", DYNAMIC, "algorithm.adv_estimator=gpro", "grpo", {}),
    ("known-choice?", f"{DYNAMIC} D.external_lib=mine", "A.policy_loss.loss_mode=mine", "gspo", {}),
    ("known-choice", DYNAMIC, "trainer.logger=[console,tensorbord]", "wandb", {}),
    ("weight-source", f"{MEGATRON} M.use_dist_checkpointing=True", "M.dist_checkpointing_path=", "/weights", {}),
    ("weight-source", MEGATRON, "M.use_mbridge=False", "True", {}),
    ("wrong-type?", DYNAMIC, "data.return_raw_chat=", "True", {}),
    ("ignored-setting?", DYNAMIC, "custom_reward_function.path=mine.py", "null", {}),
    ("ignored-setting?", DYNAMIC, "A.fsdp_config.ulysses_sequence_parallel_size=2", "1", OLD),
    ("engine-config", DYNAMIC, "A.strategy=megatron", "fsdp2", {}),
    ("rollout-engine", DYNAMIC, "R.name=vlm", "vllm", {}),
    ("rollout-engine", DYNAMIC, "R.mode=sync", "async", {}),
    ("stack-lacks?", DYNAMIC, "R.name=sglang", "vllm", {}),
    ("validation-temperature", f"{DYNAMIC} R.val_kwargs.do_sample=True", "R.temperature=0", "0.7", {}),
    ("lora-rank", DYNAMIC, "D.lora_rank=1024", "512", {}),
    (
        "overlong-buffer",
        f"{DYNAMIC} reward.reward_manager.name=dapo {OVERLONG}",
        "+reward.reward_kwargs.overlong_buffer_cfg.len=513",
        "512",
        {},
    ),
    ("group-size?", DYNAMIC, "R.n=1", "2", {}),
    ("critic", f"{FIXED} critic.model.path=/critic", "algorithm.adv_estimator=gae", "rloo", {}),
    ("critic?", DYNAMIC, "algorithm.adv_estimator=gae", "rloo", {}),
    (
        "resume-path",
        f"{DYNAMIC} trainer.resume_mode=resume_path",
        "trainer.resume_from_path=/run",
        "/run/global_step_5",
        {},
    ),
    ("no-checkpoints?", DYNAMIC, "trainer.save_freq=-1", "1", {}),
    ("micro-batch-set", f"{FIXED} A.use_kl_loss=True", "F.log_prob_micro_batch_size_per_gpu=null", "1", {}),
    ("micro-batch-set", f"{MEGATRON} A.use_kl_loss=True", "F.log_prob_micro_batch_size_per_gpu=null", "1", OLD),
    ("dynamic-batches-agree", f"{FIXED} A.use_dynamic_bsz=True", "R.log_prob_use_dynamic_bsz=False", "True", {}),
    (
        "batch-ranks",
        f"{FIXED} A.ppo_mini_batch_size=1 A.ulysses_sequence_parallel_size=2",
        "data.train_batch_size=3",
        "4",
        {},
    ),
    ("mini-batch", FIXED, "A.ppo_mini_batch_size=128", "64", {}),
    ("mini-batch?", DYNAMIC, "A.ppo_mini_batch_size=48", "64", {}),
    ("mini-batch", f"{DYNAMIC} trainer.use_v1=False", "A.ppo_mini_batch_size=48", "64", {}),
    ("mini-batch?", DYNAMIC, "A.ppo_mini_batch_size=48", "64", OLD),
    ("mini-batch-ranks", DYNAMIC, "A.ppo_mini_batch_size=1", "2", {}),
    ("mini-batch-ranks?", f"{DYNAMIC} data.train_batch_size=6", "A.ppo_mini_batch_size=3", "6", OLD),
    ("micro-batch", FIXED, "A.ppo_micro_batch_size_per_gpu=3", "4", {}),
    ("micro-batch", FIXED, "R.log_prob_micro_batch_size_per_gpu=64", "32", {}),
    ("micro-batch", DYNAMIC, "A.ppo_micro_batch_size_per_gpu=3", "4", OLD),
    ("interleaved-batches", f"{MEGATRON} {PP}=4 {VPP}=3", "A.ppo_mini_batch_size=1", "2", {}),
    ("token-budget", f"{DYNAMIC} A.ulysses_sequence_parallel_size=2", "A.ppo_max_token_len_per_gpu=511", "512", {}),
    ("token-budget", f"{DYNAMIC} A.use_kl_loss=True", "F.log_prob_max_token_len_per_gpu=1023", "1024", {}),
    ("device-grid", f"{MEGATRON} {TP}=4", f"{CP}=4", "2", {}),
    ("device-grid", DYNAMIC, "A.fsdp_config.fsdp_size=3", "16", {}),
    ("expert-grid", f"{MEGATRON} {TP}=4 {EP}=8", f"{ETP}=null", "1", MOE),
    ("attention-heads", MEGATRON, f"{TP}=4", "2", SMALL),
    ("attention-heads", MEGATRON, f"{TP}=8", "4", MOE | OLD),
    ("attention-heads", DYNAMIC, "A.fsdp_config.ulysses_sequence_parallel_size=4", "2", SMALL),
    ("context-heads", f"{MEGATRON} {CP}=4", "+O.context_parallel_algo=ulysses_cp_algo", "megatron_cp_algo", SMALL),
    ("experts", MEGATRON, f"{EP}=2", "1", {}),
    ("experts", MEGATRON, f"{EP}=3", "2", MOE | {"size": (1, 6), "text": "R.n=3"}),
    ("feed-forward-width", MEGATRON, f"{ETP}=5", "2", MOE | {"size": (1, 10), "text": "R.n=5"}),
    ("sequence-parallel", f"{DYNAMIC} A.ulysses_sequence_parallel_size=2", "D.use_remove_padding=False", "True", {}),
    ("pipeline-stages", MEGATRON, f"{PP}=8", "4", {}),
    ("pipeline-stages", f"{MEGATRON} {PP}=8 {FIRST}=3", f"{LAST}=4", "3", {}),
    ("pipeline-stages", f"{MEGATRON} {PP}=2", f"{VPP}=4", "6", {}),
    ("pipeline-stages", MEGATRON, f"{VPP}=2", "null", {}),
    ("pipeline-stages", f"{MEGATRON} {PP}=2 {FIRST}=20", f"{LAST}=16", "null", OLD),
    ("pipeline-stages", f"{MEGATRON} {PP}=2", "+O.pipeline_model_parallel_layout='Et*20|t*17L'", "'Et*20|t*16L'", {}),
    (
        "recomputation",
        f"{MEGATRON} O.recompute_granularity=full O.recompute_num_layers=1",
        "O.recompute_method=null",
        "block",
        {},
    ),
    ("reference-layout?", f"{MEGATRON} A.use_kl_loss=True {TP}=2", "F.megatron.tensor_model_parallel_size=1", "2", {}),
    ("training-checkpoint?", DYNAMIC, "+D.override_config.quantization_config={quant_method:fp8}", "null", {}),
    ("rollout-grid", DYNAMIC, f"{RTP}=16", "8", {}),
    ("rollout-grid", f"{DYNAMIC} {RTP}=16", f"{RDP}=2", "1", MOE | {"size": (4, 8)}),
    ("rollout-pipeline", DYNAMIC, "R.pipeline_model_parallel_size=2", "1", {}),
    ("engine-experts", f"{DYNAMIC} {RDP}=2", f"{REP}=8", "4", MOE),
    ("engine-experts", DYNAMIC, f"{REP}=2", "1", {}),
    ("engine-heads", DYNAMIC, f"{RTP}=4", "2", SMALL),
    ("model-length", DYNAMIC, "R.max_model_len=40961", "40960", {}),
    (
        "model-length",
        f"{DYNAMIC} R.max_model_len=65536",
        "+D.override_config.max_position_embeddings=65535",
        "65536",
        {},
    ),
    ("cut-responses?", DYNAMIC, "R.max_model_len=1023", "1024", {}),
    ("batched-tokens", DYNAMIC, "R.max_num_batched_tokens=255", "256", {}),
    (
        "batched-tokens",
        f"{DYNAMIC} R.max_num_batched_tokens=512 R.max_num_seqs=8",
        "R.enable_chunked_prefill=True",
        "False",
        OLDEST,
    ),
    ("rollout-features", DYNAMIC, "R.quantization=torchao", "fp8", {}),
    ("rollout-features", DYNAMIC, "R.quantization=fp8", "ascend", {"stack": "ascend-vllm018"}),
    (
        "expandable-segments",
        DYNAMIC,
        f"{ENV}.PYTORCH_NPU_ALLOC_CONF=expandable_segments:True",
        "max_split_size_mb:2048",
        {},
    ),
    ("weight-layout", DYNAMIC, f"{ENV}.VLLM_ASCEND_ENABLE_NZ=1", "0", {}),
    ("graph-mode", f"{DYNAMIC} {ENV}.ASCEND_LAUNCH_BLOCKING=1", "R.enforce_eager=False", "True", {}),
    ("flash-comm", f"{DYNAMIC} {ENV}.VLLM_ASCEND_ENABLE_FLASHCOMM1=1", f"{REP}=1", "2", MOE),
    ("weight-bucket?", DYNAMIC, f"{BUCKET}=2373", "2374", OLD),
    (
        "device-memory",
        f"{MEGATRON} {OFFLOAD} {ETP}=1 {RTP}=8 A.ppo_max_token_len_per_gpu=1024",
        f"{EP}=1",
        "8",
        MOE | {"device": "A2", "size": (4, 8)},
    ),
    (
        "device-memory?",
        f"{DYNAMIC} A.fsdp_config.optimizer_offload=True",
        "A.ppo_max_token_len_per_gpu=65536",
        "8192",
        {"device": "A2", "text": "data.train_batch_size=512 A.ppo_mini_batch_size=512"},
    ),
    (
        "engine-memory",
        f"{DYNAMIC} A.fsdp_config={{param_offload:true,optimizer_offload:true}}",
        f"{RTP}=2",
        "4",
        MOE | {"text": "R.gpu_memory_utilization=0.4", "device": "A2", "size": (4, 8)},
    ),
    (
        "engine-memory",
        f"{DYNAMIC} {RTP}=1 R.gpu_memory_utilization=0.3",
        "R.max_model_len=null",
        "4096",
        {"device": "A2"},
    ),
    ("wrong-type", DYNAMIC, "R.n=0", "2", {}),
    ("wrong-type", MEGATRON, f"{TP}=[2]", "2", {}),
    ("syntax", DYNAMIC, "trainer.logger=console,wandb", "[console,wandb]", {}),
    ("not-judged?", DYNAMIC, "R.n=${oc.env:N}", "2", {}),
]


def options_of(place):
    return {name: value for name, value in place.items() if name != "text"}


@pytest.mark.parametrize(
    ("rule", "base", "broken", "mended", "place"), CASES, ids=[f"{case[0]} {case[2][:50]}" for case in CASES]
)
def test_a_rule_finds_its_fault_and_nothing_beside_it(check, words, rule, base, broken, mended, place):
    options, key = options_of(place), broken.partition("=")[0]
    base += f" {place.get('text', '')}"
    if "megatron" in base and "stack" not in place:
        base += " M.vanilla_mbridge=True"
    expected = (rule.rstrip("?"), "warning" if rule.endswith("?") else "error")
    assert {(each.rule, each.level) for each in check(f"{base} {broken}", **options)} == {expected}
    assert check(f"{base} {key}={mended}", **options) == []


def test_every_rule_has_a_case_and_is_documented():
    assert {rule.name for rule in RULES} - {case[0].rstrip("?") for case in CASES} == {
        "model-memory",
        "host-memory",
    }  # in test_memory
    page = (Path(__file__).parents[2] / "docs/preflight.md").read_text()
    assert [name for name in rule_names() if f"`{name}`" not in page] == []


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (f"{MEGATRON} {TP}=8", MOE),  # more ranks than KV heads
        (f"{DYNAMIC} {RTP}=8", MOE),
        (f"{MEGATRON} {TP}=4 {EP}=4 {ETP}=4", MOE | {"size": (1, 16)}),  # the expert grid lies over the same devices
        (f"{MEGATRON} {PP}=2 {FIRST}=20 {LAST}=16", {}),
        (f"{MEGATRON} {FIRST}=36 {LAST}=36", {}),
        (f"{MEGATRON} {PP}=8 +O.noop_layers='1,2,3,4'", {}),
        (f"{MEGATRON} {PP}=8 +O.num_layers=8", {}),
        (f"{MEGATRON} {PP}=8 +D.override_config.model_config.num_hidden_layers=8", {}),
        (f"{DYNAMIC} R.enable_chunked_prefill=False R.max_num_batched_tokens=512", {}),  # verl never passes this on
        (f"{DYNAMIC} A.ppo_micro_batch_size_per_gpu=3", {}),  # not read
        (f"{DYNAMIC} R.max_model_len=600 A.ppo_max_token_len_per_gpu=600", {}),  # no sequence gets longer
        (f"{FIXED} R.log_prob_micro_batch_size_per_gpu=20", OLD),  # the older workers take a short last one
        (f"{FIXED} R.log_prob_micro_batch_size_per_gpu=20 algorithm.rollout_correction.bypass_mode=True", {}),
        (f"{BASE} A.ppo_micro_batch_size=8 R.log_prob_micro_batch_size=8", OLD),
        (f"{DYNAMIC} model_engine=veomni A.veomni.param_offload=True", {"device": "A2"}),
        (f"{DYNAMIC} R.mode=sync +R.rollout_data_parallel_size=4", MOE | OLDEST),
        ("hydra.searchpath=[pkg://mine] actor@actor_rollout_ref.actor=mine A.engine.tp=2", {}),
        ("--config-path /mine --config-name mine trainer.mine=2", {}),
        (f"{DYNAMIC} D.lora_rank=32 {RTP}=8", MOE | {"device": "A2"}),
        (f"{DYNAMIC} A.strategy=fsdp2 A.fsdp_config.offload_policy=True {RTP}=8", MOE | {"device": "A2"}),
    ],
)
def test_what_works_is_not_refused(check, text, place):
    assert [each for each in check(text, **options_of(place)) if each.level == "error"] == []


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if case[0] in {rule.name for rule in RULES if rule.arithmetic}],
    ids=lambda case: case[2][:50],
)
def test_each_suggested_value_passes(check, case):
    _, base, broken, _, place = case
    options, text = (
        options_of(place),
        f"{base} {place.get('text', '')} {broken}",
    )
    fixes = " ".join(each.fix for each in check(text, **options))
    for key, value in re.findall(r"`([\w.]+)=(\d+)`", fixes.partition("Nearest that pass")[2]):
        size = options.get("size", (1, 8))
        size = {"trainer.nnodes": (int(value), size[1]), "trainer.n_gpus_per_node": (size[0], int(value))}.get(
            key, size
        )
        assert not [
            each for each in check(f"{text} ++{key}={value}", **options | {"size": size}) if each.level == "error"
        ], key


def test_an_uneven_split_is_worked_out(check, words):
    text, place = f"{MEGATRON} {PP}=16 M.vanilla_mbridge=True", {"model": "GLM-5", "size": (4, 16)}
    [finding] = check(text, **place)
    assert finding.cause == "78 layers do not divide into 16 stages."
    settings = re.findall(r"`(\+[^`]+)`", finding.fix)
    assert settings == words(f"{FIRST}=4 {LAST}=4")
    assert check(f"{text} {' '.join(settings)}", **place) == []
