"""The HTML page. It has no script, and asks for nothing."""

from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import jinja2

from jumar.report import charts, wording
from jumar.report.comparison import short_keys
from jumar.report.evaluations import examples, lone_examples
from jumar.report.findings import SERVING_FIGURES, Findings
from jumar.report.provenance import KEY_PACKAGES, version_rows
from jumar.report.tables import Report
from jumar.report.timing import step_parts


@cache
def _templates() -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jumar.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    words = ("change", "counted", "duration", "figure", "listed", "score", "shortened", "span")
    pages.filters |= {name: getattr(wording, name) for name in words} | {"grouped": _grouped}
    pages.globals |= {"axis_of": _axis_of, "SIZE": charts.SIZE, "KEY_PACKAGES": KEY_PACKAGES}
    return pages


def render(report: Report, title: str, description: str) -> str:
    own = _of_one(report.runs[0]) if report.alone else _of_several(report)
    page = _templates().get_template("run.html.jinja" if report.alone else "comparison.html.jinja")
    return page.render(
        title=title,
        description=description,
        report=report,
        charts=_charts(report, own.get("place_of", {})),
        written=datetime.now(UTC),
        jumar=version("jumar"),
        **own,
    )


def _grouped(rows: list[dict[str, Any]], key: str) -> dict[Any, list[dict[str, Any]]]:
    """In the order of first appearance; Jinja's own filter sorts."""
    groups: dict[Any, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def _axis_of(rows: list[dict[str, Any]], *including: float) -> charts.Axis:
    ends = [row[end] for row in rows for end in ("low", "mean", "high") if row[end] is not None]
    return charts.padded_axis(min([*ends, *including]), max([*ends, *including]))


def _charts(report: Report, place_of: dict[Findings, int]) -> list[dict[str, Any]]:
    last_step = max(found.history.last_step for found in report.runs)
    return [
        {"metric": metric, "title": report.titles[metric]}
        | charts.chart([(curve, found.restarts, place_of.get(found, 0)) for found, curve in curves.items()], last_step)
        for metric, curves in report.curves.items()
    ]


def _of_one(found: Findings) -> dict[str, Any]:
    models, main = found.evaluations, [row for row in found.changes if row["main"]]
    # With no main pair, as while training runs, the latest checkpoint stands against the base.
    pairs = main or [row for row in found.changes if row["before"] == next(iter(models))][-1:]
    shown = [([row["before"], row["after"]], examples(models[row["before"]], models[row["after"]])) for row in pairs]
    if not pairs and (readable := [each for each in models.values() if each.problems]):
        shown = [([readable[-1].model], lone_examples(readable[-1]))]
    return {"found": found, "examples": shown, "parts": step_parts(found.history), "serving_figures": SERVING_FIGURES}


def _of_several(report: Report) -> dict[str, Any]:
    comparison = report.comparison
    ranks = [row["setting"] for ranking in comparison.rankings for row in ranking]
    ranked = sorted(comparison.settings, key=lambda each: ranks.index(each.name) if each.name in ranks else len(ranks))
    versions = [row | {"run": found.run.name} for found in report.runs for row in version_rows(found.run)]
    return {
        "comparison": comparison,
        "settings": ranked,
        "places": {setting.name: place for place, setting in enumerate(ranked)},
        "place_of": {found: place for place, setting in enumerate(ranked) for found in setting.runs},
        "values": list(map(comparison.values, ranked)),
        "sources": list({(row["name"], row["revision"]): row for row in report.rows("sources")}.values()),
        "short": short_keys([key for _, key in comparison.keys]),
        "versions": [row for row in versions if row["package"] in KEY_PACKAGES],
    }
