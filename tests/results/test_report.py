"""One run: what the report says, and which stored results it takes for the run's."""

import csv
import json
import shutil
from html.parser import HTMLParser

import pytest
from support.stored_runs import LR, StoredRun, attempt, history, solved

from jumar import results
from jumar.cli.report import report
from jumar.errors import JumarError
from jumar.report.spreadsheet import as_text
from jumar.store.links import refresh_links
from jumar.train import metrics


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in {"src", "href"} and not value.startswith("#")]

    def handle_data(self, data):
        self.text += data


def load(workspace, *names):
    return results.load(*names, results=workspace.root / "results")


def titles(workspace, *names):
    return list(load(workspace, *names)["verdicts"].title)


def test_the_stages_page_stands_alone_and_model_output_stays_text(shown, hostile):
    page = Page(shown.root / "results/finished/report.html")
    assert ("script" in page.tags, page.links) == (False, ["data:,"])
    for text in (hostile, "Training raised the reward", "exact_match", "streaming", "0.084", "python -m train 'a b'"):
        assert text in page.text
    assert page.text.index("most improved") < page.text.index("most worsened")


def test_each_question_is_answered(shown):
    tables = load(shown, "finished")
    assert list(tables["verdicts"].title) == [
        "Training raised the reward",
        "Step 1000 is better than the final model",
        "W8A8: no clear change",
        "W8A8 is within the allowed loss",
        "The serving check passed",
    ]
    changes = tables["changes"].set_index(["before", "after"])
    assert len(changes) == 10
    assert list(changes.loc["Base", "Trained"][["mean", "improved", "worsened"]]) == [0.5, 70, 20]
    assert list(tables["attempts"][["lost_seconds", "idle_seconds"]].sum()) == [8800 - 800 * 10, 200]
    assert tables["stages"].set_index("stage").seconds["train"] == 8800 + 12300
    assert {"train", "serve"} < set(tables["versions"].set_index("package").used_by["torch-npu"].split(", "))


def test_the_patches_behind_the_environment_are_listed(workspace):
    run = StoredRun(workspace, "mine", recipe="stack: cuda\n")
    for label in (label for label, step in run.steps.items() if step.stage in ("source", "patch")):
        run.store(label)
    sources = load(workspace, run.train().folder("train"))["sources"]
    assert list(sources.query("kind == 'patch'").name) == ["cuda/verl/pad-without-flash-attn.patch"]


def test_thinning_keeps_a_spike_and_the_full_table_keeps_every_step(shown):
    tables = load(shown, "finished")
    curve = tables["curves"].query("metric == 'actor/grad_norm'")
    [spike] = curve.query("high == 900").itertuples()
    assert len(curve) <= 250
    assert spike.first_step <= 1235 <= spike.last_step
    every = tables["metrics"].set_index("step")["actor/grad_norm"]
    assert (len(every), list(every[every.isna()].index)) == (2000, [701, 800])


def test_a_failed_and_a_running_run(shown):
    failed, running = load(shown, "failed"), load(shown, "running")
    assert failed["verdicts"].title[0] == "Training failed after step 37"
    assert "Lower `ppo_micro_batch_size_per_gpu`." in failed["verdicts"].quote[0]
    assert failed["runs"].lost_seconds[0] == 500 - 30 * 10
    assert list(running["verdicts"].loc[0, ["title", "figure"]]) == ["Training is running", "step 60 of 420"]
    assert list(running["runs"].loc[0, ["state", "lost_seconds"]]) == ["running", 0]


def test_steps_that_a_later_attempt_went_back_on_are_lost_too(workspace):
    attempts = [attempt(0, 330, 0, "hang"), attempt(330, 150, 30, "numerics"), attempt(900, 300, 20)]
    StoredRun(workspace, "mine").train(history(40), attempts)
    assert list(load(workspace, "mine")["attempts"].lost_seconds) == [130, 150, 0]


def test_a_failed_check_and_a_failed_gate_are_verdicts(workspace):
    run = StoredRun(workspace, "mine").train().quantize().serve("\ufffd" * 9, "garbled")
    run.evaluate("trained", [[1, 1]] * 10).evaluate("w8a8", [[0, 1]] * 10)
    gate = {"passed": False, "limit": 0.01, "score": "acc", "loss": {"mean": 0.5, "low": 0.4, "high": 0.6}}
    run.add("eval-gate").store("eval-gate", files={"gate.json": gate | {"problems": 10}}, error=JumarError("Too much"))
    tables = load(workspace, "mine")
    bad = ["W8A8 lowered the reward", "W8A8 loses more than is allowed", "The serving check failed"]
    assert list(tables["verdicts"].query("tone == 'bad'").title) == bad
    assert (len(tables["answers"]), "pass@2" in set(tables["scores"].score)) == (40, True)


