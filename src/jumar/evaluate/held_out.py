"""One evaluation on held-out problems: ask, score, and write answers.jsonl and summary.json."""

from pathlib import Path
from typing import Any

import pyarrow.parquet

from jumar.evaluate.asking import Asker, Request
from jumar.evaluate.summary import ANSWERS, SUMMARY, Entry, problem_line, summary_of
from jumar.progress import log
from jumar.rewards.scoring import Row, Scorer
from jumar.store.files import write_json, write_json_lines


def read_problems(path: Path, most: int | None) -> list[Row]:
    """A problem that the file repeats counts once."""
    distinct: dict[str, Row] = {}
    for batch in pyarrow.parquet.ParquetFile(path).iter_batches(4096):
        for row in batch.to_pylist():
            distinct.setdefault(repr([row["prompt"], row["reward_model"]["ground_truth"]]), row)
            if len(distinct) == most:
                return list(distinct.values())
    return list(distinct.values())


def request_fields(settings: dict[str, Any]) -> dict[str, Any]:
    """From the settings of an eval step."""
    fields: dict[str, Any] = {"temperature": int("samples" in settings)}
    fields |= {key: settings.get(key) for key in ("top_p", "max_tokens", "chat_template_kwargs")}
    fields |= {key: settings[key] for key in ["temperature"] if key in settings} | settings.get("request", {})
    return {key: value for key, value in fields.items() if value not in (None, {})}


def evaluate(
    problems: list[Row], fields: dict[str, Any], samples: int, asker: Asker, scorer: Scorer, folder: Path
) -> Entry:
    answers = asker.answers([Request(f"row {n}", row["prompt"], fields, samples) for n, row in enumerate(problems)])
    answered = [(row, answer["text"]) for row, own in zip(problems, answers, strict=True) for answer in own]
    scores = iter(scorer.score("scoring", answered))
    lines = [
        problem_line(number, row, [answer | {"scores": next(scores).numbers} for answer in answers[number]])
        for number, row in enumerate(problems)
    ]
    write_json_lines(folder / ANSWERS, lines)
    write_json(folder / SUMMARY, summary := summary_of(lines))
    if samples > 1 and all(len({answer["text"] for answer in own}) == 1 for own in answers):
        log.warning("Each problem got the same answer every time, so pass@k says no more than pass@1")
    warn_of_truncation(summary["truncated"], summary["answers"])
    return summary


def warn_of_truncation(truncated: int, answers: int) -> None:
    if truncated > answers / 10:
        log.warning("%d of %d answers were cut off at `max_tokens`, and are scored as they stand", truncated, answers)
