import fcntl
import os
import shutil
import subprocess
import threading
from dataclasses import replace
from pathlib import Path

import pytest
from store.finishing import finish, plans, stand_in
from support.project import Workspace
from support.samples import model_files, save_files

from jumar.errors import JumarError
from jumar.gc.find import Request, find
from jumar.gc.remove import remove
from jumar.store.claims import claim, claim_for_run, gate
from jumar.store.files import write_json
from jumar.store.job import Job, execute
from jumar.store.lock import locked
from jumar.store.survey import Survey
from jumar.store.verify import verify
from jumar.train.lineage import find_origin

MINE = "config/recipes/mine.yaml"
EVERYTHING = ["--also=trained", "--also=downloads", "--also=optimizer", "--also=wheels"]


@pytest.fixture
def gc(command):
    def run(*options):
        """Each path that goes, with its kind."""
        items = command("gc", "--json", *options)["items"]
        return {Path(item["path"]): item["kind"] for item in items if item["state"] != "offered"}

    return run


@pytest.fixture
def old(own):
    """The folders that `mine` meant before its lock and its learning rate were changed, and it ran again."""
    before = finish(own.root, "mine")
    own.write("envs/own.lock", "six==1.16.0\n")
    own.edit(MINE, "1e-6", "2e-6")
    after = finish(own.root, "mine")
    return {label: folder for label, folder in before.items() if folder != after[label]}


def to_run(project, recipe="mine"):
    [plan] = plans(project.root, recipe)
    return Survey(plan.setup.results).to_run(plan.goals("all"), set())


def test_it_only_lists_until_told_and_spares_trained_weights_until_asked(own, old, gc, command):
    assert gc() == {old["env"]: "superseded", old["eval-base"]: "superseded"}
    assert "Nothing was removed" in command("gc")
    assert all(folder.exists() for folder in old.values())
    gc("--delete")
    assert {label for label, folder in old.items() if not folder.exists()} == {"env", "eval-base"}
    gc("--delete", "--also=trained")
    assert not any(folder.exists() for folder in old.values())
    assert not list(own.root.glob(f"results/store/train/.{old['train'].name}*"))
    assert (to_run(own), gc()) == (set(), {})


def test_what_takes_no_training_to_make_again_needs_no_asking(own, gc):
    before = finish(own.root, "mine")
    own.edit(MINE, "quantize:", "quantize: {mtp: drop}")
    finish(own.root, "mine")
    assert gc() == {before[label]: "superseded" for label in ("quantize", "eval-w8a8", "report")}
    (before["export"] / "content").unlink()
    assert gc() == {}


def test_a_forced_runs_earlier_weights_are_trained_weights(own, gc):
    finish(own.root, "mine", only="export")
    [plan] = plans(own.root, "mine")
    execute(Job(plan.steps["train"], plan.setup, forced=True), lambda job: replace(stand_in(job), files=None))
    finish(own.root, "mine", only="export")
    assert gc() == {}
    assert set(gc("--also=trained")) == set(own.root.glob("results/store/*/replaced/*")) != set()


def test_a_named_folder_goes_alone_unless_it_is_needed(own, old, gc):
    assert gc("--delete", old["train"].name) == {old["train"]: "trained"}
    assert (old["train"].exists(), old["env"].exists()) == (False, True)
    with pytest.raises(JumarError, match="kept: it is a step of `mine`"):
        gc("--delete", old["env"], "results/mine/train")
    with pytest.raises(JumarError, match="does not list this"):
        gc("--delete", own.root)
    assert old["env"].exists()


def test_a_running_snakemake_keeps_what_its_recipe_meant_when_it_started(own, old, gc):
    with claim(own.root / "results", [f"{folder.parent.name}/{folder.name}" for folder in old.values()]):
        assert gc("--also=trained") == {}
    assert old["train"] in gc("--also=trained")


def test_a_running_step_or_server_keeps_its_inputs(own, old, gc):
    with locked(old["eval-w8a8"], print):
        assert set(gc("--also=trained")) == {old["eval-base"], old["eval-trained"], old["report"]}
    write_json((serving := own.root / "results/store/serving/mine") / ".started", {"needs": [f"env/{old['env'].name}"]})
    with locked(serving, print):
        assert set(gc()) == {old["eval-base"]}
    assert set(gc()) == {old["env"], old["eval-base"]}


