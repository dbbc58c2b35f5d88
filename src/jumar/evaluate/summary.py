"""From scored answers to one line a problem, and from those lines to the figures of an evaluation."""

from collections import defaultdict
from statistics import fmean
from typing import Any

from jumar.evaluate.statistics import pass_at, share_interval, summarize

Entry = dict[str, Any]

ANSWERS, SUMMARY = "answers.jsonl", "summary.json"
RIGHT_OR_WRONG = ("acc", "correct", "score")


def shared_names(entries: list[Entry]) -> list[str]:
    return [name for name in entries[0]["scores"] if all(name in entry["scores"] for entry in entries)]


def problem_line(number: int, row: Entry, answers: list[Entry]) -> Entry:
    """Shows the first answer, and the mean scores of all, so that whoever reads lines counts a problem once."""
    return {
        "row": number,
        "data_source": row["data_source"],
        "prompt": row["prompt"],
        "ground_truth": row["reward_model"]["ground_truth"],
        **answers[0],
        "scores": {name: fmean(answer["scores"][name] for answer in answers) for name in shared_names(answers)},
        **({"samples": answers} if len(answers) > 1 else {}),
    }


def summary_of(lines: list[Entry]) -> Entry:
    sources = defaultdict(list)
    for line in lines:
        sources[line["data_source"]].append(line)
    return _figures(lines) | {"data_sources": {name: _figures(its) for name, its in sources.items()}}


def _figures(lines: list[Entry]) -> Entry:
    problems = [line.get("samples", [line]) for line in lines]
    answers = [answer for problem in problems for answer in problem]
    names = shared_names(lines)
    binary = {name for name in names if all(answer["scores"][name] in (0, 1) for answer in answers)}
    means = {name: [line["scores"][name] for line in lines] for name in names}
    judge = next((name for name in RIGHT_OR_WRONG if name in binary), None)
    tokens = [answer["tokens"] for answer in answers]
    return {
        "rows": len(lines),
        "answers": len(answers),
        "scores": {name: summarize(means[name]) for name in names},
        "sampling": _sampling(means[judge], len(problems[0])) if judge and len(answers) > len(lines) else {},
        "mean_tokens": None if None in tokens else fmean(tokens),
        "mean_characters": fmean(len(answer["text"]) for answer in answers),
        "truncated": sum(answer["truncated"] for answer in answers),
    }


def _sampling(shares: list[float], samples: int) -> Entry:
    sizes = sorted({samples, *(1 << power for power in range(samples.bit_length()))})
    return {f"avg@{samples}": share_interval(shares)} | {
        f"pass@{k}": share_interval([pass_at(k, round(share * samples), samples) for share in shares]) for k in sizes
    }
