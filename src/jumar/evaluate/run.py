"""The eval stage: draw each answer once, however often it is interrupted, then score the answers."""

import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import pyarrow.parquet

from jumar.evaluate.summary import problem_line, summary_of
from jumar.progress import log, progress
from jumar.rewards.scoring import Row, score
from jumar.rewards.trial import try_reward
from jumar.serve.server import running_server
from jumar.store.files import read_json, read_json_lines, write_json, write_json_lines
from jumar.store.job import Job, Outcome

ANSWERS = "answers.jsonl"
_REQUESTS_AT_ONCE = {"transformers": 32, "vllm": 256}


def run(job: Job) -> Outcome:
    problems, samples = _problems(job), job.step.settings.get("samples", 1)
    try_reward(job)
    rows = [row for row in problems for _ in range(samples)]
    answers = _answer(job, rows)
    scores = score(job, "scoring", [(row, answer["text"]) for row, answer in zip(rows, answers, strict=True)])
    scored = [answer | {"scores": each.numbers} for answer, each in zip(answers, scores, strict=True)]
    lines = [
        problem_line(number, row, scored[number * samples : (number + 1) * samples])
        for number, row in enumerate(problems)
    ]
    if samples > 1 and all(len({answer["text"] for answer in line["samples"]}) == 1 for line in lines):
        log.warning("Each problem got the same answer every time, so pass@k says no more than pass@1")
    write_json_lines(job.folder / ANSWERS, lines)
    write_json(job.folder / "summary.json", summary := summary_of(lines))
    shown = summary["scores"] | summary["sampling"]
    means = ", ".join(f"{name} {value['mean']:.3f}" for name, value in shown.items())
    log.info("%s on %d held-out problems: %s", job.step.inputs["model"].key, len(problems), means)
    return Outcome(summary)


def _problems(job: Job) -> list[Row]:
    distinct: dict[str, Row] = {}
    for batch in pyarrow.parquet.ParquetFile(job.input("data") / "test.parquet").iter_batches(4096):
        for row in batch.to_pylist():
            distinct.setdefault(repr([row["prompt"], row["reward_model"]["ground_truth"]]), row)
            if len(distinct) == job.step.settings.get("rows"):
                return list(distinct.values())
    return list(distinct.values())


def _sampling_config(job: Job) -> str:
    """transformers' server takes a temperature, but answers greedily unless the model's own settings say to sample."""
    stop = {"eos_token_id": (read_json(job.input("model") / "config.json") or {}).get("eos_token_id")}
    own = read_json(job.input("model") / "generation_config.json") or {}
    return json.dumps(stop | own | {"do_sample": True, "top_k": 0})


def _answer(job: Job, rows: list[Row]) -> list[Row]:
    settings, journal = job.step.settings, job.work / ANSWERS
    answers = {entry["row"]: entry for entry in read_json_lines(journal)}
    write_json_lines(journal, list(answers.values()))  # without a line that a crash cut short
    fields: dict[str, Any] = {"temperature": int("samples" in settings)}
    fields |= {key: settings[key] for key in ("temperature", "top_p", "max_tokens") if key in settings}
    if fields["temperature"] and settings["server"] == "transformers":
        fields["generation_config"] = _sampling_config(job)
    if template := settings.get("chat_template_kwargs"):
        fields["chat_template_kwargs"] = template
    if waiting := [number for number in range(len(rows)) if number not in answers]:
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE[settings["server"]])
        try:
            with (
                running_server(job) as server,
                progress("evaluate", len(rows), "answer", len(answers)) as bar,
                journal.open("a") as out,
            ):
                requests = {pool.submit(server.chat, rows[number]["prompt"], **fields): number for number in waiting}
                for request in as_completed(requests):
                    answers[requests[request]] = entry = {"row": requests[request], **vars(request.result())}
                    print(json.dumps(entry), file=out, flush=True)
                    bar.advance()
        finally:
            pool.shutdown(cancel_futures=True)
    return [answers[number] for number in range(len(rows))]
