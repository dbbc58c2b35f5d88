"""From composed verl settings to findings: what both forms of `jumar check` share."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from jumar.config.stack import Stack
from jumar.config.verl.compose import Composition
from jumar.config.verl.keys import key_faults
from jumar.config.verl.values import Unresolved
from jumar.preflight.devices import Device
from jumar.preflight.finding import Finding
from jumar.preflight.judge import judge
from jumar.preflight.run import MODEL, Run
from jumar.preflight.shape import ModelShape, ShapeError, shape_of


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    runs: list[Run] = field(default_factory=list)
    given: dict[str, Any] = field(default_factory=dict)
    """The overrides of a bare command."""

    def add_run(self, run: Run, waived: Collection[str]) -> None:
        self.runs.append(run)
        reported = {
            finding.keys[0] for finding in self.findings if (finding.rule, finding.level) == ("wrong-type", "error")
        }
        self.findings += [
            each for each in judge(run, waived) if each.rule != "wrong-type" or each.keys[0] not in reported
        ]

    def add_shape(self, config: dict[str, Any] | None) -> ModelShape | None:
        try:
            return None if config is None else shape_of(config)
        except ShapeError as why:
            self.findings.append(
                Finding((), f"The model's config.json cannot be used: {why}.", level="warning", rule="model-shape")
            )
            return None

    def add_training(
        self,
        composed: Composition,
        stack: Stack,
        config: dict[str, Any] | None,
        device: Device | None,
        variables: dict[str, str],
        waived: Collection[str],
    ) -> None:
        for each in key_faults(composed, stack.verl_additions):
            self.findings.append(
                Finding((each.key,), each.cause, each.fix, "error" if each.fatal else "warning", each.rule)
            )
        edits = _mapping(composed, f"{MODEL}.override_config")
        edits |= _mapping(composed, f"{MODEL}.override_config.model_config")
        shape = self.add_shape(config and _edited(config, edits))
        in_ray = _mapping(composed, "ray_kwargs.ray_init.runtime_env.env_vars")
        variables = stack.variables | variables | {name: str(value) for name, value in in_ray.items()}
        self.add_run(Run(composed.values, stack, "train", composed.release, shape, device, variables), waived)

    def settled(self, waived: Collection[str]) -> "Verdict":
        """Errors first, each finding once, and none that is waived."""
        kept = [finding for finding in dict.fromkeys(self.findings) if finding.rule not in waived]
        return Verdict(sorted(kept, key=lambda finding: finding.level), self.runs, self.given)


def _mapping(composed: Composition, key: str) -> dict[str, Any]:
    try:
        section = composed.values.get(key)
        return {name: composed.values.get(f"{key}.{name}") for name in section} if isinstance(section, dict) else {}
    except Unresolved:
        return {}


def _edited(config: dict[str, Any], edits: dict[str, Any]) -> dict[str, Any]:
    nested = {
        name: config[name] | edit
        for name, edit in edits.items()
        if isinstance(edit, dict) and isinstance(config.get(name), dict)
    }
    return config | edits | nested
