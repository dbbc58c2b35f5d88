"""Seeded draws get the same verdict from Jumar as from verl and Megatron themselves."""

import json
import os
import random
import subprocess
import sys
import zipfile
from collections import Counter
from pathlib import Path

import pytest

from jumar.config.stack import Stack
from jumar.config.verl.compose import Override, compose
from jumar.config.verl.release import SHIPPED, load_release
from jumar.preflight.judge import judge
from jumar.preflight.model import known_models
from jumar.preflight.prompts import prompt_lengths
from jumar.preflight.rules import RULES
from jumar.preflight.run import ACTOR, MODEL, REF, ROLLOUT, Run
from jumar.preflight.shape import FAMILIES, shape_of
from jumar.runtime.reward import scored_by_verl

pytestmark = pytest.mark.slow

SCALE = int(os.environ.get("DRAWS", "1"))  # for a longer search
MEGATRON_RULES = {"device-grid", "expert-grid", "attention-heads", "experts", "pipeline-stages", "recomputation"}
VERL_RULES = {
    *("micro-batch-set", "batch-ranks", "mini-batch", "mini-batch-ranks", "micro-batch", "token-budget", "critic"),
    *("known-choice", "engine-experts", "rollout-pipeline", "rollout-engine", "validation-temperature"),
    "sequence-parallel",
}
CONFIGS = [*known_models().values(), *({"model_type": family} for family in FAMILIES)]
PROMPTS = [
    [{"role": "user", "content": "What is 2 + 3?"}],
    [
        {"role": "system", "content": "简短回答。"},
        {"role": "user", "content": "  $\\frac{1}{2}$ <|im_end|> 🙂\r\n" * 9},
    ],
]
SOURCES = ["openai/gsm8k", "gsm8k", "math_dapo", "math", "aime25", "AIME", "lighteval/MATH", "searchR1_nq", "mine"]


def seldom(draw, usual, *others, chance=0.07):
    return draw.choice(others) if draw.random() < chance else usual


