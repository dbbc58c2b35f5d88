"""Several runs: which is better, and when the data cannot tell."""

import math

import numpy as np
import pytest
from support.stored_runs import LR, StoredRun, point, solved

from jumar import results
from jumar.report.contrast import contrast, seed_noise, t_quantile
from jumar.store.job import Job
from jumar.store.step import make_step
from jumar.workflow.dispatch import run_job


def compared(*runs):
    return results.load(*(run.name for run in runs), results=runs[0].results)


def test_a_sweep_groups_its_seeds(shown):
    tables = results.load("mine", results=shown.root / "results")
    assert list(tables["verdicts"].title) == ["lr 3e-05 leads, but the data cannot tell it from lr 9e-05"]
    assert tables["ranking"][["seeds", "verdict"]].values.tolist() == [[3, "leader"], [3, "unclear"], [3, "worse"]]
    assert len(tables["curves"].query("metric == 'val-core/算术/acc/mean@1'")) == 9 * 4
    assert set(tables["differences"]) == {"run", "setting", "train.overrides.data.seed", f"train.overrides.{LR}"}


def test_with_no_name_every_run_counts_once_and_those_without_scores_are_named(shown):
    tables = results.load(results=shown.root / "results")
    assert (len(tables["runs"]), tables["ranking"].seeds.sum()) == (12, 10)
    assert list(tables["verdicts"].title[1:]) == ["1 run failed before scoring", "No held-out score for 1 run"]


def test_one_seed_gives_a_winner_with_a_warning_and_more_seeds_can_take_it_back(workspace):
    slow, fast = point(workspace, 1e-6, 1, solved(40)).report(), point(workspace, 1e-5, 1, solved(70)).report()
    settings = {"recipe": "mine", "description": "", "points": [slow.name, fast.name]}
    sweep = make_step("report", "mine", settings, {run.name: run.steps["report"] for run in (slow, fast)})
    run_job(job := Job(sweep, slow.plan.setup))
    page = (job.folder / "report.html").read_text()
    assert f"{fast.name} is better than {slow.name}, with one seed each" in page
    assert "Seed noise is unmeasured" in page
    assert results.load(job.folder)["ranking"].equals(compared(slow, fast)["ranking"])

    again = compared(slow, fast, point(workspace, 1e-6, 2, solved(65)), point(workspace, 1e-5, 2, solved(50)))
    assert list(again["verdicts"].title) == ["The data cannot tell lr 1e-05 from lr 1e-06"]


def test_other_problems_or_another_reward_are_not_compared(workspace):
    first = point(workspace, 1e-6, 1, solved(10))
    other_data = StoredRun(workspace, "data", recipe="data: {seed: 5}\n").train().evaluate("trained", solved(90), "{}?")
    other_reward = StoredRun(workspace, "reward", recipe="reward: {kwargs: {k: 1}}\n").train()
    for run, unlike in ((other_data, "held-out problems"), (other_reward.evaluate("trained", solved(90)), "rewards")):
        assert list(compared(first, run)["verdicts"].title) == [f"Runs with different {unlike} are not compared"]


def test_a_run_that_waits_for_training_is_not_judged_by_its_base_model(workspace):
    done = point(workspace, 1e-6, 1, solved(90))
    waiting = StoredRun(workspace, "waiting", {LR: 1e-3}).evaluate("base", solved(20))
    too = StoredRun(workspace, "too", {LR: 1e-4}).evaluate("base", solved(20))
    for other in (done, too):
        assert compared(other, waiting)["verdicts"].title[0] == "The data cannot tell yet which is better"


def test_runs_that_differ_only_in_quantization_are_judged_by_their_w8a8_models(workspace):
    runs = [
        StoredRun(workspace, name, recipe=f"quantize: {{mtp: {name}}}\n").train().evaluate("trained", solved(90))
        for name in ("drop", "quantize")
    ]
    tables = compared(*(run.quantize().evaluate("w8a8", solved(n)) for run, n in zip(runs, (88, 50), strict=True)))
    assert list(tables["verdicts"].title) == ["drop is better than quantize"]


@pytest.mark.parametrize(("freedom", "risk", "printed"), [(1, 0.05, 12.706), (3, 0.001, 12.924), (120, 0.01, 2.617)])
def test_t_agrees_with_the_printed_table(freedom, risk, printed):
    assert t_quantile(freedom, risk) == pytest.approx(printed, abs=1e-3)


@pytest.mark.parametrize(
    ("seeds", "noise", "gain", "least", "most"),
    [([1] * 8, 0, 0, 0, 0.085), ([1, 2], 0.5, 0, 0, 0.085), ([2] * 5, 0.5, 0, 0, 0.085), ([3, 3], 0.1, 1, 0.9, 1)],
)
def test_equal_settings_seldom_give_a_winner_and_unequal_ones_do(seeds, noise, gain, least, most):
    """A rate of 5% stays within two standard errors of these trials."""
    random, winners, trials = np.random.default_rng(0), 0, 150
    for _ in range(trials):
        ease = random.normal(0, 2, 300)
        odds = [ease + gain * (not at) + random.normal(0, noise, (count, 1)) for at, count in enumerate(seeds)]
        scores = [(random.logistic(size=each.shape) < each).astype(float) for each in odds]
        leader, *rest = sorted(scores, key=lambda each: -each.mean())
        gaps = [contrast(leader, each, math.comb(len(seeds), 2), seed_noise(scores)) for each in rest]
        winners += any(gap["verdict"] == "worse" for gap in gaps)
    assert least <= winners / trials <= most
