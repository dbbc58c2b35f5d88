"""Carry out a job with its stage's code, which is imported only then."""

import importlib
from collections.abc import Callable

from jumar.envs.placement import Placement
from jumar.evaluate.harness import setup_for_harness
from jumar.quant.step import setup_for
from jumar.store.job import Job, Outcome, execute
from jumar.workflow.needs import hosts_needed

_MODULES = {
    "source": "jumar.envs.source",
    "patch": "jumar.envs.patch",
    "env": "jumar.envs.build",
    "model": "jumar.models.download",
    "derive": "jumar.models.derive",
    "data": "jumar.data.prepare",
    "train": "jumar.train.run",
    "export": "jumar.export.run",
    "quantize": "jumar.quant.stage",
    "eval": "jumar.evaluate.run",
    "gate": "jumar.evaluate.gate",
    "tasks": "jumar.evaluate.tasks",
    "serve": "jumar.serve.check",
    "report": "jumar.report.run",
}


def run_job(job: Job) -> None:
    job.setup = setup_for_harness(job.setup, job.step) or setup_for(job.setup, job.step)
    execute(job, _work)


def _work(job: Job) -> Outcome:
    stage: Callable[[Job], Outcome] = importlib.import_module(_MODULES[job.step.stage]).run
    nodes, devices = hosts_needed(job.setup, job.step)
    if not nodes or job.step.stage == "train":  # training changes hosts as they fail
        return stage(job)
    with Placement(job.setup, nodes, devices, building=job.step.stage == "env") as placement:
        placement.place()
        job.setup = placement.setup
        return stage(job)
