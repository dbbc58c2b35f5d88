"""Where the time went: by stage, within a training step, and to faults."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import numpy as np

from jumar.report.curves import History
from jumar.report.lines import read_lines
from jumar.report.stages import Run
from jumar.train.ledger import ATTEMPTS, unsettled
from jumar.train.metrics import SAVE_SECONDS, STEP_SECONDS, TEST_SECONDS

Row = dict[str, Any]

_PARTS = {
    "timing_s/gen": "generating",
    "timing_s/reward": "scoring",
    "timing_s/old_log_prob": "log-probabilities",
    "timing_s/ref": "the reference model",
    "timing_s/values": "values",
    "timing_s/update_critic": "updating the critic",
    "timing_s/update_actor": "updating the policy",
    "timing_s/update_weights": "sending weights",
    SAVE_SECONDS: "saving",
    TEST_SECONDS: "validating",
}


def attempt_rows(run: Run, history: History) -> Iterator[Row]:
    """An attempt that was cut short loses all its time but that of the steps that no later one trained again."""
    if not (train := run.stages.get("train")):
        return
    records = read_lines(train.folder / ATTEMPTS, dict)
    if last := unsettled(train.folder, records):
        records.append(last | {"last_step": history.last_step, "live": train.state == "running"})
    for number, record in enumerate(records):
        later, failure = records[number + 1 :], None if record.get("live") else record["failure"]
        if later:
            kept = min(each["from_step"] for each in later)
        else:
            kept = record.get("kept_step", history.finite(SAVE_SECONDS)[0].max(initial=record["from_step"]))
        started = datetime.fromisoformat(record["started"])
        gap = (datetime.fromisoformat(later[0]["started"]) - started).total_seconds() if later else 0
        lost = record["seconds"] - _seconds_of(history, record["from_step"], kept) if failure else 0
        yield {
            "attempt": number + 1,
            "started": started,
            "hosts": len(record["hosts"]),
            "from_step": record["from_step"],
            "last_step": record.get("last_step"),
            "total_steps": record.get("total_steps"),
            "ending": "running" if record.get("live") else failure["kind"] if failure else "finished",
            "cause": failure and failure["cause"],
            "seconds": record["seconds"],
            "lost_seconds": round(max(0, lost), 1),
            "idle_seconds": round(max(0, gap - record["seconds"]), 1),
        }


def _seconds_of(history: History, after: int, through: float) -> float:
    """A step without figures counts as an ordinary one. verl times validation apart from the step."""
    (steps, seconds), (tested, testing) = history.finite(STEP_SECONDS), history.finite(TEST_SECONDS)
    timed = seconds[(steps > after) & (steps <= through)]
    untimed = max(0, through - after - len(timed)) * np.median(seconds) if seconds.size else 0
    return float(timed.sum() + untimed + testing[(tested > after) & (tested <= through)].sum())


def stage_rows(run: Run, attempts: list[Row]) -> Iterator[Row]:
    """A manifest times only the last command, so training that took several is timed by its attempts."""
    for label, stage in run.lineage:
        seconds, lost = stage.manifest.get("seconds"), 0.0
        if label == "train" and attempts:
            seconds = max(seconds or 0, sum(each["seconds"] for each in attempts))
            lost = sum(each["lost_seconds"] for each in attempts)
        yield {
            "stage": label,
            "state": stage.state,
            "started": datetime.fromisoformat(stage.manifest["started"]) if stage.manifest else None,
            "seconds": seconds,
            "lost_seconds": lost,
            "folder": stage.key,
            "failure": stage.failure,
        }


def step_parts(history: History) -> list[tuple[str, float]]:
    """Each part's share of all steps' time, the largest first."""
    spent = {name: float(history.finite(metric)[1].sum()) for metric, name in _PARTS.items()}
    whole = max(float(history.finite(STEP_SECONDS)[1].sum()) + spent[_PARTS[TEST_SECONDS]], sum(spent.values()))
    if not any(spent.values()):
        return []
    shares = sorted(((name, seconds / whole) for name, seconds in spent.items()), key=lambda part: -part[1])
    shares = [part for part in shares if part[1] >= 0.01]
    rest = 1 - sum(share for _, share in shares)
    return [*shares, ("the rest", rest)] if rest >= 0.005 else shares