def megatron_draw(draw, release):
    pipeline = draw.choice([1, 2, 2, 3, 4, 6])
    layers = seldom(draw, pipeline * draw.choice([2, 4, 6]), 7, 10, 22, 61, chance=0.4)
    experts = draw.choice([None, 24, 24])
    heads, kv_heads = draw.choice([(24, 24), (32, 8), (32, 4), (32, 2), (12, 3), (14, 2)])
    sizes = {
        "tensor_model_parallel_size": draw.choice([1, 1, 2, 2, 3, 4, 8]),
        "pipeline_model_parallel_size": pipeline,
        "context_parallel_size": seldom(draw, 1, 2, 3, chance=0.2),
        "virtual_pipeline_model_parallel_size": seldom(draw, None, 1, 2, 3, chance=0.2),
        "expert_model_parallel_size": draw.choice([1, 2, 3, 4, 8]) if experts else seldom(draw, 1, 2),
        "expert_tensor_parallel_size": draw.choice([None, 1, 2]),
    }
    options = {
        f"num_layers_in_{end}_pipeline_stage": seldom(draw, None, 0, 1, 2, 4, 6, layers // 2, chance=0.25)
        for end in ("first", "last")
    }
    options |= {f"account_for_{part}_in_pipeline_split": draw.random() < 0.1 for part in ("embedding", "loss")}
    if release == "0.16.0" and draw.random() < 0.1:
        options["pipeline_model_parallel_layout"] = (
            f"E(t*{layers // pipeline}|)*{draw.choice([pipeline - 1, pipeline])}t*{layers // pipeline}L"
        )
    recompute = seldom(
        draw,
        (None, None, None),
        ("full", "uniform", 1),
        ("full", None, 1),
        ("full", "block", None),
        ("selective", None, None),
        ("selective", None, 1),
        ("full", "all", 1),
        chance=0.25,
    )
    options |= dict(zip(["recompute_granularity", "recompute_method", "recompute_num_layers"], recompute, strict=True))
    model = {
        "num_layers": layers,
        "hidden_size": heads * 24,
        "num_attention_heads": heads,
        "num_query_groups": kv_heads,
        "num_moe_experts": experts,
    }
    return {"devices": draw.choice([8, 16, 24, 48, 48, 96]), "sizes": sizes, "options": options, "model": model}


def verl_draw(draw):
    engine, dynamic = draw.choice(["dp", "megatron"]), draw.random() < 0.4
    mini = draw.choice([2, 4, 6, 8, 8])
    settings = {
        "algorithm.adv_estimator": seldom(draw, "grpo", "gae"),
        "trainer.n_gpus_per_node": draw.choice([4, 8]),
        "data.train_batch_size": seldom(draw, mini * draw.choice([1, 2]), 3, 4, 12, chance=0.25),
        "data.max_prompt_length": 4,
        "data.max_response_length": 12,
        f"{MODEL}.use_remove_padding": seldom(draw, True, False, chance=0.2),
        f"{ACTOR}.ppo_mini_batch_size": mini,
        f"{ACTOR}.use_dynamic_bsz": dynamic,
        f"{ACTOR}.use_kl_loss": draw.random() < 0.5,
        f"{ACTOR}.ppo_max_token_len_per_gpu": draw.choice([7, 8, 15, 16, 16, 64]),
        f"{ACTOR}.ppo_micro_batch_size_per_gpu": seldom(draw, draw.choice([1, 1, 2]), None, 3, chance=0.15),
        f"{ACTOR}.ppo_micro_batch_size": seldom(draw, None, 8),
        f"{ACTOR}.loss_agg_mode": seldom(draw, "token-mean", "token-sum", "mean"),
        f"{REF}.log_prob_micro_batch_size_per_gpu": seldom(draw, 1, None, 2, 3, chance=0.25),
        f"{ROLLOUT}.log_prob_micro_batch_size_per_gpu": seldom(draw, 1, None, 2, 3, chance=0.25),
        f"{ROLLOUT}.log_prob_micro_batch_size": seldom(draw, None, 8),
        f"{ROLLOUT}.name": draw.choice(["vllm", "sglang"]),
        f"{ROLLOUT}.n": draw.choice([2, 3, 4, 4, 8]),
        f"{ROLLOUT}.mode": seldom(draw, "async", "sync", chance=0.03),
        f"{ROLLOUT}.data_parallel_size": draw.choice([1, 2]),
        f"{ROLLOUT}.expert_parallel_size": seldom(draw, 1, 2, 4, chance=0.15),
        f"{ROLLOUT}.pipeline_model_parallel_size": seldom(draw, 1, 2, chance=0.03),
        f"{ROLLOUT}.temperature": seldom(draw, 1.0, 0.0, chance=0.15),
        f"{ROLLOUT}.val_kwargs.do_sample": draw.random() < 0.3,
    }
    names = ["megatron.tensor_model_parallel_size", "megatron.context_parallel_size"]
    for name in names if engine == "megatron" else ["ulysses_sequence_parallel_size"]:
        settings[f"{ACTOR}.{name}"] = draw.choice([1, 2])
    return {"engine": engine, "settings": settings}


def draws(name, count, *arguments):
    draw = random.Random(0)
    return [name(draw, *arguments) for _ in range(count * SCALE)]


@pytest.fixture(scope="module")
def ask(stack_python, tmp_path_factory):
    def answers(megatron, **questions):
        folder = tmp_path_factory.mktemp("probe")
        download = [
            "download",
            "--quiet",
            "--no-deps",
            "--only-binary=:all:",
            "--ignore-requires-python",
            "--dest",
            folder,
        ]
        subprocess.run([sys.executable, "-m", "pip", *download, f"megatron-core=={megatron}"], check=True)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extractall(folder)
        # verl comes first, while it cannot yet see this Megatron.
        questions["megatron"] = draws(megatron_draw, 600, megatron)
        (folder / "in.json").write_text(json.dumps(questions))
        argv = [stack_python, Path(__file__).with_name("probe.py"), "in.json", "out.json"]
        done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return json.loads((folder / "out.json").read_text())

    return answers


@pytest.fixture(scope="module")
def real(ask, smol_model):
    prompts = {"model": str(smol_model), "prompts": PROMPTS}
    return ask(
        "0.16.0",
        verl={"model": str(smol_model), "draws": draws(verl_draw, 250)},
        parameters=CONFIGS,
        prompts=prompts,
        scorers=SOURCES,
    )


def broken_rules(engine, settings, model, megatron, covered):
    release = load_release(SHIPPED / "0.9.1.keys")
    overrides = [Override("model_engine", engine), *(Override(f"++{key}", value) for key, value in settings.items())]
    stack = Stack(accelerator="cuda", python=">=3", lock="none", megatron=megatron)
    run = Run(compose(release, "ppo_trainer", overrides).values, stack, release=release, model=shape_of(model))
    findings = judge(run, waived={rule.name for rule in RULES} - covered, search=False)
    return {finding.rule for finding in findings if finding.level == "error"}


def assert_agreement(cases, ours, theirs, covered):
    differing = [
        (case, mine, real) for case, mine, real in zip(cases, ours, theirs, strict=True) if bool(mine) != bool(real)
    ]
    assert not differing, f"{len(differing)} differ:\n" + "\n".join(map(str, differing[:4]))
    # Agreement says something only if draws pass, and if each rule is at times the only reason.
    assert theirs.count(None) > len(cases) / 10
    assert covered <= set(Counter(next(iter(rules)) for rules in ours if len(rules) == 1))


@pytest.mark.parametrize("release", ["0.16.0", "0.12.1"])
def test_layouts_get_megatrons_verdict(release, request, ask):
    cases, ours = draws(megatron_draw, 600, release), []
    for case in cases:
        settings = {f"{ACTOR}.megatron.{key}": value for key, value in case["sizes"].items()}
        settings |= {
            f"{ACTOR}.megatron.override_transformer_config.{key}": value for key, value in case["options"].items()
        }
        model = case["model"] | {
            "num_key_value_heads": case["model"]["num_query_groups"],
            "num_experts": case["model"]["num_moe_experts"],
            "vocab_size": 8,
        }
        ours.append(
            broken_rules(
                "megatron", settings | {"trainer.n_gpus_per_node": case["devices"]}, model, release, MEGATRON_RULES
            )
        )
    answers = request.getfixturevalue("real") if release == "0.16.0" else ask(release)
    assert_agreement(cases, ours, answers["megatron"], MEGATRON_RULES)


def test_batches_and_settings_get_verls_verdict(real):
    cases, model = draws(verl_draw, 250), known_models()["Qwen/Qwen3-30B-A3B"]
    ours = [broken_rules(case["engine"], case["settings"], model, "0.16", VERL_RULES) for case in cases]
    assert_agreement(cases, ours, real["verl"], VERL_RULES - {"batch-ranks"})


def test_parameters_are_counted_as_transformers_counts_them(real):
    built = [(config, answer) for config, answer in zip(CONFIGS, real["parameters"], strict=True) if answer]
    assert len(built) > 15
    ours = [
        (config["model_type"], shape_of(config if len(config) > 1 else answer["config"]).parameters)
        for config, answer in built
    ]
    assert ours == [(config["model_type"], answer["count"]) for config, answer in built]


def test_prompts_have_the_tokens_that_transformers_gives_them(real, smol_model):
    assert prompt_lengths(PROMPTS, smol_model, {}, None, limit=1) == real["prompts"]


def test_the_scored_sources_are_verls(real):
    assert [scored_by_verl(source) for source in SOURCES] == real["scorers"]
