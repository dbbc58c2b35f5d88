"""The serve stage with real processes, on this machine and across ssh hosts. vLLM is a stand-in."""

import json
from types import SimpleNamespace

import psutil
import pytest
from support.hosts import bare_hosts, require, start_sshd
from support.waiting import alive

from jumar.errors import JumarError
from jumar.serve import watch
from jumar.serve.check import can_chat
from jumar.store.job import Job

pytestmark = pytest.mark.slow

KEYS = {"passed", "good", "asked", "startup_seconds", "exchanges", "checks", "concurrency"}
KEYS |= {"first_token_seconds", "tokens_per_second", "total_tokens_per_second"}


def result_of(project, recipe):
    folder = project.plan(recipe).steps["serve"].folder(project.root / "results")
    return json.loads((folder / "check.json").read_text())


@pytest.mark.parametrize(
    ("serve", "check", "said"),
    [
        ("variables: {FATE: full}", "readiness", "while loading (device_oom)"),
        ("variables: {FATE: stuck}", "readiness", "NPU out of memory"),
        ("variables: {FATE: odd}", "readiness", "the moon is in the wrong phase"),
        ("variables: {FATE: slow}, startup_timeout: 0.2", "readiness", "raise `serve.startup_timeout`"),
        ("variables: {FATE: crash}", "staying up", "after it was ready (device_oom)"),
        ("request: {top_n_sigma: 0.05}", "sampling", "ignores these fields of `serve.request`: top_n_sigma"),
    ],
)
def test_a_failure_is_explained_recorded_and_cleaned_up(project, monkeypatch, serve, check, said):
    project.recipe("bad", f"extend: m\nserve: {{{serve}}}\n")
    monkeypatch.setattr(watch, "_SECONDS_FOR_LAST_WORDS", 0.5)
    with pytest.raises(JumarError) as error:
        project.build("bad", "serve")
    assert said in str(error.value)
    result = result_of(project, "bad")
    assert (set(result), result["passed"]) == (KEYS, False)
    assert [each["name"] for each in result["checks"] if not each["passed"]][-1] == check
    children = alive(psutil.Process().children(recursive=True))
    assert not [each for each in children if str(project.root) in " ".join(each.cmdline())]


def test_loading_shows_the_servers_last_line(monkeypatch):
    notes, line = (
        [],
        "(EngineCore_2 pid=7) INFO 07-08 10:00:00 [loader.py:3] Loading shards: 1/163\rLoading shards: 2/163",
    )
    monkeypatch.setattr(watch, "log", SimpleNamespace(info=lambda *parts: notes.append(parts[-1])))
    monkeypatch.setattr(watch, "_SECONDS_BETWEEN_NOTES", 0)
    watching = watch.Watch()
    with watching.over([SimpleNamespace(host="npu2", tail=[line], wait=lambda _: None)]):
        watching.read(line)
        watching.show_progress()
        watching.show_progress()
    assert notes == ["  npu2: Loading shards: 2/163"]


def test_a_base_model_is_asked_for_completions(project):
    (project.root / "model/chat_template.jinja").unlink()
    project.build("m", "serve")
    result = result_of(project, "m")
    assert (result["good"], result["exchanges"][0]["text"]) == (7, "The capital of France is Paris.")


def test_a_model_that_lost_its_template_is_not_taken_for_a_base_model(project):
    project.recipe("small", "extend: m\nquantize:\n")
    project.build("small", "model")
    plan = project.plan("small")
    assert not plan.steps["quantize"].folder(plan.setup.results).exists()
    assert can_chat(Job(plan.steps["serve"], plan.setup), server=None)


def test_head_and_headless_ranks_on_three_hosts(project, tmp_path):
    require("sshd", "ssh")
    project.recipe("wide", "extend: m\nserve: {nodes: 3, devices_per_node: 8, replicas_per_node: 4}\n")
    with bare_hosts(tmp_path / "ssh", 3) as (project.prefix, hosts):
        site = start_sshd(tmp_path / "ssh", hosts) | {"environment": project.environment}
        project.site("full", **site, variables={"FATE": "npu3:full"})
        project.site("sound", **site)
        said = project.snakemake("--profile", "full", "serve_wide", code=1)
        assert "while loading (device_oom)" in said
        assert "The first error, on npu3" in said
        assert not [process for host in hosts for process in host.processes("stand_in")]
        assert "7 of 7 answers are right" in project.snakemake("--profile", "sound", "serve_wide")
        assert not [process for host in hosts for process in host.processes("stand_in")]
    assert json.loads((project.root / "results/wide/serve/check.json").read_text())["concurrency"] == 96
