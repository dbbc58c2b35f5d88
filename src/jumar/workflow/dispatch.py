"""Carry out a job with its stage's code, which is imported only then."""

import importlib

from jumar.store.job import Job, execute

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
    "serve": "jumar.serve.check",
    "report": "jumar.report.run",
}


def run_job(job: Job) -> None:
    execute(job, lambda job: importlib.import_module(_MODULES[job.step.stage]).run(job))
