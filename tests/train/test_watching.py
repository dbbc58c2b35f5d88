import random

import pytest

from jumar.train.hang import HangWatch, schedule
from jumar.train.interval import steps_between_saves
from jumar.train.numerics import Spell, collapse_spell, nan_spell
from jumar.train.setback import Setback
from jumar.train.supervise import why_stop


def row(step, reward=0.5, seconds=100, save=None, **more):
    timing = {"timing_s/step": seconds + (save or 0)} | ({"timing_s/save_checkpoint": save} if save else {})
    return {"step": step, "critic/score/mean": reward, "critic/score/min": 0, "critic/score/max": 1} | timing | more


def watch_after(rows, save_every=1000, test_every=-1):
    watch = HangWatch(60, 7200, 999, schedule(save_every, test_every), [], progressed_at=0)
    for each in rows:
        watch.note_row(each, now=0)
    return watch


@pytest.mark.parametrize(
    ("watch", "limit"),
    [
        (watch_after([]), 7200),
        (watch_after([{"step": 0, "val-core/acc": 0.1}]), 7200),
        (watch_after([row(1, seconds=2)]), 60),
        (watch_after([row(1, seconds=300), row(2)]), 1500),
        (watch_after([row(1)], save_every=2), 7200),
        (watch_after([row(1)], test_every=2), 7200),
        (watch_after([row(998)]), 7200),
        (watch_after([row(2, save=900), row(3)], save_every=2), 5000),
        (watch_after([row(2, save=900)], save_every=2), 500),
    ],
)
def test_a_step_is_judged_by_the_runs_own_times(watch, limit):
    assert watch.complaint(limit - 1) is None
    assert watch.complaint(limit + 1)


def test_loading_may_take_long_while_it_shows_something_new():
    watch = watch_after([])
    for hour in range(9):
        watch.note_line(f"Loading shards: {hour * 10}%|##  | {hour}/10", hour * 3600)
    assert watch.complaint(9 * 3600) is None
    for hour in range(9, 13):
        watch.note_line(f"[{hour}:00] worker {hour}abcdef012345 has not registered", hour * 3600)
    assert "while starting" in watch.complaint(12 * 3600)


def test_only_the_latest_unbroken_nan_steps_count():
    norms = [1, None, 2, None, float("inf"), float("nan")]
    history = [row(step, **{"actor/grad_norm": norm}) for step, norm in enumerate(norms, 1)]
    assert nan_spell(history) == Spell(first=4, length=3)
    assert nan_spell(history[:3]) == Spell()


def noisy(levels, seed, samples=32):
    draws = random.Random(seed)
    return [row(n, sum(draws.random() < p for _ in range(samples)) / samples) for n, p in enumerate(levels, 1)]


@pytest.mark.parametrize("levels", [[0] * 300, [0.01] * 300, [0.08] * 300, [0.7] * 150 + [0.4] * 150])
def test_a_hard_task_or_a_dip_is_no_collapse(levels):
    for history in (noisy(levels, seed) for seed in range(3)):
        assert max(collapse_spell(history[:end]).length for end in range(0, 300, 3)) < 10


@pytest.mark.parametrize("floor", [0, -1])
def test_a_collapse_is_dated(floor):
    history = noisy([0.5] * 40 + [0] * 12, seed=1)
    for each in history:
        each |= {"critic/score/mean": floor + each["critic/score/mean"] * (1 - floor), "critic/score/min": floor}
    assert collapse_spell(history) == Spell(first=41, length=12)


@pytest.mark.parametrize(("step", "save", "every"), [(1800, 1200, 6), (60, 30, 27), (7200, 60, 1)])
def test_the_save_interval_balances_saving_against_lost_work(step, save, every):
    assert steps_between_saves([row(1, seconds=step), row(2, seconds=step, save=save)]) == every
    assert steps_between_saves([row(1)]) is None


def test_retries_end_on_a_repeat_or_at_the_limit():
    def setback(kind, *hosts, retry=True):
        return Setback(kind, "", "", retry, frozenset(hosts))

    assert why_stop([setback("network", "a"), setback("network", "b"), setback("hang")], retries=3) is None
    assert "would not help" in why_stop([setback("config", retry=False)], retries=3)
    assert "second time" in why_stop([setback("hang"), setback("network", "a"), setback("hang")], retries=3)
    assert "allows 1 retries" in why_stop([setback("hang"), setback("network", "a")], retries=1)
