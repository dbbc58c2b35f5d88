"""The difference between two settings on the same problems, when each may have been trained with several seeds."""

import math
from functools import cache

import numpy as np

from jumar.report.curves import Numbers

RISK = 0.05


@cache
def t_quantile(freedom: float, risk: float) -> float:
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


def contrast(
    before: Numbers, after: Numbers, comparisons: int, borrowed: tuple[float, int] = (0, 0)
) -> dict[str, float | str]:
    """Each side has a row of scores for each seed. A side with one seed takes the `borrowed` seed noise.

    The variances from the choice of problems and from each side's seeds add up, with Satterthwaite's degrees of
    freedom. The risk is divided among the comparisons, so that all intervals hold together 95 times in 100.
    """
    changes, risk = after.mean(axis=0) - before.mean(axis=0), RISK / max(1, comparisons)
    parts = [(float(changes.var(ddof=1)) / len(changes), len(changes) - 1)] if len(changes) > 1 else []
    for side in (before, after):
        if len(side) > 1:
            variance, freedom = seed_noise([side])
            parts.append((variance / len(side), freedom))
    parts.append((borrowed[0] * sum(len(side) == 1 for side in (before, after)), borrowed[1]))
    mean, half = float(changes.mean()), 0.0
    if variance := sum(part for part, _ in parts):
        freedom_left = 1 / sum((part / variance) ** 2 / its for part, its in parts if part)
        half = t_quantile(max(1, round(freedom_left, 1)), risk) * math.sqrt(variance)
    # A few changed problems prove nothing: even a sign test could not reach this risk.
    enough = 2 * 0.5 ** np.count_nonzero(np.abs(changes) > 1e-12) <= risk
    verdict = ("better" if mean > 0 else "worse") if enough and abs(mean) > half else "unclear"
    return {"mean": mean, "low": mean - half, "high": mean + half, "verdict": verdict}
