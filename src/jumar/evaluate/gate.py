"""The gate stage: fail if W8A8 has lost more than the recipe allows."""

from jumar.evaluate.pairs import change_between, scored_problems
from jumar.progress import log
from jumar.store.files import write_json
from jumar.store.job import Job, Outcome

GATE = "gate.json"
_ROUNDING = 1e-9  # 2 problems of 100 are a loss of 0.02, and not of a little more


def run(job: Job) -> Outcome:
    limit = job.step.settings["limit"]
    change = change_between(scored_problems(job.input("before")), scored_problems(job.input("after")))
    loss = {"mean": 0 - change["mean"], "low": 0 - change["high"], "high": 0 - change["low"]}
    passed = loss["mean"] <= limit + _ROUNDING
    gate = {"passed": passed, "limit": limit, "score": change["score"], "loss": loss, "problems": change["problems"]}
    write_json(job.folder / GATE, gate)
    found = (
        f"W8A8 loses {loss['mean']:.4f} of `{change['score']}` on {change['problems']:,} problems "
        f"(95% interval {loss['low']:.4f} to {loss['high']:.4f}), and {limit:g} is allowed."
    )
    if loss["low"] <= limit < loss["high"]:
        found += "\nThe limit lies inside the interval, so more problems or samples could decide otherwise."
    if not passed:
        fix = "Try `quantize.method: calibrated`, or fewer `quantize.layers`. A new limit redoes no evaluation."
        raise job.setup.recipe.fault("evaluate", "max_quantization_loss", cause=found, fix=fix)
    log.info("%s", found)
    return Outcome(gate)
