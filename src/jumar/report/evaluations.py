"""The evaluated models of one run: their scores, their differences on the same problems, and their answers."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise
from typing import Any

import msgspec
import numpy as np

from jumar.evaluate.statistics import compare
from jumar.evaluate.summary import ANSWERS
from jumar.report.contrast import contrast
from jumar.report.curves import Numbers
from jumar.report.lines import read_lines
from jumar.report.stages import Run, Stage

Row = dict[str, Any]

BASE, TRAINED, W8A8 = "Base", "Trained", "W8A8"
_MODELS = {"base": BASE, "trained": TRAINED, "w8a8": W8A8}
_SCORE = "score"
_EXAMPLES_EACH_WAY = 3


class _Scored(msgspec.Struct):
    prompt: Any
    scores: dict[str, float | None]
    ground_truth: Any = None


@dataclass
class Evaluation:
    model: str
    stage: Stage

    @cached_property
    def _scored(self) -> list[tuple[bytes, float, int]]:
        """By problem, so that the order in the file does not matter. Empty if the file is gone or damaged."""
        scored = [
            (hashlib.sha1(msgspec.json.encode([line.prompt, line.ground_truth], order="sorted")).digest(), score, row)
            for row, line in enumerate(read_lines(self.stage.folder / ANSWERS, _Scored))
            if (score := line.scores.get(_SCORE)) is not None
        ]
        return sorted(scored, key=lambda each: each[0]) if len(scored) == self.stage.details["rows"] else []

    @cached_property
    def problems(self) -> bytes:
        """Equal for evaluations on the same problems."""
        return b"".join(problem for problem, _, _ in self._scored)

    @cached_property
    def rewards(self) -> Numbers:
        return np.array([reward for _, reward, _ in self._scored])

    @cached_property
    def lines(self) -> list[Row]:
        """In the order of `rewards`."""
        lines = read_lines(self.stage.folder / ANSWERS, dict)
        return [lines[row] for _, _, row in self._scored]

    @property
    def reward(self) -> float:
        return float(self.stage.details["scores"][_SCORE]["mean"])

    def pairs_with(self, other: "Evaluation") -> bool:
        same_reward = self.stage.settings.get("reward") == other.stage.settings.get("reward")
        return bool(self.problems) and self.problems == other.problems and same_reward


def evaluations_of(run: Run) -> dict[str, Evaluation]:
    """By model, in the order in which the models came to be."""
    steps = sorted(int(found[1]) for label in run.stages if (found := re.fullmatch(r"eval-step-(\d+)", label)))
    models = {"base": BASE} | {f"step-{step}": f"Step {step}" for step in steps} | _MODELS
    stages = {model: run.done(f"eval-{label}") for label, model in models.items()}
    return {model: Evaluation(model, stage) for model, stage in stages.items() if stage and "scores" in stage.details}


def score_rows(evaluations: dict[str, Evaluation]) -> Iterator[Row]:
    for model, evaluation in evaluations.items():
        sources = (details := evaluation.stage.details).get("data_sources", {})
        for source, figures in [("all", details), *(sources.items() if len(sources) > 1 else [])]:
            counts = {"problems": figures["rows"]}
            counts |= {name: figures.get(name) for name in ("answers", "truncated", "mean_tokens")}
            for name, value in (figures["scores"] | figures.get("sampling", {})).items():
                yield {"model": model, "data_source": source, "score": name, **_interval(value), **counts}


def _interval(value: Row) -> Row:
    return {name: value.get(name) for name in ("mean", "low", "high")}


def task_rows(run: Run) -> Iterator[Row]:
    for label, model in _MODELS.items():
        stage = run.done(f"eval-tasks-{label}")
        for task, metrics in stage.details.get("tasks", {}).items() if stage else ():
            for metric, value in metrics.items():
                yield {"model": model, "task": task, "metric": metric, **_interval(value)}


def main_pairs(evaluations: dict[str, Evaluation], trains: bool) -> list[tuple[str, str]]:
    """What training did, and what quantization did: the gain from training must not pass for W8A8's."""
    pairs = pairwise(model for model in _MODELS.values() if trains or model != TRAINED)
    return [(before, after) for before, after in pairs if before in evaluations and after in evaluations]


def change_rows(evaluations: dict[str, Evaluation], main: list[tuple[str, str]]) -> Iterator[Row]:
    """The main pairs are the questions that were asked in advance. The others share one risk of 5%."""
    pairs = [(old, new) for old, new in combinations(evaluations.values(), 2) if old.pairs_with(new)]
    others = sum((old.model, new.model) not in main for old, new in pairs)
    for old, new in pairs:
        if is_main := (old.model, new.model) in main:
            change = compare(old.rewards.tolist(), new.rewards.tolist())
        else:
            change = contrast(old.rewards[None], new.rewards[None], others)
        yield {
            "before": old.model,
            "after": new.model,
            **_interval(change),
            "verdict": change["verdict"],
            "improved": int((new.rewards > old.rewards).sum()),
            "worsened": int((new.rewards < old.rewards).sum()),
            "problems": len(old.rewards),
            "main": is_main,
        }


def question_of(line: Row) -> str:
    """What the user said last. The prompt may be a whole conversation, or plain text."""
    prompt = line["prompt"]
    said = prompt[-1].get("content") if isinstance(prompt, list) and prompt and isinstance(prompt[-1], dict) else prompt
    return str(said)


def answer_rows(evaluations: dict[str, Evaluation]) -> Iterator[Row]:
    for model, evaluation in evaluations.items():
        for line in sorted(evaluation.lines, key=lambda line: line["row"]):
            problem = {"model": model, "problem": line["row"], "data_source": line.get("data_source")}
            problem |= {"question": question_of(line), "expected": str(line.get("ground_truth"))}
            for number, sample in enumerate(line.get("samples", [line])):
                facts = {name: sample.get(name) for name in ("text", "tokens", "truncated")}
                scores = {name if name == _SCORE else f"score.{name}": x for name, x in sample["scores"].items()}
                yield problem | {"sample": number} | facts | scores


def examples(old: Evaluation, new: Evaluation) -> dict[str, list[list[Row]]]:
    """The problems whose reward moved most, each way; some of the others where none moved."""
    changes = new.rewards - old.rewards
    order = np.argsort(-np.abs(changes), kind="stable")
    picks = {"improved": order[changes[order] > 0], "worsened": order[changes[order] < 0]}
    picks = {way: found for way, found in picks.items() if found.size} or {"unchanged": order}
    return {
        way: [[_typical(old.lines[at]), _typical(new.lines[at])] for at in found[:_EXAMPLES_EACH_WAY]]
        for way, found in picks.items()
    }


def lone_examples(evaluation: Evaluation) -> dict[str, list[list[Row]]]:
    order = np.argsort(evaluation.rewards, kind="stable").tolist()
    picks = {"best": order[len(order) // 2 :][::-1], "worst": order[: len(order) // 2]}
    return {way: [[_typical(evaluation.lines[at])] for at in ats[:_EXAMPLES_EACH_WAY]] for way, ats in picks.items()}


def _typical(line: Row) -> Row:
    """Of several samples, the one whose reward is nearest to their mean."""
    mean, samples = line["scores"][_SCORE], line.get("samples", [line])
    sample = min(samples, key=lambda each: abs(each["scores"][_SCORE] - mean))
    return {
        "question": question_of(line),
        "expected": line.get("ground_truth"),
        "text": sample["text"],
        "truncated": sample.get("truncated"),
        "reward": mean,
        "samples": len(samples),
    }
