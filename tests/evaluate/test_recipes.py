import json
from dataclasses import replace

import pytest
from quant import reference as ref
from support.project import manifest
from support.samples import fsdp_checkpoint

from jumar.errors import JumarError
from jumar.evaluate.harness import harness_command
from jumar.evaluate.plan import concurrency_of
from jumar.evaluate.summary import problem_line
from jumar.store.files import write_json_lines
from jumar.store.job import Job, Outcome, execute
from jumar.train import checkpoints
from jumar.train import run as training
from jumar.train.lineage import Origin
from jumar.workflow.dispatch import run_job
from jumar.workflow.show import describe


def plan_with(workspace, evaluate, more=""):
    workspace.recipe("mine", f"extend: smoke\nevaluate: {evaluate}\n{more}")
    return workspace.plan("mine")


def test_further_evaluations_change_no_earlier_step(workspace):
    asked = "{checkpoints: [10, 5, 14, 5], max_quantization_loss: 0, tasks: [gsm8k], concurrency: 7, timeout: 60}"
    plan = plan_with(workspace, asked, "train: {overrides: {trainer.total_training_steps: 14, trainer.save_freq: 5}}")
    unchanged = workspace.keys("mine")
    plan_with(workspace, "{}", "train: {overrides: {trainer.total_training_steps: 14}}")
    assert [label for label, key in workspace.keys("mine").items() if unchanged[label] != key] == ["report"]
    labels = [label.removeprefix("eval-") for label in plan.steps["report"].inputs if label.startswith("eval-")]
    assert labels == [
        "base",
        "step-5",
        "step-10",
        "trained",
        "w8a8",
        "gate",
        "tasks-base",
        "tasks-trained",
        "tasks-w8a8",
    ]
    assert plan.steps["eval-step-5"].inputs["model"] is plan.steps["export-step-5"]
    assert concurrency_of(plan.setup, plan.steps["eval-base"]) == 7
    shown = {stage["step"]: stage["commands"] for stage in describe(plan)["stages"]}
    assert [command["argv"][-2] for command in shown["eval-tasks-base"]][:1] == ["jumar.runtime.harness"]


def test_every_slot_of_every_replica_is_fed(workspace):
    serve = "serve: {nodes: 2, devices_per_node: 8, replicas_per_node: 2, arguments: {max_num_seqs: 64}}"
    workspace.recipe("mine", f"extend: qwen3_8b_fsdp\n{serve}")
    plan = workspace.plan("mine")
    assert concurrency_of(plan.setup, plan.steps["eval-base"]) == 320


@pytest.mark.parametrize(
    ("evaluate", "more", "said"),
    [
        ("{checkpoints: [5000]}", "", r"mine.yaml:2.*\n  Training ends at step \d+, before step 5000"),
        ("{checkpoints: [2, 4]}", "train: {overrides: {trainer.save_freq: 3}}", "not at step 2.\n.*save_freq: 2"),
        ("{checkpoints: [5]}", "train: false", "has no `train`"),
        ("{max_quantization_loss: 0.01}", "quantize: false", "has no `quantize`"),
        ("{max_quantization_loss: .nan}", "", "max_quantization_loss"),
        ("{tasks: [a], harness: {folder: confg}}", "", "Did you mean `config`"),
        ("{tasks: [a], harness: {folder: .}}", "", "holds the results too"),
        ("{tasks: [a], harness: {folder: config/rewards}}", "", "has no task file"),
        ("{harness: {folder: config}}", "", "name those to run"),
    ],
)
def test_mistakes_show_when_planning(workspace, evaluate, more, said):
    with pytest.raises(JumarError, match=said):
        plan_with(workspace, evaluate, more)


EVERY_STEP = "train: {overrides: {trainer.save_freq: 1}}\n"


