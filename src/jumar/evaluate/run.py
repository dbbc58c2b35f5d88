"""The eval stage: answer each row once, however often it is interrupted, then score the answers."""

import json
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import pyarrow.parquet

from jumar.cluster import process
from jumar.cluster.facts import first_hosts
from jumar.envs.images import ready_environment
from jumar.evaluate.statistics import summarize
from jumar.progress import log, progress
from jumar.rewards.file import freeze_reward
from jumar.serve.server import running_server
from jumar.store.files import read_json, read_json_lines, write_json, write_json_lines
from jumar.store.job import Job, Outcome

ANSWERS = "answers.jsonl"
_REQUESTS_AT_ONCE = {"transformers": 32, "vllm": 256}

Row = dict[str, Any]


def run(job: Job) -> Outcome:
    reward_file = freeze_reward(job)
    rows = (
        pyarrow.parquet.read_table(job.input("data") / "test.parquet")
        .slice(0, job.step.settings.get("rows"))
        .to_pylist()
    )
    answers = _answer(job, rows)
    reward = job.step.settings["reward"] | {"file": str(reward_file)} if reward_file else None
    scores = _score(job, rows, answers, reward)
    write_json_lines(
        job.folder / ANSWERS,
        [
            {"prompt": row["prompt"], "ground_truth": row["reward_model"]["ground_truth"], **answer, "scores": score}
            for row, answer, score in zip(rows, answers, scores, strict=True)
        ],
    )
    names = [name for name in scores[0] if all(name in score for score in scores)]
    summary: dict[str, Any] = {
        "rows": len(rows),
        "scores": {name: summarize([score[name] for score in scores]) for name in names},
        "mean_tokens": sum(answer["tokens"] for answer in answers) / len(rows),
        "truncated": sum(answer["truncated"] for answer in answers),
    }
    write_json(job.folder / "summary.json", summary)
    means = ", ".join(f"{name} {value['mean']:.3f}" for name, value in summary["scores"].items())
    log.info("%s on %d held-out rows: %s", job.step.inputs["model"].key, len(rows), means)
    return Outcome(summary)


def _answer(job: Job, rows: list[Row]) -> list[Row]:
    settings, journal = job.step.settings, job.work / ANSWERS
    answers = {entry["row"]: entry for entry in read_json_lines(journal)}
    write_json_lines(journal, list(answers.values()))  # without a line that a crash cut short
    fields = {"temperature": 0, "max_tokens": settings["max_tokens"]}
    if template := settings.get("chat_template_kwargs"):
        fields["chat_template_kwargs"] = template
    if waiting := [number for number in range(len(rows)) if number not in answers]:
        pool = ThreadPoolExecutor(_REQUESTS_AT_ONCE[settings["server"]])
        try:
            with (
                running_server(job) as server,
                progress("evaluate", len(rows), "row", len(answers)) as bar,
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


def _score(job: Job, rows: list[Row], answers: list[Row], reward: dict[str, Any] | None) -> list[dict[str, float]]:
    calls = [
        {
            "data_source": row["data_source"],
            "solution_str": answer["text"],
            "ground_truth": row["reward_model"]["ground_truth"],
            "extra_info": row.get("extra_info") or {},
        }
        for row, answer in zip(rows, answers, strict=True)
    ]
    request, output = job.work / "score-request.json", job.work / "scores.json"
    write_json(request, {"reward": reward, "answers": calls, "output": str(output)})
    environment = ready_environment(job, first_hosts(job.setup.site.value, 1))
    process.run(job, "scoring", [environment.command([environment.python, "-m", "jumar.runtime.score", str(request)])])
    scores: list[dict[str, float]] = read_json(output)
    return scores
