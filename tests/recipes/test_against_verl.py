"""Each training recipe, as `jumar show` gives it, against the verl release of its stack."""

import functools
import json
import os
import runpy
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from jumar.config.project import Project
from jumar.train.settings import KEEP

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MAIN = "verl.trainer.main_ppo"
DEVICE_BYTES = 64e9


class Shape(NamedTuple):
    layers: int
    heads: int
    kv_heads: int
    experts: int
    positions: int
    expert_parameters: float
    other_parameters: float


DEEPSEEK = Shape(61, 128, 128, 256, 163840, 653.9e9, 18.0e9)
SHAPES = {
    "Qwen/Qwen3-8B": Shape(36, 32, 8, 0, 40960, 0, 8.2e9),
    "Qwen/Qwen3-30B-A3B": Shape(48, 32, 4, 128, 40960, 29.0e9, 1.5e9),
    "deepseek-ai/DeepSeek-V3": DEEPSEEK,
    "deepseek-ai/DeepSeek-V3.2-Exp": DEEPSEEK,
    "zai-org/GLM-5": Shape(78, 64, 64, 256, 202752, 724.8e9, 19.1e9),
}


@pytest.fixture(scope="module")
def verl_keys():
    return runpy.run_path(str(ROOT / "scripts/verl_keys.py"))


@pytest.fixture(scope="module")
def composed(verl_keys, stack_of, commands_of, stack_python, tmp_path_factory):
    """A recipe's whole config, once verl's own checks have passed."""

    @functools.cache
    def compose(recipe: str) -> dict:
        stack = stack_of(recipe)
        folder = verl_keys["fetch"](stack.verl, tmp_path_factory.mktemp(recipe))
        patches = stack.sources["verl"].patches if "verl" in stack.sources else []
        for patch in patches:
            if not patch.source:  # those inside another source are out of a test's reach
                subprocess.run(["git", "apply", ROOT / "patches" / patch.path], cwd=folder, check=True)
        [command] = commands_of(recipe, MAIN)
        arguments = command["argv"][command["argv"].index(MAIN) + 1 :]
        probe = [stack_python, Path(__file__).with_name("verl_probe.py"), "config.json", *arguments]
        result = subprocess.run(
            probe, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        answer = json.loads((folder / "config.json").read_text())
        assert Path(answer["verl"]).is_relative_to(folder)
        return answer["config"]

    return compose


def shape_of(recipe: str) -> Shape:
    return SHAPES[Project(ROOT).recipe(recipe).value.model.hub]


def devices(config: dict) -> int:
    return config["trainer"]["nnodes"] * config["trainer"]["n_gpus_per_node"]


@pytest.mark.parametrize("file", sorted(ROOT.glob("envs/verl/*.keys")), ids=lambda file: file.stem)
def test_the_key_list_is_that_of_its_release(file, verl_keys, tmp_path):
    fresh = verl_keys["describe"](verl_keys["fetch"](file.stem, tmp_path))
    assert file.read_text() == fresh, f"Run: python scripts/verl_keys.py {file.stem}"


def test_verl_accepts_the_command_and_gets_each_value_unchanged(training, composed):
    config = composed(training)
    for key, value in Project(ROOT).recipe(training).value.train.overrides.items():
        arrived = functools.reduce(dict.__getitem__, key.lstrip("+").split("."), config)
        if key == "trainer.logger":
            assert set(value) <= set(arrived)
        elif "${" not in str(value) and key != KEEP:  # Jumar rotates the checkpoints itself
            assert (arrived, type(arrived)) == (value, type(value)), key


def test_the_training_layout_divides_the_model_and_the_batch(training, composed):
    """`validate_config` checks none of this; Megatron does, once the weights are loading."""
    config, shape = composed(training), shape_of(training)
    actor, ref, rollout = (config["actor_rollout_ref"][role] for role in ("actor", "ref", "rollout"))
    replicas = devices(config)
    if actor["strategy"] in {"megatron", "mindspeed"}:
        engine = actor[actor["strategy"]]
        names = [
            f"{kind}_parallel_size" for kind in ("tensor_model", "pipeline_model", "expert_model", "expert_tensor")
        ]
        tensor, stages, expert, expert_tensor = sizes = [engine[name] for name in names]
        assert [ref[actor["strategy"]][name] for name in names] == sizes
        replicas, rest = divmod(devices(config), tensor * stages * engine["context_parallel_size"])
        assert rest == devices(config) % (expert * expert_tensor * stages) == 0
        assert shape.heads % tensor == shape.kv_heads % tensor == shape.experts % expert == 0
        uneven = engine["override_transformer_config"]
        ends = [count for end in ("first", "last") if (count := uneven.get(f"num_layers_in_{end}_pipeline_stage"))]
        assert (shape.layers - sum(ends)) % (stages - len(ends)) == 0
        # BF16 weights and float32 gradients, and unless it lives on the host, Adam's float32 state.
        held = (shape.expert_parameters / (expert * expert_tensor) + shape.other_parameters / tensor) / stages
        on_host = actor["optim"]["override_optimizer_config"].get("optimizer_cpu_offload")
        assert held * (6 if on_host else 18) < 0.65 * DEVICE_BYTES
    assert config["data"]["train_batch_size"] % actor["ppo_mini_batch_size"] == 0
    assert actor["ppo_mini_batch_size"] * rollout["n"] % (replicas * (actor["ppo_micro_batch_size_per_gpu"] or 1)) == 0
    if actor["use_dynamic_bsz"]:
        assert actor["ppo_max_token_len_per_gpu"] >= rollout["prompt_length"] + rollout["response_length"]


def test_the_rollout_engine_divides_the_devices_and_holds_the_weights(training, composed):
    config, shape = composed(training), shape_of(training)
    rollout = config["actor_rollout_ref"]["rollout"]
    tensor = rollout["tensor_model_parallel_size"]
    engine = tensor * rollout["data_parallel_size"] * rollout.get("rollout_data_parallel_size", 1)
    assert devices(config) % engine == shape.heads % tensor == 0
    if engine > tensor:
        assert config["trainer"]["n_gpus_per_node"] % tensor == shape.experts % engine == 0
    longest = rollout["max_model_len"] or shape.positions
    assert rollout["prompt_length"] + rollout["response_length"] <= longest <= shape.positions
    weights = 2 * (shape.expert_parameters / engine + shape.other_parameters / tensor)
    assert weights < 0.6 * rollout["gpu_memory_utilization"] * DEVICE_BYTES
