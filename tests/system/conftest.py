import copy
import subprocess
import uuid

import pytest
from support.hosts import require

TINY_MODEL = """
import sys, torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer
sizes = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=2, num_key_value_heads=2)
torch.manual_seed(0)
config = AutoConfig.from_pretrained(sys.argv[1], head_dim=16, **sizes)
AutoModelForCausalLM.from_config(config).save_pretrained(sys.argv[2])
AutoTokenizer.from_pretrained(sys.argv[1]).save_pretrained(sys.argv[2])
"""
REWARD = """
import os, time
def compute_score(solution_str, **_):
    time.sleep(1 if "RAY_JOB_ID" in os.environ else 0)  # or the run would end before a fault could strike it
    return float("nan") if os.path.exists(%r) else len(solution_str) %% 2
"""
RECIPE = """
extend: smoke
model: {{path: tiny, hub: null}}
reward: {{file: config/rewards/length.py}}
train:
  nodes: 2
  variables: {{RUN: "{run}"}}
  overrides:
    data.train_batch_size: 4
    data.max_response_length: 4
    actor_rollout_ref.actor.ppo_mini_batch_size: 4
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu: 4
    actor_rollout_ref.rollout.n: 2
    actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu: 4
    trainer.rollout_data_dir: ${{trainer.default_local_dir}}/../rollouts
    trainer.save_freq: 2
    trainer.total_training_steps: {steps}
"""


@pytest.fixture(scope="session")
def tiny_model(real_workspace, stack_python, smol_model):
    subprocess.run([stack_python, "-c", TINY_MODEL, smol_model, real_workspace.root / "tiny"], check=True)
    real_workspace.write("config/rewards/length.py", REWARD % str(real_workspace.root / "poison"))


@pytest.fixture
def two_host_recipe(real_workspace, tiny_model):
    """Writes a new run of real verl on two hosts, with a model small enough for a step to take a moment."""
    require()

    def write(name, steps):
        real_workspace.recipe(name, RECIPE.format(run=uuid.uuid4().hex, steps=steps))
        return real_workspace.plan(name).steps["train"].folder(real_workspace.root / "results")

    return write


@pytest.fixture
def login(real_workspace):
    """The real workspace, with a prefix and variables that one test may change."""
    return copy.deepcopy(real_workspace)
