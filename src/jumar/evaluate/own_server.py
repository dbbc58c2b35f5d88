"""Ask the server that a job starts for its own model."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from jumar.evaluate.asking import Asker
from jumar.evaluate.plan import concurrency_of
from jumar.serve.client import Endpoint
from jumar.serve.server import running_server
from jumar.store.files import read_json
from jumar.store.job import Job


def asker_of(job: Job) -> Asker:
    evaluate = job.setup.recipe.value.evaluate
    assert evaluate

    @contextmanager
    def started() -> Iterator[Endpoint]:
        with running_server(job) as endpoint:
            yield replace(endpoint, timeout=evaluate.timeout)

    return Asker(started, concurrency_of(job.setup, job.step), job.work / "journal.jsonl")


def for_own_server(job: Job, fields: dict[str, Any]) -> dict[str, Any]:
    """transformers' server takes a temperature, but answers greedily unless the model's own settings say to sample."""
    if not fields.get("temperature") or job.step.settings["server"] != "transformers":
        return fields
    stop = {"eos_token_id": (read_json(job.input("model") / "config.json") or {}).get("eos_token_id")}
    own = read_json(job.input("model") / "generation_config.json") or {}
    return fields | {"generation_config": json.dumps(stop | own | {"do_sample": True, "top_k": 0})}
