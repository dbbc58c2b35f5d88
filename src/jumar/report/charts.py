"""Where the lines, bands and ticks of a chart go. The page draws them as SVG, with its labels as ordinary text."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jumar.report.curves import Curve, Numbers

SIZE = 1000
_LOGARITHMIC_FROM = 30  # times the median: one exploding gradient would flatten all the rest
_TICKS = 4.5


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[float]
    logarithmic: bool = False

    def share(self, value: Any) -> Any:
        """From 0 at the low end to 1 at the high one."""
        warp = np.log if self.logarithmic else np.asarray
        return (warp(value) - warp(self.low)) / (warp(self.high) - warp(self.low))


def linear_axis(low: float, high: float, least_gap: float = 0) -> Axis:
    if high - low <= 1e-6 * max(abs(low), abs(high), 1e-30):
        margin = max(abs(high) / 10, least_gap) or 1
        low, high = low - margin, high + margin
    rough = max((high - low) / _TICKS, least_gap)
    power = 10 ** math.floor(math.log10(rough))
    gap = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.79)
    return Axis(low, high, [gap * n for n in range(math.ceil(low / gap - 1e-9), math.floor(high / gap + 1e-9) + 1)])


def padded_axis(low: float, high: float) -> Axis:
    return linear_axis(low - (high - low) / 20, high + (high - low) / 20)


def _value_axis(curves: list[Curve]) -> Axis:
    values = np.concatenate([part for curve in curves for part in (curve.low, curve.high)])
    if not values.size:
        return linear_axis(0, 1)
    low, high = float(values.min()), float(values.max())
    if low > 0 and high > _LOGARITHMIC_FROM * np.median(values):
        powers = range(math.ceil(math.log10(low)), math.floor(math.log10(high)) + 1)
        return Axis(low / 1.2, high * 1.2, [10.0**n for n in powers[:: math.ceil(len(powers) / _TICKS)]], True)
    return padded_axis(low, high)


def chart(curves: list[tuple[Curve, list[int], int]], last_step: int) -> dict[str, Any]:
    """Each curve comes with the steps at which its run was restarted, and with its place in the legend."""
    across, up = linear_axis(0, max(1, last_step), least_gap=1), _value_axis([curve for curve, _, _ in curves])

    def path(steps: Numbers, values: Numbers) -> str:
        points = np.rint(SIZE * np.stack([across.share(steps), 1 - up.share(values)], axis=1)).astype(int)
        moves = np.diff(points, axis=0, prepend=0).ravel().tolist()
        return "m" + " ".join(map(str, moves)).replace(" -", "-") + "h0" if moves else ""

    def marks(steps: Any) -> list[int]:
        return sorted(set(np.rint(SIZE * across.share(steps)).astype(int).tolist()))

    series = []
    for curve, restarted, place in curves:
        middle = (curve.first_step + curve.last_step) / 2
        outline = np.concatenate([middle, middle[::-1]]), np.concatenate([curve.high, curve.low[::-1]])
        band = path(*outline) if (curve.low != curve.high).any() else ""
        series.append(
            {
                "place": place,
                "points": len(middle),
                "line": path(middle, curve.mean),
                "band": band,
                "restarts": marks(restarted),
                "nan": marks(curve.nan_steps),
            }
        )
    return {"across": across, "up": up, "series": series}
