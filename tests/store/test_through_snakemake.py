import json
import subprocess

import pytest
from store.finishing import finish
from support.project import Workspace
from support.samples import model_files, parquet
from support.waiting import wait_for

from jumar.store.claims import claims
from jumar.store.lock import locked


@pytest.mark.slow
def test_a_run_outlives_an_edit_and_gc_and_is_reproduced_as_it_was_planned(workspace, hub, command, tmp_path):
    rows = {
        f"main/{split}-00000-of-00001.parquet": parquet([{"question": split, "answer": "#### 1"}])
        for split in ("train", "test")
    }
    hub.repositories |= {"a/b": model_files(), "openai/gsm8k": rows}
    workspace.recipe("mine", "{stack: cpu, model: {hub: a/b, config: {a: 1}}, data: {dataset: gsm8k}}")
    download, results = workspace.build("mine", "download"), workspace.root / "results"
    variant = workspace.plan("mine").steps["model"].folder(results)
    with locked(variant, print):  # holds the run up
        run = workspace.start("snakemake", "model_mine", "data_mine", stderr=subprocess.DEVNULL)
        wait_for(lambda: any(f"derive/{variant.name}" in (keys or []) for keys in claims(results)))
        wait_for((results / "mine/download").exists)
        workspace.recipe("mine", "{stack: cpu, model: {hub: c/d}}")
        (results / "mine").rename(tmp_path / "links")
        listed = json.loads(workspace.run("jumar", "gc", "--delete", "--json").stdout)
        assert {"path": str(download), "reason": "a run needs it"} in listed["kept"]
    assert run.wait() == 0

    hub.commit, hub.downloads[:] = "b" * 40, []
    for result, label in {variant: "model", next(results.glob("store/data/gsm8k-*")): "data"}.items():
        command("reproduce", result, (theirs := Workspace(tmp_path / label)).root)
        theirs.site("local", mirrors={"huggingface": hub.url})
        theirs.build("mine", label)
    assert {revision for *_, revision in hub.downloads} == {"a" * 40}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("forced", "rules"),
    [
        ("export", ["eval", "eval", "eval", "export", "quantize", "report"]),
        ("model", ["eval"] * 3 + ["model", "report"]),
    ],
)
def test_steps_that_never_ran_follow_a_forced_one(own, forced, rules):
    finish(own.root, "mine", only="quantize")
    assert own.planned_rules("report_mine", "--forcerun", forced) == rules
