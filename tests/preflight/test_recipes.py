"""`jumar check RECIPE`, and what the workflow calls."""

import json
import logging
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.project import ROOT

from jumar.config.project import Project
from jumar.config.setup import load_setup
from jumar.errors import JumarError
from jumar.models.plan import plan_download
from jumar.preflight.finding import enforce
from jumar.preflight.recipe import check_data, check_recipe
from jumar.store.manifest import write_manifest
from jumar.workflow.check import examine_recipe

PIPELINE = "actor_rollout_ref.actor.megatron.pipeline_model_parallel_size"
BROKEN = f"extend: qwen3_30b_megatron\ntrain:\n  nodes: 2\n  overrides:\n    {PIPELINE}: 5\n"


def setup_of(workspace, text, site="ascend-cluster"):
    workspace.recipe("mine", text)
    project = Project(workspace.root)
    return load_setup(project, "mine", project.site(site))


def faults(findings):
    return {each.rule: each for each in findings if each.rule != "disk"}


@pytest.mark.parametrize("name", Project(ROOT).names("recipe"))
def test_a_shipped_recipe_passes_on_every_site(name):
    for site in ("local", "ascend-cluster"):
        findings = examine_recipe(ROOT, name, site, None, None).findings
        assert all(each.level == "warning" for each in findings)
        assert {each.rule for each in findings} <= {"site", "disk"} or name.startswith(("sm", "qwen3_8b_cuda"))


def test_a_fault_has_its_line_and_stage_and_all_are_raised_at_once(workspace, caplog, monkeypatch):
    serve = "    data.train_batch_size: 64\n    actor_rollout_ref.rollout.n: 1\nserve:\n  devices_per_node: 3\n"
    findings = check_recipe(setup_of(workspace, BROKEN + serve))
    found = faults(findings)
    assert (found["pipeline-stages"].line, found["pipeline-stages"].stage) == ("config/recipes/mine.yaml:5", "train")
    assert found["engine-heads"].stage == "serve"
    monkeypatch.setattr(logging.getLogger("jumar"), "propagate", True)
    with pytest.raises(JumarError) as raised:
        enforce(findings)
    assert f"config/recipes/mine.yaml:5  {PIPELINE}  [pipeline-stages]\n  48 layers" in str(raised.value)
    assert "config/recipes/mine.yaml:9  serve.devices_per_node  [engine-heads]" in str(raised.value)
    assert "[group-size]" in caplog.text and "[group-size]" not in str(raised.value)


def test_a_rule_is_waived_by_name(workspace):
    assert set(
        faults(check_recipe(setup_of(workspace, f"{BROKEN}waive: [device-grid, expert-grid, reference-layout]\n")))
    ) == {"pipeline-stages"}
    with pytest.raises(JumarError, match="Did you mean `device-grid`"):
        check_recipe(setup_of(workspace, f"{BROKEN}waive: [devce-grid]\n"))


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("serve:\n  nodes: 2", "engine-memory"),
        ("serve:\n  arguments:\n    max_model_len: 200000", "model-length"),
        ("serve:\n  arguments:\n    max-num-batched-tokens: 4", "batched-tokens"),
        ("serve:\n  replicas_per_node: 8\n  variables: {VLLM_ASCEND_ENABLE_FLASHCOMM1: 1}", "flash-comm"),
    ],
)
def test_a_server_is_checked(workspace, text, rule):
    finding = faults(check_recipe(setup_of(workspace, f"extend: pangu_bf16\n{text}\n")))[rule]
    assert (finding.level, finding.stage) == ("error", "serve")
    assert finding.line.startswith("config/recipes/mine.yaml")


