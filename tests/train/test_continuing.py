import csv
import json

import pytest
from support.samples import fsdp_checkpoint

from jumar.errors import JumarError
from jumar.train import checkpoints, metrics
from jumar.train.lineage import describe_start, write_lineage


@pytest.mark.parametrize(
    "victim", ["data.pt", "actor/optim_world_size_2_rank_1.pt", "actor/model_world_size_2_rank_0.pt"]
)
@pytest.mark.parametrize("harm", [lambda path: path.unlink(), lambda path: path.write_bytes(path.read_bytes()[:-30])])
def test_a_checkpoint_that_was_cut_short_is_passed_over(tmp_path, victim, harm):
    fsdp_checkpoint(tmp_path, 9, ranks=2)
    newest = fsdp_checkpoint(tmp_path, 10, ranks=2)
    assert checkpoints.last_complete(tmp_path) == 10
    harm(newest / victim)
    assert checkpoints.last_complete(tmp_path) == 9


def test_rotation_counts_only_complete_checkpoints(tmp_path):
    for step in (1, 2, 3):
        fsdp_checkpoint(tmp_path, step)
    (tmp_path / "checkpoints/global_step_3/data.pt").unlink()
    checkpoints.rotate(tmp_path, keep=1)
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == ["global_step_2", "global_step_3"]


def test_no_step_is_counted_twice(tmp_path):
    def attempt(steps, reward):
        lines = "".join(json.dumps({"step": step, "data": {"reward": reward}}) + "\n" for step in steps)
        (tmp_path / metrics.LIVE).write_text(lines + '{"step": 9, "da')

    attempt([1, 2, 3], "first")
    metrics.write_history(tmp_path, metrics.read_history(tmp_path), through=2)
    attempt([3, 4], "second")
    metrics.write_history(tmp_path, metrics.read_history(tmp_path), through=4)
    rows = list(csv.reader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert rows == [["step", "reward"], ["1", "first"], ["2", "first"], ["3", "second"], ["4", "second"]]


def test_an_older_verl_is_followed_through_its_console(tmp_path):
    assert [metrics.has_file_logger(release) for release in ("0.7.0", "0.7.1", "0.10.0")] == [False, True, True]
    metrics.record_console_line(
        tmp_path, "(TaskRunner pid=5, ip=192.0.2.1) step:3 - a/b:np.float32(0.5) - c:-1e-06 - d:nan"
    )
    metrics.record_console_line(tmp_path, "the model wrote step:4 - a/b:1")
    assert metrics.read_history(tmp_path) == [{"step": 3, "a/b": 0.5, "c": -1e-6, "d": None}]


def plan_run(workspace, overrides, train=""):
    workspace.recipe("mine", f"extend: smoke\ntrain:\n  {train}\n  overrides: {json.dumps(overrides)}\n")
    plan = workspace.plan("mine")
    return plan.setup, plan.steps["train"]


def earlier_run(workspace, overrides, saved):
    setup, step = plan_run(workspace, overrides)
    write_lineage(setup, step)
    for number in saved:
        fsdp_checkpoint(step.folder(setup.results), number)
    return step.folder(setup.results).name


STEPS, OPTIM = "trainer.total_training_steps", "actor_rollout_ref.actor.optim"


@pytest.mark.parametrize(
    ("schedule", "steps", "expected"),
    [
        ({}, 30, "continues from step 20 of"),
        ({}, 15, "continues from step 10 of"),
        ({}, 5, "starts at step 0: the longer run"),
        ({f"{OPTIM}.lr_warmup_steps": 5}, 30, "continues from step 20 of"),
        ({f"{OPTIM}.lr_scheduler_type": "cosine"}, 30, "starts at step 0: the learning-rate schedule"),
        ({f"{OPTIM}.lr_warmup_steps_ratio": 0.1}, 30, "starts at step 0: the learning-rate schedule"),
    ],
)
def test_another_length_continues_only_if_the_schedule_so_far_is_the_same(workspace, schedule, steps, expected):
    earlier_run(workspace, schedule | {STEPS: 20}, saved=[10, 20])
    assert describe_start(*plan_run(workspace, schedule | {STEPS: steps})).startswith(expected)


def test_a_dead_run_is_offered_and_taken_only_if_its_checkpoint_fits(workspace):
    name = earlier_run(workspace, {}, saved=[4])
    smaller = {"actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu": 4}
    assert f"`continue_from: {name}`" in describe_start(*plan_run(workspace, smaller))
    assert describe_start(*plan_run(workspace, smaller, f"continue_from: {name}")) == f"continues from step 4 of {name}"
    assert describe_start(*plan_run(workspace, {f"{OPTIM}.lr": 1})) is None
    with pytest.raises(JumarError, match=f"differs in {OPTIM}.lr"):
        describe_start(*plan_run(workspace, {f"{OPTIM}.lr": 1}, f"continue_from: {name}"))


def test_a_step_that_was_saved_but_never_logged_keeps_its_row(tmp_path):
    metrics.write_history(tmp_path, [{"step": 1, metrics.REWARD: 0.5}], through=2)
    metrics.write_history(tmp_path, [*metrics.read_history(tmp_path), {"step": 3, metrics.REWARD: 1}], through=3)
    assert (tmp_path / metrics.TABLE).read_text().split() == [f"step,{metrics.REWARD}", "1,0.5", "2,", "3,1"]