def test_what_is_claimed_between_the_list_and_the_answer_stays(own, old):
    listed = find(request := Request(own.root, own.root / "results")).chosen
    with claim(request.results, [f"env/{old['env'].name}"]):
        assert remove(request, listed) == {old["env"]: "it has come into use"}
    assert (old["env"].exists(), old["eval-base"].exists()) == (True, False)


def test_a_run_that_starts_during_removal_waits_and_sees_what_is_left(own, monkeypatch):
    events, waiting, flock = [], threading.Event(), fcntl.flock

    def noting(file, mode):
        if mode == fcntl.LOCK_SH:
            waiting.set()
        flock(file, mode)

    monkeypatch.setattr(fcntl, "flock", noting)
    run = threading.Thread(target=lambda: claim(own.root / "results", []).close() or events.append("claimed"))
    with gate(own.root / "results", alone=True):
        run.start()
        assert waiting.wait(60)
        events.append("removed")
    run.join()
    assert events == ["removed", "claimed"]


def test_the_run_to_continue_from_stays(own, gc):
    origin = finish(own.root, "mine", only="train")["train"]
    shutil.rmtree(own.root / "results/mine")
    own.edit(MINE, "steps: 4", "steps: 8")
    assert origin not in gc(*EVERYTHING)
    own.edit(MINE, "1e-6", "2e-6")
    assert origin in gc(*EVERYTHING)
    with claim(own.root / "results", [plans(own.root, "mine")[0].steps["train"].key]):
        assert origin not in gc(*EVERYTHING)
    own.edit(MINE, "train:\n", f"train:\n  continue_from: {origin.name}\n")
    assert origin not in gc(*EVERYTHING)


@pytest.mark.parametrize(
    ("file", "text"),
    [(MINE, "stack: ["), ("reward.py", "def ("), ("envs/own.yaml", "{}"), (MINE, "extend: gone")],
)
def test_a_recipe_that_does_not_load_keeps_its_results(own, gc, command, file, text):
    finish(own.root, "mine", only="export")
    shutil.rmtree(own.root / "results/mine")
    own.write(file, text)
    assert gc(*EVERYTHING) == {}
    assert "`mine` does not load" in command("gc")


def test_every_site_counts_even_one_that_does_not_load(own, gc):
    own.site("other", environment={"kind": "existing", "python": "/bin/python3"})
    env = finish(own.root, "mine", "other", only="env")["env"]
    finish(own.root, "mine", only="env")
    assert gc() == {}
    own.site("other", enviroment={})
    assert gc() == {}
    own.site("other")
    assert gc() == {env: "superseded"}


def test_another_project_in_the_same_store_keeps_its_results(own, gc, tmp_path):
    other = Workspace(shutil.copytree(own.root, tmp_path / "other"))
    other.site("local", results=str(results := own.root / "results"))
    other.write("envs/own.lock", "six==1.15.0\n")
    other.recipe("theirs", "extend: mine")
    env = finish(other.root, "theirs", only="env")["env"]
    assert gc() == {}
    shutil.rmtree(results / "theirs")  # as when both projects give a recipe the same name
    claim_for_run(results, other.root, {"mine": [f"env/{env.name}"]}).close()
    assert gc() == {}
    shutil.rmtree(other.root)
    assert gc() == {env: "superseded"}


def test_the_users_own_folders_and_what_they_lead_into_stay(own, old, gc):
    model = save_files(own.root / "models/mine", model_files())
    own.recipe("local", "stack: own\nmodel: {path: models/mine}")
    linked = own.build("local", "model")
    (own.root / "config/recipes/local.yaml").unlink()
    mine = save_files(own.root / "results/store/model/kept-0123456789abcdef", {"config.json": b"{}"})
    save_files(old["export"], model_files())
    (own.root / "best").symlink_to(old["export"])
    own.recipe("next", "stack: own\nmodel: {path: best}")
    assert linked in gc("--delete", "--also=trained")
    assert {path.name: path.read_bytes() for path in model.iterdir()} == model_files()
    assert (mine.exists(), old["export"].exists(), old["train"].exists()) == (True, True, False)