def test_the_models_dimensions_come_from_the_best_source(workspace, models):
    unknown = "extend: qwen3_8b_fsdp\nmodel:\n  hub: someone/else\n"
    found = faults(check_recipe(setup_of(workspace, unknown)))
    assert set(found) == {"model-shape", "not-judged"} and "engine-heads" in found["not-judged"].cause
    assert not faults(check_recipe(setup_of(workspace, f"{unknown}  shape: {models}/Qwen3-8B/config.json\n")))
    setup = setup_of(
        workspace,
        "extend: qwen3_8b_fsdp\ntrain:\n  overrides:\n    actor_rollout_ref.rollout.tensor_model_parallel_size: 4\n",
    )
    assert not faults(check_recipe(setup))
    write_manifest(shutil.copytree(models / "Qwen2.5-0.5B", plan_download(setup).folder(setup.results)), {"files": {}})
    found = faults(check_recipe(setup))
    assert "14 attention heads" in found["engine-heads"].cause and "layers" in found["model-shape"].cause


def test_a_site_that_is_too_small_is_an_error(workspace):
    workspace.write("config/sites/small.yaml", "{kind: ssh, hosts: [a, b], interface: eth0, device: A3}")
    assert faults(examine_recipe(workspace.root, "glm5", "small", None, None).findings)["site"].level == "error"


@pytest.fixture
def letters(tmp_path):
    """A model whose tokens are the letters of the question, with one before and one after."""
    bpe = {"type": "BPE", "vocab": {"a": 0, "<": 1, ">": 2}, "merges": []}
    (tmp_path / "tokenizer.json").write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": bpe}))
    template = "{{ bos_token }}{{ messages[0].content }}{% if add_generation_prompt %}>{% endif %}"
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"bos_token": {"content": "<"}, "chat_template": template})
    )
    return tmp_path


def write_rows(folder, lengths, source="openai/gsm8k"):
    rows = [{"prompt": [{"role": "user", "content": "a" * (length - 2)}], "data_source": source} for length in lengths]
    for split in ("train", "test"):
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{split}.parquet")


@pytest.mark.parametrize(
    ("text", "lengths", "source", "expected"),
    [
        ("", [32] * 8, "mine", {}),
        ("", [32] * 7, "mine", {"data-rows": "error"}),
        ("", [33] * 8, "mine", {"prompt-length": "warning"}),
        (
            "train: {overrides: {data.filter_overlong_prompts: true}}",
            [33] + [5] * 7,
            "mine",
            {"prompt-length": "warning", "data-rows": "error"},
        ),
        ("stack: ascend-vllm013", [33] * 8, "mine", {"prompt-length": "error"}),
        ("reward: null\ndata: {dataset: gsm8k}", [5] * 8, "mine", {"reward": "error"}),
        ("reward: null\ndata: {dataset: gsm8k}", [5] * 8, "aime25", {}),
    ],
)
def test_the_data_is_checked(workspace, letters, text, lengths, source, expected):
    write_rows(letters, lengths, source)
    findings = check_data(setup_of(workspace, f"extend: smoke\n{text}\n", "local"), letters, letters)
    assert {each.rule: each.level for each in findings} == expected


def test_data_that_cannot_be_read_is_a_finding(workspace, letters):
    write_rows(letters, [5] * 8)
    (letters / "train.parquet").write_text("question,answer")
    [finding] = check_data(setup_of(workspace, "extend: smoke\n", "local"), letters, letters)
    assert (finding.rule, finding.level) == ("data-rows", "error")


def test_the_bare_form_works_outside_a_project_and_imports_nothing_heavy(models, letters):
    write_rows(letters, [5] * 3)
    argv = [
        Path(sys.executable).with_name("jumar"),
        "check",
        "--model",
        models / "Qwen3-8B",
        "--stack",
        "ascend-verl09",
    ]
    argv += [
        "--nodes",
        "1",
        "--devices-per-node",
        "8",
        "--json",
        "--",
        "data.train_files=[train.parquet]",
        "dat.seed=1",
    ]
    done = subprocess.run(argv, cwd=letters, capture_output=True, text=True)
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["ok"], done.stderr) == (1, False, "")
    assert {"unknown-key", "data-rows", "rollout-engine"} <= {each["rule"] for each in answer["findings"]}
    assert all({"level", "rule", "keys", "message"} <= set(each) for each in answer["findings"])
    code = "import sys, jumar.workflow.check; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"hydra", "numpy", "pyarrow", "tokenizers", "torch"} & set(loaded)
