"""Ask the server that a job starts for its own model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from jumar.evaluate.asking import Asker
from jumar.evaluate.plan import concurrency_of
from jumar.serve.client import Endpoint
from jumar.serve.server import running_server
from jumar.store.job import Job


def asker_of(job: Job) -> Asker:
    evaluate = job.setup.recipe.value.evaluate
    assert evaluate

    @contextmanager
    def started() -> Iterator[Endpoint]:
        with running_server(job) as endpoint:
            yield replace(endpoint, timeout=evaluate.timeout)

    return Asker(started, concurrency_of(job.setup, job.step), job.work / "journal.jsonl")
