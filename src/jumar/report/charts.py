"""Charts as SVG, so that the page needs no script and no network."""

from typing import Any

import vl_convert

CURVES = {
    "critic/score/mean": "Reward",
    "response_length/mean": "Answer length, tokens",
    "actor/entropy": "Entropy",
    "actor/kl_loss": "KL to the reference",
    "actor/grad_norm": "Gradient norm",
    "timing_s/step": "Seconds a step",
}
_MOST_POINTS = 500


def curves(history: list[dict[str, Any]]) -> dict[str, str]:
    charts = {}
    for metric, title in CURVES.items():
        if points := [(row["step"], row[metric]) for row in history if isinstance(row.get(metric), int | float)]:
            charts[title] = _line(_thinned(points))
    return charts


def _thinned(points: list[tuple[int, float]]) -> list[dict[str, float]]:
    size = -(-len(points) // _MOST_POINTS)
    groups = (points[start : start + size] for start in range(0, len(points), size))
    return [{"step": group[-1][0], "value": sum(value for _, value in group) / len(group)} for group in groups]


def _line(points: list[dict[str, float]]) -> str:
    return vl_convert.vegalite_to_svg(
        {
            "width": 270,
            "height": 130,
            "background": "transparent",
            "data": {"values": points},
            "mark": {
                "type": "line",
                "color": "#2563eb",
                "point": len(points) < 40 and {"color": "#2563eb", "size": 14},
            },
            "encoding": {
                "x": {
                    "field": "step",
                    "type": "quantitative",
                    "axis": {"tickMinStep": 1, "grid": False, "format": "d"},
                },
                "y": {"field": "value", "type": "quantitative", "title": None},
            },
            "config": {"view": {"stroke": None}, "axis": {"gridColor": "#e5e7eb", "titleFontWeight": "normal"}},
        }
    )
