"""The difference between two settings on the same problems, when each may have been trained with several seeds."""

import math
from functools import cache
from typing import Any

import numpy as np

from jumar.report.curves import Numbers

RISK = 0.05


@cache
def t_quantile(freedom: int, risk: float) -> float:
    """Two-sided. With t = sqrt(freedom) tan(a), Student's density is a power of cos(a), over a finite range."""
    freedom = min(freedom, 10_000)
    angles = np.linspace(math.pi / 2, 0, 50_001)
    density = np.cos(angles) ** (freedom - 1)
    tail = np.concatenate([[0], np.cumsum(density[1:] + density[:-1])])
    return math.sqrt(freedom) * math.tan(float(np.interp(risk * tail[-1], tail, angles)))


def seed_noise(settings: list[Numbers]) -> tuple[float, int]:
    """The variance of a run's mean score between seeds, pooled over the settings, and its degrees of freedom."""
    freedom = sum(len(scores) - 1 for scores in settings)
    squares = sum(len(scores) * float(scores.mean(axis=1).var()) for scores in settings)
    return squares / max(1, freedom), freedom


def contrast(before: Numbers, after: Numbers, comparisons: int, noise: tuple[float, int] = (0, 0)) -> dict[str, Any]:
    """Each side has a row of scores for each seed, and `noise` is the `seed_noise` of all that are compared.

    The variances from the choice of problems and from the seeds add up, each with its own t, as in Banerjee's
    interval: Satterthwaite's finds twice too many winners when seeds are few. The risk is divided among the
    comparisons, so that all intervals hold together.
    """
    changes, risk = after.mean(axis=0) - before.mean(axis=0), RISK / max(1, comparisons)
    # Two imagined problems, a gain and a loss, keep the interval from shrinking to nothing where few have changed.
    largest = np.abs(changes).max() or np.ptp(before) or 1
    padded = np.append(changes, [largest, -largest])
    of_problems = float(padded.var(ddof=1)) / len(padded)
    # A few seeds may agree by luck, so no side is taken to be steadier than the settings are together.
    of_seeds = sum(max(noise[0], seed_noise([side])[0]) / len(side) for side in (before, after))
    parts = ((of_problems, len(padded) - 1), (of_seeds, max(1, noise[1])))
    mean, half = float(changes.mean()), math.sqrt(sum(t_quantile(its, risk) ** 2 * part for part, its in parts))
    # With too few changed problems, even a sign test could not reach this risk.
    enough = 2 * 0.5 ** np.count_nonzero(np.abs(changes) > 1e-12) <= risk
    verdict = ("better" if mean > 0 else "worse") if enough and abs(mean) > half else "unclear"
    return {"mean": mean, "low": mean - half, "high": mean + half, "verdict": verdict}
