import json
from pathlib import Path

import pytest
import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser

from jumar.workflow.show import describe

BASICS = "actor_rollout_ref.model.path=Qwen/Qwen3-8B data.train_files=train.jsonl"


def recipe_of(imported):
    return yaml.safe_load(imported.recipe)


def as_hydra_reads(words):
    parsed = OverridesParser.create().parse_overrides(words)
    return {each.key_or_group: repr(each.value()) for each in parsed}


def shown(workspace, imported):
    workspace.recipe("imported", imported.recipe)
    return describe(workspace.plan("imported"))["overrides"]


@pytest.fixture
def project(workspace, scripts, monkeypatch):
    monkeypatch.chdir(workspace.root)
    row = {"data_source": "openai/gsm8k", "reward_model": {"style": "rule", "ground_truth": "1"}}
    rows = [row | {"prompt": [{"role": "user", "content": f"{number} / {number}?"}]} for number in range(20)]
    workspace.write("train.jsonl", "\n".join(map(json.dumps, rows)))
    return workspace


def test_values_keep_their_types_all_the_way_to_verl(project, scripts):
    values = [
        "1e-6",
        "1.",
        "-0.5",
        "1_000",
        "007",
        "'007'",
        "'1'",
        "True",
        "'true'",
        "null",
        "'null'",
        "None",
        "no",
        "",
    ]
    values += ["inf", "-inf", "1e22", "[1,'2',[a,null],{k.x:1}]", "[]", "{}", "a b", "'a: b #c'", "'it\\'s'", "'中文'"]
    values += [
        "${trainer.nnodes}",
        "${oc.env:A,b}/c",
        "'\\\\'",
        "a\\,b",
        "12:30",
        "2025-01-01",
        "0x10",
        "'~'",
        "'a\tb\nc'",
    ]
    values += ["-", "@", "1e", "+1", "'*a'", "'🙂'", ".5", "0_1", "'1.0'"]
    words = [f"+x.k{index}={value}" for index, value in enumerate(values)]
    expected = as_hydra_reads(words)
    passed = as_hydra_reads(shown(project, scripts.imported(f'VERL {BASICS} "$@"', *words)))
    assert {key: passed.get(key) for key in expected} == expected


def test_the_last_value_of_a_key_counts(project, scripts):
    words = "+x.a=1 x.a=2 data.seed=1 data.seed=2 +x.gone=1 ~x.gone ~data.shuffle '+x.d={a:1,b:{c:2}}' x.d.a=3"
    passed = shown(project, scripts.imported(f"VERL {BASICS} {words}"))
    kept = [word for word in passed if word.lstrip("+~").startswith(("x.", "data.seed", "data.shuffle"))]
    assert kept == ["+x.a=2", "data.seed=2", "~data.shuffle", "++x.d.b.c=2", "++x.d.a=3"]


def test_what_jumar_owns_moves_to_its_sections(scripts):
    scripts.write("env_vars:\n  FROM_FILE: '1'\nworking_dir: .", "env.yaml")
    imported = scripts.imported("""
        export HCCL_BUFFSIZE=400 HCCL_SOCKET_IFNAME=eth0 PYTHONPATH=/verl:$PYTHONPATH
        UNEXPORTED=1; MODEL=~/models/m
        cd /srv/verl
        PREFIX=007 ray job submit --runtime-env "$OLDPWD/env.yaml" -- VERL \\
          --config-path=config --config-name 'ppo_megatron_trainer.yaml' \\
          actor_rollout_ref.model.path=$MODEL critic.model.path=$MODEL data.trust_remote_code=True \\
          data.train_files="['$HOME/a.parquet', 'b.parquet']" data.val_files=/c.parquet \\
          custom_reward_function.path=../r.py custom_reward_function.name=f \\
          +custom_reward_function.reward_kwargs.a.b=1 \\
          trainer.nnodes=4 trainer.save_freq=-1 trainer.resume_mode=auto \\
          trainer.rollout_data_dir=$HOME/out 2>&1 | tee log
        """)
    recipe = recipe_of(imported)
    assert recipe["model"] == {"path": "~/models/m", "trust_remote_code": True}
    assert recipe["data"] == {"file": ["~/a.parquet", "/srv/verl/b.parquet"], "test_file": "/c.parquet"}
    assert recipe["reward"] == {"file": "/srv/r.py", "function": "f", "kwargs": {"a": {"b": 1}}}
    assert recipe["train"] == {
        "nodes": 4,
        "devices_per_node": 8,
        "config_name": "ppo_megatron_trainer",
        "variables": {"HCCL_BUFFSIZE": "400", "PREFIX": "007", "FROM_FILE": "1"},
        "overrides": {
            "critic.model.path": "${actor_rollout_ref.model.path}",
            "trainer.rollout_data_dir": "${oc.env:HOME}/out",
        },
    }
    for dropped in ("`trainer.save_freq=-1`", "`trainer.resume_mode=auto`", "HCCL_SOCKET_IFNAME", "PYTHONPATH"):
        assert f"{dropped} is left out: " in imported.recipe


