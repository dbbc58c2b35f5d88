"""What one run has shown, in a few sentences: what went wrong, if anything, and then each question's answer."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jumar.report.evaluations import BASE, TRAINED, W8A8
from jumar.report.findings import Findings, Row
from jumar.report.stages import Stage
from jumar.report.wording import change, counted, duration, figure, listed, score, span
from jumar.store.journal import MESSAGES, last_lines
from jumar.train.metrics import REWARD, STEP_SECONDS

_TONES = {"better": "good", "worse": "bad", "unclear": "unclear"}
_EFFECTS = {"better": " raised the reward", "worse": " lowered the reward", "unclear": ": no clear change"}
_ACCURACY = ("acc", "correct")
_NOTABLY_CUT_OFF = 0.1
_RECENT_STEPS = 20


@dataclass(frozen=True)
class Verdict:
    topic: str
    tone: str
    """`good`, `bad`, `unclear`, or `note` for what is no judgement."""
    title: str
    figure: str = ""
    detail: str = ""
    quote: str = ""
    """A stage's own words."""

    @property
    def line(self) -> str:
        return f"{self.title} ({self.figure})" if self.figure else self.title


def verdicts_of(found: Findings) -> list[Verdict]:
    parts = (_state, _training, _checkpoints, _quantization, _serving, _doubts)
    return [verdict for part in parts for verdict in part(found)]


def _named(label: str) -> str:
    return "Training" if label == "train" else f"The {label} stage"


def _state(found: Findings) -> Iterator[Verdict]:
    run, judged = found.run, {"serve": found.check, "eval-gate": found.gate}
    for label, stage in run.stages.items():
        reached = f" after step {found.history.last_step:,}" if label == "train" and found.history.last_step else ""
        if stage.state == "failed" and judged.get(label, {}).get("passed", True):
            detail = f"The whole log is `{stage.key}/{MESSAGES}` in the store."
            yield Verdict("state", "bad", f"{_named(label)} failed{reached}", "", detail, str(stage.failure))
        elif stage.state == "running":
            progress = _progress(found) if label == "train" else ("", "")
            yield Verdict("state", "note", f"{_named(label)} is running", *progress, _last_message(stage))
        elif stage.state == "stopped":
            detail = "The same command continues it. In a copy of the results, a running stage looks like this too."
            yield Verdict("state", "unclear", f"{_named(label)} stopped{reached}", "", detail, _last_message(stage))
    if run.outdated:
        detail = (
            f"What they were made from has been made again since, so these are left out: {', '.join(run.outdated)}."
        )
        yield Verdict("state", "unclear", "Some results are out of date", detail=detail)
    elif run.state in ("unfinished", "waiting"):
        done = listed(label for label in run.stages if run.done(label)) or "nothing"
        yield Verdict("state", "note", "Not every stage has run", detail=f"None is running now. Finished: {done}.")


def _last_message(stage: Stage) -> str:
    return "".join(last_lines(stage.folder / MESSAGES, 1)[0])


def _progress(found: Findings) -> tuple[str, str]:
    step, total = found.history.last_step, found.attempts[-1]["total_steps"] if found.attempts else None
    if not total:
        return f"step {step:,}", ""
    recent = found.history.finite(STEP_SECONDS)[1][-_RECENT_STEPS:]
    left = f"About {duration(recent.mean() * (total - step))} are left." if recent.size and step < total else ""
    return f"step {step:,} of {total:,}", left


def _main_change(found: Findings, model: str) -> Row | None:
    return next((row for row in found.changes if row["main"] and row["after"] == model), None)


def _moved(found: Findings, row: Row) -> tuple[str, str]:
    before, after = (score(found.evaluations[row[side]].reward) for side in ("before", "after"))
    detail = f"A change of {change(row)} on {counted(row['problems'], 'held-out problem')}: "
    detail += f"{row['improved']:,} better, {row['worsened']:,} worse."
    old, new = (found.evaluations[row[side]].stage.details["scores"] for side in ("before", "after"))
    if name := next((name for name in _ACCURACY if name in old and name in new and new[name] != new["score"]), None):
        detail += f" Accuracy went from {old[name]['mean']:.1%} to {new[name]['mean']:.1%}."
    return f"{before} → {after}", detail


