"""A step is one stage with its settings and inputs. Its fingerprint names its folder."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

# Raise a stage's number only when the same settings must give different files: every stored result then reruns.
FORMATS = {
    "source": 1,
    "patch": 1,
    "env": 1,
    "model": 1,
    "derive": 1,
    "data": 1,
    "train": 1,
    "export": 1,
    "quantize": 1,
    "eval": 1,
    "gate": 1,
    "tasks": 1,
    "serve": 1,
    "report": 1,
}
# The fingerprint fixes what these hold, so making one again never outdates what was made from it.
PINNED_STAGES = {"source", "patch", "env", "model", "derive", "data"}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Step:
    stage: str
    name: str
    settings: dict[str, Any]
    inputs: "dict[str, Step]"
    fingerprint: str
    placement: dict[str, Any] = field(default_factory=dict)
    """What sets the folder apart without making it a different input, such as the processor built for."""

    @cached_property
    def key(self) -> str:
        """The folder's path below the store."""
        suffix = digest([self.fingerprint, self.placement]) if self.placement else self.fingerprint
        return f"{self.stage}/{self.name}-{suffix}"

    def folder(self, results: Path) -> Path:
        return results / "store" / self.key


def make_step(stage: str, name: str, settings: dict[str, Any], inputs: dict[str, Step] | None = None) -> Step:
    """`name` must follow from the settings and inputs, or equal work would land in two folders."""
    inputs = inputs or {}
    # An unset setting is left out, so that a release that adds one reruns nothing.
    settings = {key: value for key, value in settings.items() if value not in (None, {}, [])}
    made_from = {role: step.fingerprint for role, step in inputs.items()}
    fingerprint = digest([stage, FORMATS[stage], settings, made_from])
    return Step(stage, re.sub(r"[^A-Za-z0-9_.-]+", "_", name)[:60], settings, inputs, fingerprint)


def with_ancestors(steps: list[Step]) -> list[Step]:
    """Each step once, after all its inputs."""
    ordered: dict[str, Step] = {}

    def visit(step: Step) -> None:
        if step.key not in ordered:
            for earlier in step.inputs.values():
                visit(earlier)
            ordered[step.key] = step

    for step in steps:
        visit(step)
    return list(ordered.values())
