import subprocess
import sys
from pathlib import Path

import pytest

from jumar.train.keys import check_overrides

KEYS = Path(__file__).parents[2] / "envs/verl/0.9.1.keys"
ACTOR = "actor_rollout_ref.actor"


def faults(overrides: dict) -> list[tuple[str, str, str]]:
    return list(check_overrides(overrides, KEYS))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("trainer.total_epoch", "trainer.total_epochs"),
        ("trainr.test_freq", "trainer.test_freq"),
        ("trainer.Test_Freq", "trainer.test_freq"),
        ("actor_rollout_ref.rollout.nn", "actor_rollout_ref.rollout.n"),
        (f"{ACTOR}.lr", f"{ACTOR}.optim.lr"),
        ("actor.optim.lr", f"{ACTOR}.optim.lr"),
        (f"{ACTOR}.megatron.tensor_parallel_size", f"{ACTOR}.megatron.tensor_model_parallel_size"),
        ("~trainer.loger", "trainer.logger"),
        ("model_engin", "model_engine"),
    ],
)
def test_a_misspelt_key_gets_the_nearest_spelling(written, meant):
    [(key, cause, fix)] = faults({written: 1})
    assert key == written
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
    assert written == key
    assert expected in cause
    assert value in cause


def test_a_quoted_number_is_told_to_lose_its_quotes():
    [(_, _, fix)] = faults({f"{ACTOR}.optim.lr": "1e-6"})
    assert "quotes" in fix


def test_a_misspelt_group_choice_gets_the_nearest_one():
    [(_, _, fix)] = faults({"model_engine": "megatorn"})
    assert fix == "Did you mean `megatron`?"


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
        {"actor_rollout_ref.ref.megatron.override_transformer_config.recompute_method": "block"},
        {"trainer.logger.1": "file"},
        {"~trainer.logger": None},
        {"~data.train_batch_size": "1024"},
        {"+trainer.mine": {}, "trainer.mine": {}},
        {"hydra.verbose": True},
    ],
)
def test_what_verl_takes_is_accepted(overrides):
    assert faults(overrides) == []


def test_checking_imports_nothing_heavy():
    code = "import sys, jumar.train.keys; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "jumar.train.keys" in modules
    assert not {"hydra", "omegaconf", "verl", "torch", "numpy"} & set(modules)