def _training(found: Findings) -> Iterator[Verdict]:
    if row := _main_change(found, TRAINED):
        yield Verdict("training", _TONES[row["verdict"]], "Training" + _EFFECTS[row["verdict"]], *_moved(found, row))
        return
    rewards = found.history.finite(REWARD)[1]
    if (count := max(1, len(rewards) // 10)) < len(rewards):
        ends = " → ".join(score(float(np.mean(part))) for part in (rewards[:count], rewards[-count:]))
        which = f"{count:,} steps" if count > 1 else "step"
        detail = f"The first and the last {which}. Only held-out scores can show that training helped."
        yield Verdict("training", "note", "Reward on the training prompts", ends, detail)
    if not any(row["main"] for row in found.changes):
        for model, each in found.evaluations.items():
            if model in (BASE, TRAINED, W8A8):
                interval, problems = span(each.stage.details["scores"]["score"]), each.stage.details["rows"]
                detail = f"From {interval}, on {counted(problems, 'held-out problem')}."
                yield Verdict("score", "note", f"{model} model's reward", score(each.reward), detail)


def _checkpoints(found: Findings) -> Iterator[Verdict]:
    fallen = [row for row in found.changes if row["after"] == TRAINED and row["before"] != BASE]
    if row := min((row for row in fallen if row["verdict"] == "worse"), key=lambda row: row["mean"], default=None):
        yield Verdict("checkpoints", "unclear", f"{row['before']} is better than the final model", *_moved(found, row))


def _quantization(found: Findings) -> Iterator[Verdict]:
    if row := _main_change(found, W8A8):
        moved, detail = _moved(found, row)
        yield Verdict("quantization", _TONES[row["verdict"]], W8A8 + _EFFECTS[row["verdict"]], moved, detail)
    elif found.rounding:
        detail = "That is the error of the weights. No held-out comparison shows whether it hurts."
        yield Verdict("quantization", "note", "The model is quantized", f"{found.rounding['error']:.2%}", detail)
    if gate := found.gate:
        title = "W8A8 is within the allowed loss" if gate["passed"] else "W8A8 loses more than is allowed"
        name = "reward" if gate["score"] == "score" else gate["score"]
        detail = f"The loss in {name}, from {span(gate['loss'])}, on {counted(gate['problems'], 'problem')}."
        figures = f"{score(gate['loss']['mean'])}, limit {gate['limit']:g}"
        quote = found.run.stages["eval-gate"].failure or ""
        yield Verdict("gate", "good" if gate["passed"] else "bad", title, figures, detail, quote)


def _serving(found: Findings) -> Iterator[Verdict]:
    if not (check := found.check) or (check["passed"] and not found.run.done("serve")):
        return
    phrases = {
        "startup_seconds": "ready in {} s",
        "first_token_seconds": "first token after {} s",
        "tokens_per_second": "{} tokens a second",
    }
    said = ", ".join(text.format(figure(check[name])) for name, text in phrases.items() if check.get(name) is not None)
    if failed := [each["name"] for each in check.get("checks", []) if each["passed"] is False]:
        said = f"these failed: {listed(failed)}"
    yield Verdict(
        "serving",
        "good" if check["passed"] else "bad",
        f"The serving check {'passed' if check['passed'] else 'failed'}",
        f"{check['good']} of {check['asked']} answers right" if check.get("asked") else "",
        re.sub(r"^\w", lambda letter: letter[0].upper(), said) + "." * bool(said),
        found.run.stages["serve"].failure or "",
    )


def _doubts(found: Findings) -> Iterator[Verdict]:
    """What makes the figures above mean less than they seem to."""
    if unread := [model for model, each in found.evaluations.items() if not each.problems]:
        detail = f"answers.jsonl is gone or damaged for {listed(unread)}. Copy it again, or run the stage again."
        yield Verdict("doubt", "unclear", "Some answers cannot be compared", detail=detail)
    main = {model: each.stage.details for model, each in found.evaluations.items() if model in (BASE, TRAINED, W8A8)}
    shares = {model: details["truncated"] / details["answers"] for model, details in main.items()}
    if cut := [f"{share:.0%} for {model}" for model, share in shares.items() if share >= _NOTABLY_CUT_OFF]:
        detail = f"{listed(cut)}. The scores then also measure brevity; `evaluate.max_tokens` sets the limit."
        yield Verdict("doubt", "note", "Many answers were cut off", detail=detail)
