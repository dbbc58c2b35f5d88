"""What a check reports."""

import logging
from dataclasses import dataclass
from typing import Any, Literal

from jumar.errors import JumarError, fault, raise_all

Level = Literal["error", "warning"]
Stage = Literal["train", "serve"]


@dataclass(frozen=True)
class Finding:
    keys: tuple[str, ...]
    """The settings involved, the likeliest to change first."""
    cause: str
    fix: str = ""
    level: Level = "error"
    rule: str = ""
    stage: Stage = "train"
    """`serve` covers evaluation, which uses the same server."""
    line: str = ""
    """`file:line`, where a file sets one of the keys."""
    shown: str = ""
    """The key on that line."""

    def as_error(self) -> JumarError:
        return fault(
            "  ".join(filter(None, [self.line, self.shown or next(iter(self.keys), ""), f"[{self.rule}]"])),
            self.cause,
            self.fix,
        )

    def as_json(self) -> dict[str, Any]:
        message = " ".join([*self.cause.splitlines(), *self.fix.splitlines()])
        place = {"stage": self.stage, "line": self.line or None}
        return {"level": self.level, "rule": self.rule, "keys": list(self.keys), "message": message, **place}


def error(keys: list[str], cause: str, fix: str = "", rule: str = "") -> Finding:
    return Finding(tuple(keys), cause, fix, "error", rule)


def warning(keys: list[str], cause: str, fix: str = "", rule: str = "") -> Finding:
    return Finding(tuple(keys), cause, fix, "warning", rule)


def finding_of(fault: JumarError, rule: str) -> Finding:
    where, _, rest = str(fault).partition("\n  ")
    line, _, key = where.partition("  ")
    return Finding((key,) * bool(key), rest.replace("\n  ", "\n"), rule=rule, line=line)


def passes(findings: list[Finding]) -> bool:
    return all(finding.level != "error" for finding in findings)


def enforce(findings: list[Finding]) -> None:
    """Log the warnings, and raise all errors as one."""
    for finding in findings:
        if finding.level == "warning":
            logging.getLogger("jumar").warning("Warning: %s", finding.as_error())
    errors = [finding.as_error() for finding in findings if finding.level == "error"]
    raise_all(
        [*errors, JumarError("If a rule is wrong for your stack, list its name under the recipe's `waive`.")]
        if errors
        else []
    )
