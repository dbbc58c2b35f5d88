import subprocess
import sys

import pytest

from jumar.config.verl.compose import Override, compose
from jumar.config.verl.keys import key_faults
from jumar.config.verl.release import SHIPPED, load_release

ACTOR = "actor_rollout_ref.actor"


def faults(overrides: dict, rule: str | None = None) -> list[tuple[str, str, str]]:
    listed = [Override(key, value) for key, value in overrides.items()]
    found = list(key_faults(compose(load_release(SHIPPED / "0.9.1.keys"), "ppo_trainer", listed), []))
    assert rule is None or {each.rule for each in found} == {rule}
    return [each[1:4] for each in found]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("trainer.total_epoch", "trainer.total_epochs"),
        ("trainr.test_freq", "trainer.test_freq"),
        ("trainer.Test_Freq", "trainer.test_freq"),
        ("actor_rollout_ref.rollout.nn", "actor_rollout_ref.rollout.n"),
        (f"{ACTOR}.lr", f"{ACTOR}.optim.lr"),
        ("actor.optim.lr", f"{ACTOR}.optim.lr"),
        (f"{ACTOR}.fsdp_config.param_ofload", f"{ACTOR}.fsdp_config.param_offload"),
        ("~trainer.loger", "trainer.logger"),
        ("model_engin", "model_engine"),
    ],
)
def test_a_misspelt_key_gets_the_nearest_spelling(written, meant):
    [(key, cause, fix)] = faults({written: 1})
    assert key == written.lstrip("~")
    assert "verl 0.9.1" in cause
    assert fix.startswith(f"Did you mean `{meant}`?")


def test_a_key_like_no_other_gets_no_guess():
    [(_, _, fix)] = faults({"trainer.zzqqxx": 1})
    assert "Did you mean" not in fix
    assert "`+trainer.zzqqxx`" in fix


def test_a_deletion_is_not_told_to_add():
    [(_, _, fix)] = faults({"~trainer.loger": None})
    assert "+" not in fix


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("data.train_batch_size", "many", "a number"),
        (f"++{ACTOR}.optim.lr", "1e-6x", "a number"),
        ("trainer.val_before_train", "no", "`true` or `false`"),
    ],
)
def test_text_is_the_wrong_type_for_a_number_or_a_switch(key, value, expected):
    [(written, cause, _)] = faults({key: value})
    assert written == key.lstrip("+")
    assert expected in cause
    assert value in cause


def test_a_quoted_number_is_told_to_lose_its_quotes():
    [(_, _, fix)] = faults({f"{ACTOR}.optim.lr": "1e-6"})
    assert "quotes" in fix


def test_a_misspelt_group_choice_gets_the_nearest_one():
    [(_, _, fix)] = faults({"model_engine": "megatorn"})
    assert fix == "Did you mean `megatron`?"


@pytest.mark.parametrize(
    ("overrides", "rule", "advice"),
    [
        ({"+trainer.save_frequ": 5}, "misspelt-key", "`trainer.save_freq`"),
        (
            {"model_engine": "megatron", f"+{ACTOR}.megatron.override_transformer_config.num_layers_in_last_stage": 5},
            "misspelt-key",
            "num_layers_in_last_pipeline_stage",
        ),
        ({f"+{ACTOR}.ppo_minibatch_size": 5}, "unknown-key", "`ppo_mini_batch_size`"),
        ({"+trainer.save_freq": 5}, "existing-key", "Remove the `+`"),
        ({f"{ACTOR}.megatron.param_offload": True}, "unknown-key", "`model_engine=megatron`"),
        ({f"+{ACTOR}.megatron.param_offload": True}, "unknown-key", "`model_engine=megatron`"),
    ],
)
def test_a_plus_too_many_or_an_engine_too_few(overrides, rule, advice):
    [(_, _, fix)] = faults(overrides, rule)
    assert advice in fix


def test_a_reference_to_nothing_is_refused():
    [(_, cause, _)] = faults({"data.seed": "${data.sead}"})
    assert "${data.sead}" in cause


def test_every_fault_is_reported():
    overrides = {"trainer.epochs": 1, "data.seed": 1, "data.shuffle": "off"}
    assert [key for key, _, _ in faults(overrides)] == ["trainer.epochs", "data.shuffle"]


@pytest.mark.parametrize(
    "overrides",
    [
        {"+trainer.mine": "text", "++data.mine": 1},
        {"data.train_batch_size": None},
        {"data.train_batch_size": f"${{{ACTOR}.ppo_mini_batch_size}}"},
        {f"{ACTOR}.clip_ratio_c": float("inf")},
        {"algorithm.rollout_correction.rollout_is_threshold": "0.5_5.0"},
        {"model_engine": "megatron", f"{ACTOR}.megatron.tensor_model_parallel_size": 2},
        {"model_engine": "veomni", f"{ACTOR}.veomni.param_offload": True},
        {f"optim@{ACTOR}.optim": "megatron", f"{ACTOR}.optim.min_lr": 0.0},
        {"model_engine": "megatron", f"+{ACTOR}.megatron.override_transformer_config.recompute_method": "block"},
        {"+actor_rollout_ref.rollout.enable_sleep_mode": False},
        {"+actor_rollout_ref.rollout.engine_kwargs.vllm.anything": 1},
        {"trainer.logger.1": "file"},
        {"~trainer.logger": None},
        {"~data.train_batch_size": 1024},
        {"+trainer.mine": {}, "trainer.mine": {}},
        {"hydra.verbose": True},
    ],
)
def test_what_verl_takes_is_accepted(overrides):
    assert faults(overrides) == []


def test_checking_imports_nothing_heavy():
    code = "import sys, jumar.config.verl.keys; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "jumar.config.verl.keys" in modules
    assert not {"hydra", "omegaconf", "verl", "torch", "numpy"} & set(modules)
