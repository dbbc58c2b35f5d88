"""Means with 95% intervals, with the problem as the unit."""

import math
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)


def summarize(values: list[float]) -> dict[str, float]:
    """Right-or-wrong scores get Wilson's interval, which does not shrink to nothing when all are wrong."""
    return _wilson(fmean(values), len(values)) if set(values) <= {0, 1} else normal_interval(values)


def _wilson(mean: float, count: float) -> dict[str, float]:
    spread = _Z**2 / count
    centre = (mean + spread / 2) / (1 + spread)
    half = _Z * math.sqrt(mean * (1 - mean) / count + spread / (4 * count)) / (1 + spread)
    return {"mean": mean, "low": max(0, centre - half), "high": min(1, centre + half)}


def share_interval(shares: list[float]) -> dict[str, float]:
    """The mean of each problem's share of right answers.

    Wilson's interval, for as many independent answers as would vary this much. That is the number of problems where
    each is always or never solved, and more where samples of one problem differ. Two imagined problems of the widest
    spread are added, since a few problems that happen to agree prove little.
    """
    count, mean = len(shares), fmean(shares)
    widest = mean * (1 - mean)
    spread = (sum((share - mean) ** 2 for share in shares) + 2 * widest) / (count + 2)
    return _wilson(mean, count * widest / spread if widest else count)


def pass_at(k: int, right: int, samples: int) -> float:
    """The chance that k of a problem's samples, drawn without replacement, include a right one."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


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
