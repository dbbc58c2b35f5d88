"""Composition without Hydra gives what Hydra gives."""

import copy
import json
import random
import runpy
from contextlib import suppress
from pathlib import Path

import hydra
import pytest
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from jumar.config.verl.arguments import parse_arguments
from jumar.config.verl.compose import compose
from jumar.config.verl.release import SHIPPED, Release, load_release
from jumar.config.verl.values import Dangling, Unresolved, Values

ACTOR = "actor_rollout_ref.actor"
TREE = {
    "a": {"n": 1, "none": None, "required": "???", "empty": {}, "items": [1, {"x": 2}], "near": "${.n}"},
    "b": {"copy": "${oc.select:a.n,7}", "section": "${oc.select:a.empty,{}}", "far": "${oc.select:z.z,${a.n}}"},
}
KEYS = [
    *("a", "a.n", "a.none", "a.required", "a.empty", "a.items", "a.near", "b.copy", "b.section", "b.far"),
    *("z", "z.z", "a.new", "a.n.x", "a.none.x", "a.empty.x", "a.items.0", "a.items.1.x", "a.items.5", "b.section.x"),
]
VALUES = ["1", "2.5", "null", "text", "[3]", "{x:1}", "{n:4}", "{}", "True"]


def test_overrides_apply_as_under_hydra():
    release = Release(Path("toy"), [f"file:top {json.dumps(TREE)}"])
    draw, parser, accepted = random.Random(0), OverridesParser.create(), 0
    for _ in range(200):
        signs = draw.choices(["", "+", "++", "~"], [4, 3, 2, 1], k=draw.randint(1, 2))
        words = [sign + draw.choice(KEYS) + f"={draw.choice(VALUES)}" * (sign != "~") for sign in signs]
        ours, real = compose(release, "top", parse_arguments(words).overrides), OmegaConf.create(copy.deepcopy(TREE))
        OmegaConf.set_struct(real, True)
        try:
            ConfigLoaderImpl._apply_overrides_to_config(parser.parse_overrides(words), real)
        except (HydraException, TypeError, ValueError):
            assert ours.refused, words
            continue
        accepted += 1
        assert not ours.refused, words
        assert ours.values.tree == OmegaConf.to_container(real), words
        for key in ("a.near", "b.copy", "b.far"):
            with suppress(OmegaConfBaseException):
                assert OmegaConf.select(real, key, throw_on_missing=True) == ours.values.get(key), (words, key)
    assert 60 < accepted < 170


@pytest.mark.parametrize(
    ("text", "kind"), [("${a}", Dangling), ("${b}", Dangling), ("${oc.env:HOME}", Unresolved), ("x${c}", Unresolved)]
)
def test_a_value_that_cannot_be_known_says_so(text, kind):
    with pytest.raises(kind):
        Values({"a": text, "c": 1}).get("a")


def resolved(values, section, prefix=""):
    found = {}
    for name in section:
        value = values.get(prefix + name)
        found[name] = resolved(values, value, f"{prefix}{name}.") if isinstance(value, dict) else value
    return found


def without_required(node):
    if isinstance(node, dict):
        return {name: without_required(value) for name, value in node.items()}
    return None if node == "???" else node


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(SHIPPED.glob("*.keys")), ids=lambda file: file.stem)
def test_a_release_composes_as_under_hydra(file, tmp_path):
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts/verl_keys.py"))
    source, release = script["fetch"](file.stem, tmp_path), load_release(file)
    assert file.read_text() == script["describe"](source), f"Run: python scripts/verl_keys.py {file.stem}"
    words = ["actor_rollout_ref.rollout.name=vllm", f"{ACTOR}.use_dynamic_bsz=True", "data.max_prompt_length=77"]
    words.append("trainer.default_local_dir=here")  # its default is text around two references, which no rule reads
    commands = [["--config-name=ppo_megatron_trainer", f"{ACTOR}.megatron.tensor_model_parallel_size=4"], []]
    commands += [
        [f"model_engine={engine}"] for engine in release.choices("model_engine") if engine in ("mindspeed", "veomni")
    ]
    commands += [[f"actor@{ACTOR}=megatron_actor", "+optim@mine=fsdp"]]
    with hydra.initialize_config_dir(str(source / "verl/trainer/config"), version_base=None):
        for command in commands:
            arguments = parse_arguments(command + words)
            ours = compose(release, arguments.config_name, arguments.overrides)
            real = hydra.compose(arguments.config_name, [word for word in command + words if word[0] != "-"])
            assert not ours.refused, command
            assert ours.values.tree == OmegaConf.to_container(real), command
            for name in ("actor_rollout_ref", "data", "trainer", "algorithm"):
                expected = without_required(OmegaConf.to_container(real[name], resolve=True))
                assert resolved(ours.values, ours.values.tree[name], f"{name}.") == expected, command
