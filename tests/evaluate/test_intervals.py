"""How often the intervals hold the truth, over seeded draws of problems and answers."""

import numpy as np
import pytest

from jumar.evaluate.statistics import compare, normal_interval, pass_at, share_interval, summarize

TRIALS = 400
LEAST = 0.925  # 95%, less twice the standard error of so many trials


def coverage(intervals, truth):
    return np.mean([each["low"] <= truth <= each["high"] for each in intervals])


@pytest.mark.parametrize(("a", "b"), [(0.1, 0.9), (0.3, 0.3), (0.05, 2), (5, 5)])
def test_thirty_problems_of_unlike_difficulty_with_32_samples(a, b):
    draws = np.random.default_rng(0)
    right = draws.binomial(32, draws.beta(a, b, (TRIALS, 30)))
    for k in (1, 8):
        truth = 1 - np.prod([(b + n) / (a + b + n) for n in range(k)])
        shares = np.array([pass_at(k, count, 32) for count in range(33)])[right]
        assert coverage(map(share_interval, shares.tolist()), truth) >= LEAST


def test_scores_of_minus_one_and_one_that_are_rarely_right():
    scores = 2 * (np.random.default_rng(0).random((TRIALS, 30)) < 0.04) - 1
    assert coverage(map(summarize, scores.tolist()), -0.92) >= LEAST


@pytest.mark.parametrize(("problems", "gained", "lost"), [(30, 0, 0.04), (30, 0.2, 0.2), (128, 0.005, 0.02)])
def test_paired_changes(problems, gained, lost):
    draws = np.random.default_rng(0).random((TRIALS, problems))
    changes = list(map(compare, (1.0 * (draws < lost)).tolist(), (1.0 * (draws > 1 - gained)).tolist()))
    assert coverage(changes, gained - lost) >= LEAST
    assert np.mean([each["verdict"] == "better" for each in changes]) <= 0.04
    assert np.mean([each["high"] - each["low"] for each in changes]) < 5.5 * np.sqrt(
        (gained + lost + 2 / problems) / problems
    )


@pytest.mark.parametrize(("count", "quantile"), [(2, 12.706), (5, 2.776), (11, 2.228), (101, 1.984)])
def test_students_quantiles_match_the_table(count, quantile):
    values = np.arange(count, dtype=float)
    found = normal_interval(values.tolist())
    assert (found["high"] - found["mean"]) / values.std(ddof=1) * count**0.5 == pytest.approx(quantile, rel=1e-3)
