"""The list of rules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from jumar.preflight.finding import Finding, Stage
from jumar.preflight.run import Run

Check = Callable[[Run], Iterator[Finding]]


@dataclass(frozen=True)
class Rule:
    name: str
    check: Check
    stages: tuple[Stage, ...]
    arithmetic: bool
    """Whether other whole numbers for the keys can satisfy it, so that the nearest are worth searching for."""


RULES: list[Rule] = []


def rule(*stages: Stage, arithmetic: bool = False) -> Callable[[Check], Check]:
    def register(check: Check) -> Check:
        RULES.append(Rule(check.__name__.replace("_", "-"), check, stages, arithmetic))
        return check

    return register
