import json

import pytest

from jumar.preflight.bare import Command, check_command
from jumar.preflight.devices import device_named
from jumar.preflight.model import known_models

SHORT = {"A": "actor_rollout_ref.actor", "R": "actor_rollout_ref.rollout", "F": "actor_rollout_ref.ref"}
SHORT |= {
    "D": "actor_rollout_ref.model",
    "M": f"{SHORT['A']}.megatron",
    "O": f"{SHORT['A']}.megatron.override_transformer_config",
}


def spelt_out(word):
    """`+O.x=1` stands for `+actor_rollout_ref.actor.megatron.override_transformer_config.x=1`."""
    sign, (head, dot, rest) = word.removesuffix(word.lstrip("+~")), word.lstrip("+~").partition(".")
    return f"{sign}{SHORT.get(head, head)}{dot}{rest}"


@pytest.fixture(scope="session")
def words():
    return lambda text: [spelt_out(word) for word in text.split()]


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """Folders with a config.json, by the last part of the model's name."""
    configs = {name.rpartition("/")[2]: config for name, config in known_models().items()}
    sizes = {"num_hidden_layers": 24, "hidden_size": 896, "num_attention_heads": 14, "num_key_value_heads": 2}
    configs["Qwen2.5-0.5B"] = (
        configs["Qwen3-8B"]
        | sizes
        | {"model_type": "qwen2", "head_dim": 64, "intermediate_size": 4864, "tie_word_embeddings": True}
    )
    sizes = {"num_hidden_layers": 94, "hidden_size": 4096, "num_attention_heads": 64, "moe_intermediate_size": 1536}
    configs["Qwen3-235B"] = configs["Qwen3-30B-A3B"] | sizes | {"max_position_embeddings": 262144}
    root = tmp_path_factory.mktemp("models")
    for name, config in configs.items():
        (root / name).mkdir()
        (root / name / "config.json").write_text(json.dumps(config))
    return root


@pytest.fixture(scope="session")
def command(models, words):
    def make(text, model="Qwen3-8B", size=(1, 8), stack="ascend-verl09", device=None, **others):
        return Command(words(text), models / model, stack, *size, device and device_named(device), **others)

    return make


@pytest.fixture(scope="session")
def check(command):
    return lambda *arguments, **options: check_command(command(*arguments, **options)).findings
