"""The serve stage."""

import time
from concurrent.futures import ThreadPoolExecutor

from jumar.errors import fault
from jumar.progress import log
from jumar.serve.judge import QUESTIONS, flaw_of, passes
from jumar.serve.server import running_server
from jumar.store.files import write_json
from jumar.store.job import Job, Outcome

RESULT = "check.json"
_REQUEST = {"temperature": 0, "max_tokens": 128}


def run(job: Job) -> Outcome:
    fields = _REQUEST | job.step.settings.get("request", {})
    began = time.monotonic()
    # The server stops first on the way out, which frees the threads that wait for it.
    with ThreadPoolExecutor(len(QUESTIONS)) as pool, running_server(job) as server:
        startup = time.monotonic() - began
        answers = list(
            pool.map(lambda question: server.chat([{"role": "user", "content": question}], **fields), QUESTIONS)
        )
    exchanges = [
        {"question": question, **vars(answer), "flaw": flaw_of(question, answer.text)}
        for question, answer in zip(QUESTIONS, answers, strict=True)
    ]
    flaws = [exchange["flaw"] for exchange in exchanges]
    summary = {
        "passed": passes(flaws),
        "good": flaws.count(None),
        "asked": len(flaws),
        "startup_seconds": round(startup, 1),
    }
    write_json(job.folder / RESULT, summary | {"exchanges": exchanges})
    if not summary["passed"]:
        lines = [f"{each['question']} -> {each['text'][:100]!r} ({each['flaw']})" for each in exchanges if each["flaw"]]
        cause = "\n".join(["The server runs, and its answers are those of a broken model:", *lines])
        raise fault(job.folder / RESULT, cause, "Compare with the model before quantization, and before training.")
    log.info("Serving check passed: %d of %d answers are right", summary["good"], summary["asked"])
    return Outcome(summary)