def test_a_download_goes_once_it_is_expanded_but_not_while_a_variant_links_into_it(own, gc):
    own.edit(MINE, "hub: a/b", "hub: a/b, dequantize: true, config: {a: 1}")
    finish(own.root, "mine", only="download")
    assert gc("--also=downloads") == {}
    folders = finish(own.root, "mine")
    assert gc() == {}
    assert gc("--delete", "--also=downloads") == {folders["download"]: "downloads"}
    assert not (own.root / "results/mine/download").is_symlink()
    assert to_run(own) == set()


def test_without_its_optimizer_a_run_stays_finished_and_is_not_continued(own, gc):
    run = finish(own.root, "mine", only="train")["train"]
    assert gc("--also=optimizer") == {}
    finish(own.root, "mine")
    assert gc("--delete", "--also=optimizer") == {run: "optimizer"}
    left = [str(path.relative_to(run)) for path in run.glob("checkpoints/**/*.pt")]
    assert left == ["checkpoints/global_step_4/actor/model_world_size_1_rank_0.pt"]
    assert (to_run(own), verify([run])[0]["problems"], gc("--also=optimizer")) == (set(), [], {})
    own.edit(MINE, "steps: 4", "steps: 8")
    [plan] = plans(own.root, "mine")
    assert find_origin(plan.setup, plan.steps["train"]) is None


def test_leftovers_caches_and_logs(own, gc):
    folders, results = finish(own.root, "mine", only="train"), own.root / "results"
    [plan] = plans(own.root, "mine")
    execute(Job(plan.steps["data"], plan.setup, forced=True), stand_in)
    with pytest.raises(ZeroDivisionError):
        execute(Job(plan.steps["export"], plan.setup), lambda job: (job.work / "half").touch() or 1 / 0)
    going = {
        folders["env"] / ".work": "leftovers",
        folders["env"] / ".0123.draft": "leftovers",
        folders["train"] / "checkpoints/incomplete_5": "leftovers",
        folders["train"] / "checkpoints/suspect_2": "leftovers",
        results / "cache/runtime/0123": "caches",
        results / "logs/env/own-0123456789abcdef.log": "logs",
    }
    staying = ["cache/nodes/pods", "cache/wheels/cpu/x", f"logs/env/{folders['env'].name}.log", "logs/env/notes.log"]
    for path in [*going, *(results / name for name in staying)]:
        path.mkdir(parents=True)
    with claim(results, ["env/other"]):
        assert "caches" not in gc().values()
    going[next(results.glob("store/data/replaced/*"))] = "replaced"
    assert gc("--delete") == going
    assert not any(path.exists() for path in going)
    assert all(path.exists() for path in [folders["export"] / ".work/half", *(results / name for name in staying)])


def test_sizes_are_what_the_disk_gains(own, old, command):
    (weights := old["env"] / "weights").write_bytes(os.urandom(1 << 20))
    (old["eval-base"] / "again").hardlink_to(weights)
    (elsewhere := own.root / "cache").write_bytes(os.urandom(2 << 20))
    (old["env"] / "cached").hardlink_to(elsewhere)
    (old["env"] / "linked").symlink_to(own.root)

    def used():
        return int(subprocess.check_output(["du", "-sB1", own.root]).split()[0])

    before, listed = used(), command("gc", "--json", "--delete")
    assert listed["bytes"] == pytest.approx(before - used(), abs=8192)
    assert 1 << 20 < listed["bytes"] < 2 << 20
    assert sum(item["shared_bytes"] for item in listed["items"] if item["state"] == "removed") >= 2 << 20


def test_a_kill_leaves_each_result_whole_or_gone(own, old, gc, monkeypatch):
    def killed(path, **_):
        next(Path(path).rglob("content")).unlink()
        raise MemoryError

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", killed)
        with pytest.raises(MemoryError):
            gc("--delete")
    assert not old["env"].exists()
    assert list(gc("--delete").values()) == ["leftovers"] * 2
    assert not list(own.root.glob("results/store/*/.*.trash"))


def test_outside_a_project_nothing_counts_as_unneeded(own, old, gc):
    shutil.rmtree(own.root / "config/recipes")
    with pytest.raises(JumarError, match="no project"):
        gc("--delete")