def test_the_gain_from_training_is_not_put_down_to_w8a8(workspace):
    StoredRun(workspace, "mine").train().evaluate("base", solved(10)).quantize().evaluate("w8a8", solved(90))
    assert "W8A8 raised the reward" not in titles(workspace, "mine")


def test_results_of_older_settings_or_older_weights_are_never_the_current_ones(workspace):
    old = StoredRun(workspace, "mine").train().evaluate("base", solved(10)).evaluate("trained", solved(90))
    raised = "Training raised the reward"
    assert raised in titles(workspace, old.folder("train"))
    old.report()
    new = StoredRun(workspace, "mine", {LR: 1e-3}).evaluate("base", solved(10))
    assert old.steps["eval-trained"].key in (old.results / "mine/.last-run").read_text()
    assert list(load(workspace, "mine")["scores"].model) == ["Base"]
    assert raised in titles(workspace, old.steps["train"].key)
    refresh_links(new.results, "mine", {})
    with pytest.raises(JumarError, match=r"settings have changed(.|\n)*store/report/mine-"):
        load(workspace, "mine")

    old.store("train", files={metrics.HISTORY: history(10, seed=1)}, forced=True)
    assert list(load(workspace, "mine")["scores"].model) == ["Base"]
    assert "Some results are out of date" in titles(workspace, "mine")
    [replaced] = old.results.glob("store/train/replaced/*")
    assert raised in titles(workspace, replaced)
    assert raised not in titles(workspace, old.folder("train"))


@pytest.mark.parametrize("links", [True, False])
def test_a_copy_needs_no_project(shown, tmp_path, monkeypatch, capsys, links):
    if links:
        shutil.copytree(shown.root / "results", tmp_path / "results", symlinks=True)
    else:
        shutil.copytree(shown.root / "results/finished", tmp_path / "results/finished")
    monkeypatch.chdir(tmp_path)
    report(["finished"], as_json=True)
    said = json.loads(capsys.readouterr().out)
    assert (said["page"], said["runs"][0]["state"]) == ("reports/finished/report.html", "finished")
    assert said["verdicts"][0]["title"] == "Training raised the reward"
    assert results.load("finished")["stages"].stage.is_unique
    assert "0.9.1" in Page(tmp_path / said["page"]).text
    for name, path in said["tables"].items():
        with (tmp_path / path).open(encoding="utf-8-sig", newline="") as file:
            rows, frame = list(csv.reader(file)), results.load("finished")[name]
        assert (rows[0], len(rows) - 1) == (list(frame.columns), len(frame))


def test_damaged_files_cost_only_what_they_held(workspace, tmp_path):
    lines = (
        b'{"step": 1, "critic/score/mean": NaN, "mine": "text"}\n\0\0\n[]\n{"step": 2, "critic/score/mean": 1}\n{"st'
    )
    run = StoredRun(workspace, "mine").train(lines).evaluate("base", solved(10)).evaluate("trained", solved(90))
    (answers := run.folder("eval-base") / "answers.jsonl").write_bytes(answers.read_bytes()[:999])
    assert "Some answers cannot be compared" in titles(workspace, "mine")
    assert list(load(workspace, "mine")["metrics"].step) == [1, 2]
    report(["mine"], run.results, output=tmp_path / "page.html")
    assert "A red mark at the top is a NaN" in Page(tmp_path / "page.html").text


def test_mistakes_are_named(shown, tmp_path):
    folder = shown.root / "results"
    with pytest.raises(JumarError, match="Did you mean `finished`"):
        report(["finishd"], folder)
    with pytest.raises(JumarError, match="no such folder"):
        report([], tmp_path / "nothing")
    for place in ("finished", "finished/report.html", "finished/train"):
        with pytest.raises(JumarError, match="the workflow's own"):
            report(["finished"], folder, output=folder / place)
    with pytest.raises(KeyError, match="Did you mean `scores`"):
        load(shown, "finished")["score"]


def test_text_stays_text_in_a_spreadsheet(shown):
    changed = [
        "=1+1",
        " @SUM(A1)",
        "-2+3",
        "+cmd",
        "\t=x",
        "＝1",
        "'x",
        "007",
        "1/2",
        "1,000",
        "1e5",
        "50%",
        "TRUE",
        "#N/A",
    ]
    for text in [*changed, "Mar 3", "3 PM", "2024年3月1日", "(5)", "1.10", "1" * 30]:
        assert as_text(text) == f"'{text}"
    for text in ("NA", "答案是 2。", "x = 1", "Step 500", "W8A8", ""):
        assert as_text(text) == text
    assert len(as_text("=" * 99_999)) < 32_767
    data = (shown.root / "results/finished/report.html").resolve().with_name("report-answers.csv").read_bytes()
    assert data.startswith(b"\xef\xbb\xbf")
    assert "第 0 题：一加一等于几？,'007,0,'=1+1," in data.decode()
    assert set(load(shown, "finished")["answers"].expected) == {"007"}