def test_chosen_checkpoints_outlast_rotation_and_a_longer_run(workspace, tmp_path):
    plan, earlier = plan_with(workspace, "{checkpoints: [2, 9]}", EVERY_STEP), tmp_path / "earlier"
    for step in range(1, 6):
        fsdp_checkpoint(earlier, step)
        checkpoints.rotate(earlier, 2, checkpoints.chosen_steps(plan.setup))
    assert checkpoints.complete_steps(earlier) == [2, 4, 5]
    (job := Job(plan.steps["train"], plan.setup)).folder.mkdir(parents=True)
    training._adopt(job, Origin(earlier, 5))
    assert checkpoints.complete_steps(job.folder) == [2, 5]


def test_the_chosen_checkpoint_is_exported_or_those_kept_are_listed(workspace):
    config = {"model_type": "deepseek_v3", "num_hidden_layers": 1}
    ref.save_model(workspace.root / "model", ref.whole_model(1), **config)
    plan = plan_with(workspace, "{checkpoints: [1, 2]}", EVERY_STEP + "model: {hub: null, path: model}")

    def train(job):
        for step in (2, 3):
            saved = fsdp_checkpoint(job.folder, step) / "actor/huggingface"
            ref.save_model(saved, ref.whole_model(1), **config, step=step)
        return Outcome({"checkpoint": "checkpoints/global_step_3", "steps": 3})

    workspace.build("mine", "model")
    execute(Job(plan.steps["train"], plan.setup), train)
    run_job(job := Job(plan.steps["export-step-2"], plan.setup))
    assert manifest(job.folder)["details"]["step"] == ref.load_json(job.folder / "config.json")["step"] == 2
    with pytest.raises(JumarError, match=r"has kept no checkpoint 1\. Its checkpoints: 2, 3\."):
        run_job(Job(plan.steps["export-step-1"], plan.setup))


@pytest.mark.parametrize(("limit", "passed"), [(0.07, True), (0.069, False)])
def test_the_gate_judges_accuracy_and_keeps_its_figures(workspace, limit, passed):
    plan = plan_with(workspace, f"{{max_quantization_loss: {limit}}}")
    for label, right in {"eval-trained": 80, "eval-w8a8": 73}.items():
        lines = [
            problem_line(
                number,
                {
                    "data_source": "",
                    "prompt": [{"role": "user", "content": number}],
                    "reward_model": {"ground_truth": 1},
                },
                [{"scores": {"score": 1 if number < right else -1, "acc": number < right}}],
            )
            for number in range(100)
        ]
        write_json_lines(
            plan.steps[label].folder(plan.setup.results) / "answers.jsonl", lines[:: 1 if right == 80 else -1]
        )
    job = Job(plan.steps["eval-gate"], plan.setup)
    if passed:
        run_job(job)
    else:
        with pytest.raises(JumarError, match=r"max_quantization_loss\n  W8A8 loses 0\.0700 of `acc` on 100 problems"):
            run_job(job)
    gate = json.loads((job.folder / "gate.json").read_text())
    loss = gate.pop("loss")
    assert gate == {"passed": passed, "limit": limit, "score": "acc", "problems": 100}
    assert 0 < loss["low"] < loss["mean"] == 0.07 < loss["high"] < 0.14


def test_the_harness_stays_on_this_machine_and_own_tasks_are_fingerprinted(workspace):
    workspace.write("tasks/a.yaml", "task: a")
    workspace.site("far", kind="ssh", hosts=["a"], architecture="aarch64", environment={"kind": "container"})
    plan_with(workspace, "{tasks: [a], harness: {folder: tasks}}")
    plan = workspace.plan("mine", "far")
    command = harness_command(plan.setup, plan.steps["eval-tasks-base"])
    assert replace(command, host="localhost", container=[]) == command
    before = workspace.keys("mine")
    assert plan.steps["env-harness"].key == before["env-harness"]
    workspace.write("tasks/rows/a.jsonl", "{}")
    changed = {label for label, key in workspace.keys("mine").items() if key != before[label]}
    assert changed == {"eval-tasks-base", "eval-tasks-trained", "eval-tasks-w8a8", "report"}
