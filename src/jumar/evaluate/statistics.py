"""Means with 95% intervals, with the problem as the unit."""

import math
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)


def summarize(values: list[float]) -> dict[str, float]:
    """Right-or-wrong scores get Wilson's interval, which does not shrink to nothing when all are wrong."""
    count, mean = len(values), fmean(values)
    if not set(values) <= {0, 1}:
        return normal_interval(values)
    spread = _Z**2 / count
    centre = (mean + spread / 2) / (1 + spread)
    half = _Z * math.sqrt(mean * (1 - mean) / count + spread / (4 * count)) / (1 + spread)
    return {"mean": mean, "low": max(0, centre - half), "high": min(1, centre + half)}


def normal_interval(values: list[float]) -> dict[str, float]:
    mean = fmean(values)
    half = _Z * stdev(values) / math.sqrt(len(values)) if len(values) > 1 else 0
    return {"mean": mean, "low": mean - half, "high": mean + half}


def compare(before: list[float], after: list[float]) -> dict[str, float | str]:
    """The change on the same problems. A few changed rows prove nothing, however narrow their interval looks."""
    changes = [new - old for old, new in zip(before, after, strict=True)]
    change = normal_interval(changes)
    enough = sum(map(bool, changes)) >= 6  # the fewest at which a sign test can reach 5%
    verdict = "better" if change["low"] > 0 else "worse" if change["high"] < 0 else "unclear"
    return {**change, "verdict": verdict if enough else "unclear"}
