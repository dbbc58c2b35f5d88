"""The tasks stage: the harness writes the requests, Jumar's own client gets the answers, and the harness scores them.

So a wrong task costs no server's start, a failed request is never scored, and the key never leaves this process.
"""

import math
import shutil
from collections import Counter
from dataclasses import replace
from statistics import fmean
from typing import Any, TypeGuard

from jumar.cluster import process
from jumar.cluster.runtime_copy import publish_runtime
from jumar.errors import changed_since_planned, suggest
from jumar.evaluate.asking import Request
from jumar.evaluate.harness import ORDER, OWN_TASKS, harness_command, harness_setup, own_task_files, task_settings
from jumar.evaluate.held_out import request_fields, warn_of_truncation
from jumar.evaluate.own_server import asker_of
from jumar.evaluate.statistics import around, summarize
from jumar.evaluate.summary import SUMMARY, Entry
from jumar.progress import log
from jumar.store.files import read_json, replacing, write_json, write_json_lines
from jumar.store.job import Job, Outcome
from jumar.store.step import digest

_FIXES = {
    "likelihood": "A chat endpoint gives none. Choose a variant that generates text, such as `mmlu_generative`.",
    "Unable to find": "Relative paths in a task file start at `evaluate.harness.folder`.",
    "ConnectionError": "Set the site's `mirrors.huggingface`, or keep the task's rows in `evaluate.harness.folder`.",
    "No module named": "Add the package to `packages` of the harness's stack, and run `jumar lock` for it.",
}


def run(job: Job) -> Outcome:
    _copy_own_tasks(job)
    log.info("lm-evaluation-harness loads %s", ", ".join(job.step.settings["tasks"]))
    asked = _harness(job, "requests", None)["requests"]
    answers = _answers(job, asked)
    scored = _harness(job, "scoring", {"requests": asked, "texts": [answer["text"] for answer in answers]})
    summary = {
        "tasks": {task: _metrics(found, scored["samples"].get(task, [])) for task, found in scored["results"].items()},
        "rows": {task: len({row["doc_id"] for row in rows}) for task, rows in scored["samples"].items()},
        "answers": len(answers),
        "truncated": sum(answer["truncated"] for answer in answers),
        "prompts": digest([request["messages"] for request in asked]),  # a hub's dataset may change between two steps
        "task_versions": scored["versions"],
    }
    samples = [{"task": task} | row for task, rows in scored["samples"].items() for row in rows]
    write_json_lines(job.folder / "samples.jsonl", samples)
    write_json(job.folder / SUMMARY, summary)
    warn_of_truncation(summary["truncated"], len(answers))
    for task, metrics in summary["tasks"].items():
        log.info("%s: %s", task, ", ".join(f"{name} {figure['mean']:.3f}" for name, figure in metrics.items()))
    return Outcome(summary)


def _copy_own_tasks(job: Job) -> None:
    """Both passes read one copy, which an edit in between cannot change."""
    shutil.rmtree(folder := job.folder / OWN_TASKS, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, path in own_task_files(job.setup).items():
        with replacing(folder / name) as draft:
            shutil.copyfile(path, draft)
    if task_settings(job.setup)["own_tasks"] != job.step.settings.get("own_tasks"):
        raise changed_since_planned(job.setup.recipe.document.where("evaluate", "harness", "folder"))


def _harness(job: Job, name: str, answered: Entry | None) -> Entry:
    (output := job.work / f"{name}.json").unlink(missing_ok=True)
    order = {key: job.step.settings.get(key) for key in ("tasks", "rows", "shots")}
    write_json(job.folder / ORDER, order | {"answered": answered, "output": str(output)})
    publish_runtime(job.setup.results)
    here = replace(job, setup=harness_setup(job.setup))
    with process.started(here, f"harness-{name}", [harness_command(job.setup, job.step)]) as (harness,):
        harness.wait()
    result: Entry | None = read_json(output)
    if not result:
        raise harness.failure("lm-evaluation-harness")
    if unknown := result.get("unknown"):
        cause, fix = f"There is no task `{unknown}`.", suggest(unknown, result["known"])
        raise job.setup.recipe.fault("evaluate", "tasks", cause="\n".join([cause, *result["unreadable"]]), fix=fix)
    if said := result.get("failure"):
        fixes = [*(fix for sign, fix in _FIXES.items() if sign in said), f"The whole log is {harness.log_file}"]
        raise job.setup.recipe.fault("evaluate", "tasks", cause=said[:1000], fix="\n".join(fixes))
    return result


def _answers(job: Job, asked: list[Entry]) -> list[Entry]:
    """A task with `repeats` lists one request several times, and wants as many different samples."""
    own = {
        key: job.step.settings[key]
        for key in ("max_tokens", "chat_template_kwargs", "request")
        if key in job.step.settings
    }
    marks = [digest([each["messages"], each["sampling"]]) for each in asked]
    counts, requests = Counter(marks), {}
    for mark, each in zip(marks, asked, strict=True):
        if mark not in requests:
            fields = request_fields(each["sampling"] | own)
            requests[mark] = Request(f"{each['task']} row {each['row']}", each["messages"], fields, counts[mark])
    drawn = dict(zip(requests, map(iter, asker_of(job).answers(list(requests.values()))), strict=True))
    return [_cut(next(drawn[mark]), each["until"]) for mark, each in zip(marks, asked, strict=True)]


def _cut(answer: Entry, stops: list[str]) -> Entry:
    """Stop strings apply here and not in the server, where one such as an empty line would end the reasoning."""
    _, reasoned, text = answer["text"].rpartition("</think>")
    if not reasoned and text.lstrip().startswith("<think>"):
        return answer | {"text": ""}
    text = text.lstrip() if reasoned else text
    end = min((text.index(stop) for stop in stops if stop and stop in text), default=None)
    return answer | {"text": text[:end], "truncated": answer["truncated"] and end is None}


def _is_number(value: Any) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


def _metrics(found: Entry, samples: list[Entry]) -> dict[str, Entry]:
    """A mean over rows gets Jumar's interval. Any other figure gets one from the harness's standard error, if any."""
    metrics: dict[str, Entry] = {}
    for key, value in found.items():
        metric, _, filter_name = key.partition(",")
        if not filter_name or metric.endswith("_stderr") or not _is_number(value):
            continue
        values = [row[metric] for row in samples if row["filter"] == filter_name and metric in row]
        name, error = key.removesuffix(",none"), found.get(f"{metric}_stderr,{filter_name}")
        if values and all(map(_is_number, values)) and math.isclose(fmean(values), value, abs_tol=1e-9):
            metrics[name] = summarize(list(map(float, values)))
        else:
            metrics[name] = around(value, error) if _is_number(error) else {"mean": value, "low": None, "high": None}
    return metrics
