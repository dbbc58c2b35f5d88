"""The settings, versions, patches and commands behind a run's numbers."""

import json
import shlex
from collections.abc import Iterator
from typing import Any

from packaging.utils import canonicalize_name

from jumar.report.stages import Run, Stage

Row = dict[str, Any]

KEY_PACKAGES = (
    *("jumar", "python", "cann", "driver", "verl", "ray", "torch", "torch-npu", "transformers", "vllm", "vllm-ascend"),
    *("sglang", "megatron-core", "mindspeed", "msmodelslim", "math-verify"),
)
# A part of a recipe, and the labels of the stages that know its settings.
_SECTIONS = {
    "model": ("model",),
    "data": ("data",),
    "train": ("train",),
    "quantize": ("quantize",),
    "evaluate": ("eval-trained", "eval-w8a8", "eval-base"),
    "serve": ("serve",),
    "stack": ("env",),
}


def settings_of(run: Run) -> dict[str, Row]:
    """By section, with dotted keys. A section whose stage has not begun is unknown, and is left out."""
    sections: dict[str, Row] = {}
    for section, labels in _SECTIONS.items():
        if stage := next((run.stages[x] for x in labels if x in run.stages and run.stages[x].state != "absent"), None):
            sections[section] = dict(_flat(section, _described(stage)))
        elif run.complete and not run.stages.keys() & labels:
            sections[section] = {}
    return sections


def _described(stage: Stage) -> Row:
    if stage.kind == "derive" and "model" in stage.inputs:
        return _described(stage.inputs["model"]) | stage.settings
    if stage.kind == "model" and "content" in stage.settings:  # a checksum for each of maybe hundreds of files
        return {"path": stage.details.get("path"), "content": stage.manifest.get("fingerprint")}
    if stage.kind == "env":  # its inputs are the patched sources
        return stage.settings | {"source": {name: earlier.folder.name for name, earlier in stage.inputs.items()}}
    return stage.settings


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(f"{name}.{key}", inner)
    else:
        yield name, json.dumps(value, ensure_ascii=False) if isinstance(value, list) or value is None else value


def setting_rows(run: Run) -> Iterator[Row]:
    for section, settings in settings_of(run).items():
        yield from ({"section": section, "key": key, "value": value} for key, value in sorted(settings.items()))


def version_rows(run: Run) -> Iterator[Row]:
    """An environment is the one that a stage's manifest names: calibration has its own."""
    for version in dict.fromkeys(stage.manifest["jumar"] for _, stage in run.lineage if stage.manifest):
        yield {"environment": "controller", "used_by": "", "package": "jumar", "version": version}
    for _, env in run.lineage:
        if env.kind == "env":
            users = ", ".join(label for label, stage in run.lineage if env in run.inputs_of(stage).values())
            found = {name: env.details.get(name) for name in ("python", "cann", "driver")}
            for package, version in (found | env.details.get("packages", {})).items():
                if version:
                    name = canonicalize_name(package)
                    yield {"environment": env.key, "used_by": users, "package": name, "version": str(version)}


def source_rows(run: Run) -> Iterator[Row]:
    for _, stage in run.lineage:
        settings, details = stage.settings, stage.details
        found: list[tuple[str, Any, Any]] = []
        if stage.kind == "model":
            found = [("model", details.get("repository") or details.get("path"), details.get("revision"))]
        elif stage.kind == "data":
            found = [("data", each.get("name"), stage.content) for each in details.get("sources", [])]
        elif stage.kind == "source":
            found = [
                ("source", settings.get("git") or settings.get("pypi"), details.get("commit", details.get("file")))
            ]
        elif stage.kind == "patch":
            found = [
                ("patch", each["path"], each.get("content", each.get("source"))) for each in settings.get("patches", [])
            ]
            found += [("overlay", json.dumps(each), None) for each in settings.get("overlays", [])]
        yield from (
            {"kind": kind, "name": name, "revision": at, "folder": stage.key} for kind, name, at in found if name
        )


def command_rows(run: Run) -> Iterator[Row]:
    for label, stage in run.lineage:
        for command in stage.manifest.get("commands", []):
            variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in command["variables"].items())
            yield {
                "stage": label,
                "host": command["host"],
                "command": shlex.join(command["argv"]),
                "variables": variables,
            }
