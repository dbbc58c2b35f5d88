"""Hydra overrides in both directions, and the records of verl's releases."""

import json
import os
from pathlib import Path

from hypothesis import example
from hypothesis import strategies as st

from jumar.config.verl.arguments import parse_override
from jumar.config.verl.compose import Override, compose
from jumar.config.verl.hydra import override
from jumar.config.verl.keys import key_faults
from jumar.config.verl.release import SHIPPED, load_release
from jumar.preflight import display
from jumar.preflight.bare import Command, check_command
from jumar.preflight.devices import DEVICES
from jumar.preflight.model import known_models
from parsers.inputs import JSON, NUMBERS, REFUSED, TEXT, altered, damaged, folder_with, outcome, target

NAMES = TEXT.map("k{}z".format) | st.sampled_from(["a", "a b", "é", "", " a"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=5,
)
WORDS = ["a.b=1", "+a={b:[1,'c d'],e:null}", "~trainer.logger", "data.seed=${oc.select:a.b,${data.shuffle}}"]
WORDS += ["model_engine=megatron", "trainer.logger.0=x", "+rollout@a.b=rollout", "data=${trainer}", "a=range(1,9)"]
HYDRA_WORDS = ["${", "}", "${.a}", "++", "~", "@", "/", ".0", "[0]", "int(", "glob(", "sort(", "???", "a." * 2000]
RELEASE = load_release(SHIPPED / "0.9.1.keys")
# What the rules do arithmetic with.
KEYS = [
    key
    for key in RELEASE.types
    if key.startswith(("actor_rollout_ref.", "data.", "trainer.n"))
    and key.count(".") < 4
    and (key.count(".") < 3 or key.endswith(("size", "config", "kwargs", "offload", "rank", "contents")))
]
SPLITS = ["num_layers", "num_layers_in_first_pipeline_stage", "pipeline_model_parallel_layout", "recompute_num_layers"]
KEYS += [f"actor_rollout_ref.actor.megatron.override_transformer_config.{name}" for name in SPLITS] * 5
KEYS += [key for key in KEYS if key.endswith(("parallel_size", "batch_size", "nnodes", "per_node"))] * 3
MODEL = {"config.json": json.dumps(known_models()["Qwen/Qwen3-30B-A3B"])}
RUN = ["actor_rollout_ref.rollout.name=vllm", "actor_rollout_ref.actor.use_dynamic_bsz=true"]


def checked(words, model=MODEL):
    with folder_with(model) as folder:
        verdict = outcome(check_command, Command(words, folder, "ascend-verl09", device=DEVICES["A2"]))
    if verdict is not REFUSED:
        json.dumps(display.as_json(verdict), allow_nan=False)
        assert list(display.as_text(verdict))[-1].startswith(("Passed", "This cannot work"))
    return verdict


@target(NAMES | st.just("a.b"), VALUES, examples=40)
@example("a", [{"名": 1}])
@example("名", 1)
@example("k$/z", 1)
@example("a", "(" * 30 + "," * 2000)
def test_hydra_reads_back_an_override_unless_it_is_refused(key, value):
    if (word := outcome(override, key, value)) is not REFUSED:
        parsed = parse_override(word)
        assert isinstance(parsed, Override), parsed
        assert json.dumps([parsed.written, parsed.value]) == json.dumps([key, value])
    else:
        assert key != "a.b" or "{" in json.dumps(value), "only names can be beyond Hydra"


@target(st.lists(damaged(WORDS, HYDRA_WORDS), min_size=1, max_size=3), examples=10)
@example([b"data.train_files='~nobody-here/a'"])
@example([b"+" + b"a." * 2000 + b"b=1", b"x=1"])
def test_any_arguments_are_judged(words):
    checked([os.fsdecode(word).replace("\0", "") for word in words])


OTHER_VALUES = "null true x [] [[1]] {} {a:1} {1:2} '' ${data} 'Et*48|L'"
SETTINGS = st.sampled_from([*map(str, NUMBERS), *OTHER_VALUES.split()])


@target(st.sampled_from(["dp", "megatron"]), st.dictionaries(st.sampled_from(KEYS), SETTINGS, max_size=6), examples=10)
def test_any_settings_are_judged(engine, settings):
    words = [f"model_engine={engine}", *RUN, *(f"++{key}={value}" for key, value in settings.items())]
    assert checked(words) is not REFUSED


FILES = {"ppo_trainer": {"defaults": [{"g@a.b": "x"}, "base", "_self_"], "n": 1}, "g/x": {"k": "${n}"}, "base": {}}


def _composed(data):
    with folder_with({"mine.keys": data}):
        if (release := outcome(load_release.__wrapped__, Path("mine.keys"))) is not REFUSED:
            composed = outcome(compose, release, "ppo_trainer", [Override("a.b.k", 2), Override("+m", 1)])
            return composed if composed is REFUSED else list(key_faults(composed, []))
    return release


def _record(files):
    lines = (f"file:{name} {json.dumps(body)}\n" for name, body in (files.items() if isinstance(files, dict) else []))
    return "# a record\nn number\nclass:C a,b\n" + "".join(lines)


@target(
    damaged([_record(FILES)], ["file:", "ppo_trainer"]) | altered([FILES], JSON | st.just("ppo_trainer")).map(_record)
)
@example(_record(FILES | {"base": {"defaults": ["ppo_trainer"]}}))
@example(_record(FILES)[:-5])
def test_any_record_of_a_release_is_used_or_refused(data):
    _composed(data if isinstance(data, bytes) else data.encode(errors="replace"))


def test_a_record_may_be_saved_on_windows():
    assert _composed(_record(FILES).replace("\n", "\r\n").encode("utf-8-sig")) == []
