"""The eval stage."""

from jumar.evaluate.held_out import evaluate, read_problems, request_fields
from jumar.evaluate.own_server import asker_of
from jumar.progress import log
from jumar.rewards.scoring import scorer_of
from jumar.rewards.trial import try_reward
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    settings = job.step.settings
    problems = read_problems(job.input("data") / "test.parquet", settings.get("rows"))
    try_reward(job)
    fields = request_fields(settings)
    summary = evaluate(problems, fields, settings.get("samples", 1), asker_of(job), scorer_of(job), job.folder)
    shown = summary["scores"] | summary["sampling"]
    means = ", ".join(f"{name} {value['mean']:.3f}" for name, value in shown.items())
    log.info("%s on %d held-out problems: %s", job.step.inputs["model"].key, len(problems), means)
    return Outcome(summary)
