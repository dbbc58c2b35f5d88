"""The report stage. It reads nothing but stored results."""

from itertools import pairwise
from typing import Any

import jinja2

from jumar.evaluate.statistics import compare
from jumar.evaluate.summary import shared_names
from jumar.progress import log
from jumar.quant.error_table import ERROR_TABLE
from jumar.report.charts import curves
from jumar.store.files import read_json, read_json_lines, write_text
from jumar.store.job import Job, Outcome
from jumar.store.manifest import read_manifest
from jumar.store.step import with_ancestors

_MODELS = {"eval-base": "Base", "eval-trained": "Trained", "eval-w8a8": "W8A8"}
_CHANGES = {"Trained": "Training", "W8A8": "W8A8"}
_EXAMPLES = 6
_KEY_PACKAGES = ("verl", "ray", "torch", "torch-npu", "torch_npu", "transformers", "vllm", "vllm-ascend", "vllm_ascend")


def run(job: Job) -> Outcome:
    inputs = {role: job.input_manifest(role) for role in job.step.inputs}
    answers = {
        name: read_json_lines(job.input(role) / "answers.jsonl") for role, name in _MODELS.items() if role in inputs
    }
    scores = {name: inputs[role]["details"] for role, name in _MODELS.items() if role in inputs}
    stored = [
        (step, read_manifest(step.folder(job.setup.results))) for step in with_ancestors(list(job.step.inputs.values()))
    ]
    manifests = [(step.key, manifest) for step, manifest in stored if manifest]
    own_env = f"env/{job.setup.stack.name}-"  # a calibrated model was made in a second one
    packages: dict[str, str] = next((m["details"]["packages"] for key, m in manifests if key.startswith(own_env)), {})
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jumar.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = pages.get_template("report.html.jinja").render(
        name=job.step.settings["recipe"],
        description=job.step.settings["description"],
        changes=_changes(answers),
        scores=scores,
        sampled=any(_is_sampled(inputs[role]["settings"]) for role in _MODELS if role in inputs),
        score_names=shared_names(list(scores.values())) if scores else [],
        examples=list(zip(*(rows[:_EXAMPLES] for rows in answers.values()), strict=True)),
        curves=curves(read_json_lines(job.input("train") / "metrics.jsonl")) if "train" in inputs else {},
        train=inputs.get("train"),
        quantize=inputs["quantize"]["details"] if "quantize" in inputs else None,
        rounding=read_json(job.input("quantize") / ERROR_TABLE) if "quantize" in inputs else None,
        check=read_json(job.input("serve") / "check.json") if "serve" in inputs else None,
        manifests=manifests,
        packages={name: packages[name] for name in _KEY_PACKAGES if name in packages},
    )
    write_text(job.folder / "report.html", page)
    log.info("The report is %s", job.setup.results / job.step.settings["recipe"] / "report.html")
    return Outcome()


def _is_sampled(settings: dict[str, Any]) -> bool:
    return bool(settings.get("temperature", settings.get("samples", 1) > 1))


def _changes(answers: dict[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    rewards = {name: [row["scores"]["score"] for row in rows] for name, rows in answers.items()}
    return [
        {"what": _CHANGES[after], "before": before, "after": after, **compare(rewards[before], rewards[after])}
        for before, after in pairwise(rewards)
    ]