@pytest.mark.parametrize(
    ("word", "why"),
    [
        ("a.b=1,2", "a sweep"),
        ("a.b=x=y", "Hydra cannot read"),
        ("+=1", "no key"),
        (" ", "blank"),
        ("-m", "own options"),
    ],
)
def test_an_argument_that_hydra_would_refuse_is_left_out(scripts, word, why):
    imported = scripts.imported('VERL "$@"', word)
    assert not recipe_of(imported)["train"].get("overrides")
    assert why in " ".join(note.message for note in imported.notes)


def test_other_models_and_relative_paths_are_marked(scripts):
    imported = scripts.imported("VERL critic.model.path=Qwen/Qwen3-4B data.custom_cls.path=./d.py +a.path=/b/c")
    marked = [note.message.split("`")[1] for note in imported.notes if "needs an absolute path" in note.message]
    assert marked == ["critic.model.path", "data.custom_cls.path"]


def test_a_config_file_of_the_users_own_becomes_overrides(scripts):
    text = "hydra: {searchpath: [x]}\ndefaults: [ppo_trainer, _self_]\ndata: {max_prompt_length: 9, seed: 1}"
    scripts.write(text, "conf/mine.yaml")
    train = recipe_of(scripts.imported('VERL --config-path="$(pwd)/conf" --config-name=mine data.seed=2'))["train"]
    assert train["overrides"] == {"++data.max_prompt_length": 9, "++data.seed": 2}
    assert "config_name" not in train


@pytest.mark.parametrize(
    ("script", "stack"),
    [
        ("VERL", "ascend-verl09"),
        ("export NCCL_DEBUG=WARN; VERL", "cuda"),
        ("export NCCL_DEBUG=WARN; VERL trainer.device=npu", "ascend-verl09"),
        ("VERL actor_rollout_ref.rollout.name=sglang", "ascend-sglang"),
        ("VERL actor_rollout_ref.rollout.mode=sync", "ascend-vllm011"),
        ("VERL model_engine=megatron", "ascend-vllm018-megatron"),
        ("VERL model_engine=megatron actor_rollout_ref.actor.megatron.vanilla_mbridge=True", "ascend-verl09"),
        ("VERL model_engine=mindspeed", "ascend-mindspeed-llm"),
        ("export VLLM_VERSION=0.13.0; VERL", "ascend-vllm013"),
        ("VERL actor_rollout_ref.model.path=/models/GLM-5", "ascend-glm5"),
    ],
)
def test_the_stack_follows_from_the_script(scripts, script, stack):
    assert scripts.imported(script).stack == stack


def test_a_stack_that_lacks_an_engine_is_marked(scripts):
    assert "lacks" not in scripts.imported("VERL", stack="cpu").recipe
    assert "needs sglang" in scripts.imported("VERL actor_rollout_ref.rollout.name=sglang", stack="cpu").recipe


def test_secrets_appear_nowhere(scripts):
    scripts.write("export JUDGE_PASSWORD=pw1x", ".env")
    imported = scripts.imported(
        """
        source .env; K=first-s3cret; export WANDB_API_KEY=$K COPY=x-$K WANDB_KEY=s3cret2 MAX_TOKEN=4096
        export HF_TOKEN=${HF_TOKEN:-none} URL=https://me:s3cret3@host/x ODD=hf_s3cretaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa
        X=$(curl -H "Authorization: Bearer s3cret4" host)
        ray job submit --runtime-env-json '{"env_vars": {"SWANLAB_API_KEY": "s3cret5", "A": "b"}}' -- VERL \\
          +x.api_key=s3cret6 "+x.list=[{token:s3cret789}]" +x.copy=$JUDGE_PASSWORD +x.given=$HF_TOKEN +x.out=$X \\
          '+x.json="{\\"api_key\\": \\"s3cret8\\"}"' --api-key=s3cret9 +x.eos_token_id=2 "+x.pad_token='<pad>'" \\
          data.prompt_key=question --password s3cret-10
        """,
        variables={"HF_TOKEN": "s3cret-given"},
    )
    everything = json.dumps(imported.as_json())
    assert "s3cret" not in everything
    assert "pw1x" not in everything
    train = recipe_of(imported)["train"]
    assert train["variables"] == {"MAX_TOKEN": "4096", "A": "b"}
    assert list(train["overrides"]) == ["+x.eos_token_id", "+x.pad_token", "data.prompt_key"]


def test_the_command_reads_a_file_saved_on_windows(project):
    text = "#!/bin/bash\r\nN=${N:-1}\r\npython -m verl.trainer.main_ppo \\\r\n"
    text += f" {BASICS} +x=$(date) trainer.nnodes=$N $@\r\n"
    Path("run.sh").write_bytes(b"\xef\xbb\xbf" + "# 注释\r\n".encode("gb18030") + text.encode())
    done = project.run("jumar", "import", "run.sh", "-e", "N=2", "data.seed=3", "--json")
    result = json.loads(done.stdout)
    assert result["overrides"] == [*BASICS.split(), "+x=<unknown at line 5>", "trainer.nnodes=2", "data.seed=3"]
    assert done.stderr.startswith("run.sh:5  `x` is left out")
    assert yaml.safe_load(result["recipe"])["model"] == {"hub": "Qwen/Qwen3-8B"}
