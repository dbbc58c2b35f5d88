import hashlib
import shutil
import threading

import pytest
from support.project import manifest

from jumar.errors import JumarError
from jumar.store.job import Job, Outcome, execute
from jumar.store.step import with_ancestors
from jumar.store.survey import Survey


@pytest.fixture
def plan(workspace):
    return workspace.plan("smoke")


def writing(text):
    def work(job):
        (job.folder / "file").write_text(text)
        return Outcome()

    return work


def finish(plan, label, text="first", forced=False):
    execute(job := Job(plan.steps[label], plan.setup, forced), writing(text))
    return job.folder


def state(plan, label):
    return Survey(plan.setup.results).state(plan.steps[label])


def to_run(plan, target, forced=()):
    keys = Survey(plan.setup.results).to_run(plan.goals(target), {plan.steps[label].key for label in forced})
    return {label for label, step in plan.steps.items() if step.key in keys}


@pytest.fixture
def finished(plan):
    for step in with_ancestors(plan.goals("all")):
        execute(Job(step, plan.setup), writing("first"))
    return plan


def test_the_manifest_lists_each_file_with_size_and_checksum(plan):
    files = manifest(finish(plan, "data"))["files"]
    assert files == {"file": {"size": 5, "checksum": f"sha256:{hashlib.sha256(b'first').hexdigest()}"}}


def test_a_file_that_is_gone_or_cut_short_is_no_cache_hit(plan):
    folder = finish(plan, "data")
    (folder / "file").write_text("fir")
    assert state(plan, "data") == ("pending", "file has 3 bytes, not 5")
    (folder / "file").unlink()
    assert state(plan, "data") == ("pending", "file is gone")


def test_a_failure_is_recorded_without_passwords_and_keeps_partial_work(plan):
    def failing(job):
        (job.work / "half").write_text("kept")
        raise JumarError("https://me:hunter2@example.invalid failed")

    with pytest.raises(JumarError):
        execute(Job(plan.steps["data"], plan.setup), failing)
    assert state(plan, "data") == ("failed", "https://***@example.invalid failed")
    execute(job := Job(plan.steps["data"], plan.setup), lambda job: Outcome({"found": (job.work / "half").read_text()}))
    assert (state(plan, "data"), manifest(job.folder)["details"]) == (("done", None), {"found": "kept"})


def test_a_second_user_waits_and_does_not_repeat_the_work(plan):
    inside, release = threading.Event(), threading.Event()

    def slow(job):
        inside.set()
        release.wait(30)
        return writing("first")(job)

    first = threading.Thread(target=execute, args=[Job(plan.steps["data"], plan.setup), slow])
    first.start()
    inside.wait(30)
    assert state(plan, "data") == ("running", None)
    threading.Timer(0.2, release.set).start()
    assert (finish(plan, "data", "second") / "file").read_text() == "first"
    first.join()


def test_forcing_keeps_the_old_result_and_outdates_what_was_made_from_it(finished):
    assert to_run(finished, "eval", forced=["train"]) == {"train", "export", "quantize", "eval-trained", "eval-w8a8"}
    folder = finish(finished, "train", "second", forced=True)
    [kept] = (folder.parent / "replaced").iterdir()
    assert ((kept / "file").read_text(), manifest(kept)["stage"]) == ("first", "train")
    assert to_run(finished, "serve") == {"export", "quantize", "serve"}
    assert (finish(finished, "export", "second") / "file").read_text() == "second"


def test_deleting_the_download_or_the_environment_never_repeats_training(finished):
    for label in ("env", "model"):
        shutil.rmtree(finished.steps[label].folder(finished.setup.results))
    assert to_run(finished, "report") == set()
    assert to_run(finished, "all") == {"env", "model"}


def test_deleting_checkpoints_does_not_make_later_targets_train_again(finished):
    (finished.steps["train"].folder(finished.setup.results) / "file").unlink()
    assert to_run(finished, "eval") == set()


def test_a_survey_reads_each_manifest_once(finished, monkeypatch):
    read = []
    monkeypatch.setattr("jumar.store.survey.read_manifest", lambda folder: read.append(folder) or manifest(folder))
    assert to_run(finished, "all") == set()
    assert len(read) == len(set(read)) == len(finished.steps)


def test_a_result_of_a_newer_release_is_refused_and_left_alone(plan):
    (finish(plan, "data") / ".manifest").write_text('{"format_version": 99}')
    with pytest.raises(JumarError, match="newer release"):
        finish(plan, "data", "second")
