"""The serve stage."""

import re
import time

import httpx

from jumar.errors import JumarError, fault
from jumar.progress import log
from jumar.serve.client import Endpoint
from jumar.serve.examination import Examination, Findings
from jumar.serve.exchange import BadReply, ask
from jumar.serve.judge import Judge, general_questions
from jumar.serve.plan import serving
from jumar.serve.server import SERVER_LOG, require_healthy, running_server
from jumar.store.files import read_json, write_json
from jumar.store.job import Job, Outcome
from jumar.store.journal import LOGS
from jumar.store.step import with_ancestors

RESULT = "check.json"
_MAX_TOKENS = {"transformers": 48, "vllm": 256}
_REQUESTS_PER_REPLICA, _MOST_REQUESTS = 8, 256
_IGNORED = re.compile(r"(?:present in the request but ignored|unsupported fields in the request): \{(.*?)\}")


def run(job: Job) -> Outcome:
    findings, began, record = Findings(), time.monotonic(), job.folder / RESULT
    record.unlink(missing_ok=True)  # an earlier attempt's
    try:
        with running_server(job) as server, server.connect() as client:
            findings.startup_seconds = round(time.monotonic() - began, 1)
            findings.note("readiness", True, f"The server was ready after {findings.startup_seconds} s.")
            _examination(job, server, client, findings).run(lambda: require_healthy(server))
            server.require_alive()
    except JumarError as error:
        findings.note("staying up" if findings.checks else "readiness", False, str(error))
        write_json(record, findings.as_json())
        raise
    write_json(record, result := findings.as_json())
    if failed := [f"{check['name']}: {check['detail']}" for check in findings.checks if not check["passed"]]:
        raise fault(record, "\n".join(["The serving check failed.", *failed]))
    log.info("Serving check passed: %d of %d answers are right", result["good"], result["asked"])
    speeds = [result[name] for name in ("first_token_seconds", "tokens_per_second", "total_tokens_per_second")]
    log.info("First token in %s s; %s tokens/s alone, %s with %d requests at once", *speeds, result["concurrency"])
    return Outcome({name: value for name, value in result.items() if name not in ("exchanges", "checks")})


def _examination(job: Job, server: Endpoint, client: httpx.Client, findings: Findings) -> Examination:
    serve, settings = serving(job.setup), job.step.settings
    request = dict(serve.request)
    request["max_tokens"] = request.pop(
        "max_completion_tokens", request.get("max_tokens", _MAX_TOKENS[settings["server"]])
    )
    concurrency = min(_MOST_REQUESTS, _REQUESTS_PER_REPLICA * serve.nodes * serve.replicas_per_node)
    vocabulary = (read_json(job.input("model") / "config.json") or {}).get("vocab_size")
    judge, chat = Judge(serve.questions or general_questions(vocabulary)), can_chat(job, server)
    return Examination(
        client, server.model, judge, request, concurrency, serve.answer_timeout, chat, lambda: _ignored(job), findings
    )


def can_chat(job: Job, server: Endpoint) -> bool:
    """A model that had a chat template and lost it on its way must fail, not pass as a base model."""
    serve = serving(job.setup)
    folders = (step.folder(job.setup.results) for step in with_ancestors([job.step.inputs["model"]]))
    if not serve.chat or any(
        any(folder.glob("chat_template.*")) or (read_json(folder / "tokenizer_config.json") or {}).get("chat_template")
        for folder in folders
    ):
        return serve.chat
    try:  # the tokenizer's code or the server's options may still bring one
        with server.connect() as client:
            ask(client, "Hello", {"model": server.model, "max_tokens": 1}, True, False, serve.answer_timeout)
    except BadReply as error:
        return not re.search("chat.template", str(error))
    return True


def _ignored(job: Job) -> set[str]:
    """Both servers take some fields that they do not know, and say so only in their log."""
    logs = (job.folder / LOGS / job.attempt).glob(f"*/{SERVER_LOG}.log")
    listed = (names for path in logs for names in _IGNORED.findall(path.read_text(encoding="utf-8")))
    return {name.strip("' ") for names in listed for name in names.split(",")}
