"""Means with 95% intervals, with the problem as the unit."""

import math
from statistics import NormalDist, fmean, stdev

_Z = NormalDist().inv_cdf(0.975)


def summarize(values: list[float]) -> dict[str, float]:
    """Scores from 0 or -1 to 1 get Wilson's interval, which does not shrink to nothing when all are wrong."""
    if min(values) < -1 or max(values) > 1:
        return normal_interval(values)
    if min(values) >= 0:
        return share_interval(values)
    shares = share_interval([(value + 1) / 2 for value in values])
    return {key: 2 * share - 1 for key, share in shares.items()} | {"mean": fmean(values)}


def _wilson(mean: float, count: float) -> dict[str, float]:
    spread = _Z**2 / count
    centre = (mean + spread / 2) / (1 + spread)
    half = _Z * math.sqrt(mean * (1 - mean) / count + spread / (4 * count)) / (1 + spread)
    return {"mean": mean, "low": min(mean, max(0, centre - half)), "high": max(mean, min(1, centre + half))}


def share_interval(shares: list[float]) -> dict[str, float]:
    """The mean of each problem's share of right answers.

    Wilson's interval, for as many independent answers as would vary this much. That is the number of problems where
    each is always or never solved, and more where samples of one problem differ. One imagined problem is added, as
    likely always solved as never: where few problems carry the mean, a sample that lacks them looks deceptively even.
    """
    count, mean = len(shares), fmean(shares)
    widest = mean * (1 - mean)
    spread = (sum((share - mean) ** 2 for share in shares) + (mean**2 + (1 - mean) ** 2) / 2) / (count + 1)
    return _wilson(mean, count * max(1, widest / spread))


def pass_at(k: int, right: int, samples: int) -> float:
    """The chance that k of a problem's samples, drawn without replacement, include a right one."""
    return 1 - math.comb(samples - right, k) / math.comb(samples, k)


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t: by Fisher's expansion, which is within 0.1% from four degrees on."""
    if freedom < 4:
        return (12.706, 4.303, 3.182)[freedom - 1]
    z = _Z
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return math.fsum(term / freedom**power for power, term in enumerate(terms)) + 1.6 / freedom**4


def around(mean: float, error: float, quantile: float = _Z) -> dict[str, float]:
    return {"mean": mean, "low": mean - quantile * error, "high": mean + quantile * error}


def normal_interval(values: list[float]) -> dict[str, float]:
    """Student's interval."""
    if (count := len(values)) == 1:
        return around(fmean(values), 0)
    return around(fmean(values), stdev(values) / math.sqrt(count), _student(count - 1))


def compare(before: list[float], after: list[float]) -> dict[str, float | str]:
    """The change on the same problems.

    Two imagined problems are added, a gain and a loss as large as any seen, as in Bonett and Price's interval for
    paired shares. Without them, 30 problems of which none changed would prove that none ever will.
    """
    changes = [new - old for old, new in zip(before, after, strict=True)]
    largest = max(map(abs, changes)) or max(before) - min(before) or 1
    padded, mean = normal_interval([*changes, largest, -largest]), fmean(changes)
    change = {"mean": mean, "low": min(mean, padded["low"]), "high": max(mean, padded["high"])}
    enough = sum(map(bool, changes)) >= 6  # the fewest at which a sign test can reach 5%
    verdict = "better" if change["low"] > 0 else "worse" if change["high"] < 0 else "unclear"
    return {**change, "verdict": verdict if enough else "unclear"}
