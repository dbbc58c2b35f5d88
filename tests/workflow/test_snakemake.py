import json
import os

import pytest
from support.project import ROOT
from support.samples import model_files, save_files

from jumar.config.project import Project


@pytest.fixture
def tiny(workspace):
    """A recipe whose stages need no environment."""
    save_files(workspace.root / "model", model_files())
    workspace.recipe("tiny", "stack: cpu\nmodel: {path: model}\nquantize:\n")
    return workspace


def test_finished_work_is_never_redone(tiny, tmp_path):
    tiny.snakemake("report_tiny")
    first = (tiny.root / "results/tiny/report.html").resolve().relative_to(tiny.root)
    tiny.root = tiny.root.rename(tmp_path / "别处 moved")
    for age, path in enumerate(sorted(tiny.root.rglob("*"), reverse=True)):
        os.utime(path, (2e9 + age, 2e9 + age))
    assert "Nothing to be done" in tiny.snakemake("report_tiny")

    tiny.edit("config/recipes/tiny.yaml", "quantize:", "quantize: {mtp: drop}")
    assert tiny.status("tiny")["quantize"]["reason"] == "mtp: quantize -> drop"
    assert tiny.planned_rules("report_tiny") == ["quantize", "report"]
    tiny.snakemake("quantize_tiny")
    assert not (tiny.root / "results/tiny/report.html").exists()

    tiny.edit("config/recipes/tiny.yaml", " {mtp: drop}", "")
    assert "Nothing to be done" in tiny.snakemake("report_tiny")
    assert (tiny.root / "results/tiny/report.html").resolve() == tiny.root / first


def test_a_damaged_result_is_repaired_and_a_forced_one_kept(tiny):
    tiny.snakemake("report_tiny")
    shard = min((tiny.root / "results/tiny/quantize").glob("*.safetensors"))
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-1])
    tiny.snakemake("quantize_tiny")
    assert shard.read_bytes() == whole

    tiny.snakemake("report_tiny", "--forcerun", "quantize")
    [kept] = tiny.root.glob(f"results/store/quantize/replaced/*/{shard.name}")
    assert kept.read_bytes() == shard.read_bytes() == whole
    assert (kept.parent / "manifest.json").exists()

    tiny.snakemake("report_tiny", "--report", "run.html")
    assert "report.html" in (tiny.root / "run.html").read_text()


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("all_smoek", "There is no recipe `smoek`.\n  Did you mean `smoke`?"),
        ("trian_smoke", "Did you mean `train_smoke`?"),
        ("smoke", "Did you mean `all_smoke`?"),
        ("train_pangu_bf16", "This recipe has no train stage."),
        ("all_broken", "config/recipes/broken.yaml:2  trian\n  Unknown key.\n  Did you mean `train`?"),
    ],
)
def test_a_mistake_stops_snakemake_without_a_traceback_or_any_work(workspace, target, message):
    workspace.recipe("broken", "extend: smoke\ntrian:\n")
    said = workspace.snakemake(target, code=1)
    assert message in said
    assert "Traceback" not in said
    assert not (workspace.root / "results").exists()


def test_a_broken_recipe_does_not_block_the_others(workspace):
    workspace.recipe("broken", "a: [")
    assert workspace.planned_rules() == [
        "data",
        "env",
        "eval",
        "eval",
        "eval",
        "export",
        "model",
        "quantize",
        "report",
        "serve",
        "train",
    ]
    done = workspace.run("jumar", "status", "--json", code=1)
    assert "broken.yaml" in done.stderr
    entries = json.loads(done.stdout)
    assert {entry["recipe"] for entry in entries} == set(Project(ROOT).names("recipe"))
    assert all(entry["state"] == "pending" and f"/store/{entry['stage']}/" in entry["path"] for entry in entries)


def test_snakemakes_own_tools_work(workspace):
    assert workspace.run("snakemake", "--dag", "dot", "all_smoke").stdout.count('label = "eval') == 3
    assert "good condition" in workspace.snakemake("--lint")


def test_every_recipe_plans_on_the_cluster(workspace):
    profile = ["--profile", "ascend-cluster"]
    assert set(workspace.planned_rules(*profile, "train_glm5")) == {
        "source",
        "patch",
        "env",
        "model",
        "derive",
        "data",
        "train",
    }
    recipes = Project(ROOT).names("recipe")
    assert workspace.planned_rules(*profile, *(f"all_{name}" for name in recipes)).count("report") == len(recipes)


def test_an_unfilled_site_stops_before_any_download(workspace):
    said = workspace.snakemake("--profile", "ascend-cluster", "train_glm5", code=1)
    assert "ascend-cluster.yaml:3  hosts\n  No host is listed." in said
    assert "ascend-cluster.yaml:4  interface" in said
    assert "runs on NPU" in workspace.snakemake("train_glm5", code=1)
    assert not (workspace.root / "results/store").exists()


def test_the_work_goes_on_when_the_terminal_closes(tiny):
    terminal, its_side = os.openpty()
    tiny.prefix = ["setsid", "--ctty", "--wait"]
    with tiny.start("snakemake", "report_tiny", stdin=its_side, stdout=its_side, stderr=its_side) as snakemake:
        os.close(its_side)
        seen = b""
        while b"localrule" not in seen:
            seen += os.read(terminal, 4096)
        os.close(terminal)
    assert snakemake.returncode == 0
    assert (tiny.root / "results/tiny/report.html").exists()


def test_preflight_stops_a_run_before_any_work(workspace):
    workspace.recipe("odd", "extend: smoke\ntrain:\n  overrides:\n    data.train_batch_size: 4\n")
    assert "config/recipes/odd.yaml:4  data.train_batch_size" in workspace.snakemake("train_odd", code=1)
    assert not (workspace.root / "results").exists()
    assert workspace.planned_rules("data_odd") == ["data"]
