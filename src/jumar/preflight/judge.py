"""Apply the rules to a run, and search for the nearest values that pass."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from jumar.config.verl.keys import KEY_RULES
from jumar.config.verl.values import Unresolved
from jumar.errors import fault, suggest
from jumar.preflight.finding import Finding
from jumar.preflight.rules import RULES
from jumar.preflight.rules.registry import Rule
from jumar.preflight.run import BadValue, Moot, Run, Unjudged

OTHER_RULES = (
    "syntax",
    "reserved-key",
    "not-judged",
    "model-shape",
    "site",
    "disk",
    "data-rows",
    "prompt-length",
    "reward",
)
_SEARCHED_KEYS = 3
_NEIGHBOURS = 64


def rule_names() -> list[str]:
    return [*KEY_RULES, *OTHER_RULES, *(rule.name for rule in RULES)]


def require_rules(names: list[str], where: str) -> None:
    for name in names:
        if name not in rule_names():
            raise fault(
                where, f"There is no rule `{name}`.", suggest(name, rule_names()) or "docs/preflight.md lists them."
            )


def judge(run: Run, waived: Collection[str] = (), search: bool = True) -> list[Finding]:
    findings: list[Finding] = []
    unjudged: dict[str, list[str]] = {}
    rules = [rule for rule in RULES if run.stage in rule.stages and rule.name not in waived]
    for rule in rules:
        findings += _apply(rule, run, unjudged)
    arithmetic = {rule.name: rule for rule in rules if rule.arithmetic}
    for index, finding in enumerate(findings):
        if search and finding.rule in arithmetic and (nearest := _nearest_passing(run, finding, arithmetic)):
            findings[index] = replace(finding, fix=f"{finding.fix}\n{nearest}".strip())
    for why, names in unjudged.items():
        cause = f"Not judged, since {why}: {', '.join(names)}."
        findings.append(Finding((), cause, level="warning", rule="not-judged", stage=run.stage))
    return list(dict.fromkeys(findings))


def faultless(run: Run, rules: list[Rule]) -> bool:
    return not any(any(_apply(rule, run, {})) for rule in rules)


def _apply(rule: Rule, run: Run, unjudged: dict[str, list[str]]) -> Iterator[Finding]:
    try:
        for finding in rule.check(run):
            yield replace(finding, rule=rule.name, stage=run.stage)
    except BadValue as bad:
        yield Finding((bad.key,), bad.cause, rule="wrong-type", stage=run.stage)
    except Unjudged as why:
        unjudged.setdefault(str(why), []).append(rule.name)
    except Unresolved as value:
        unjudged.setdefault(f"{value} has no value before the launch", []).append(rule.name)
    except Moot:
        return


def _nearest_passing(run: Run, finding: Finding, rules: dict[str, Rule]) -> str:
    """Values that end this finding and cause no other."""
    others = [rule for rule in rules.values() if rule.name != finding.rule and faultless(run, [rule])]
    own, parts = rules[finding.rule], []
    remaining = {(each.keys, each.cause) for each in _apply(own, run, {})} - {(finding.keys, finding.cause)}

    def works(key: str, value: int) -> bool:
        trial = run.changed({key: value})
        kept = {keys for keys, _ in remaining}
        return all(each.keys in kept for each in _apply(own, trial, {})) and faultless(trial, others)

    for key in finding.keys[:_SEARCHED_KEYS]:
        if type(now := run.get(key, 0)) is not int or not 0 <= now < 1 << 20:
            continue
        below, above = _candidates(now)
        if found := [value for side in (below, above) if (value := next((v for v in side if works(key, v)), None))]:
            parts.append(f"`{key}={found[0]}`" + "".join(f" or `={value}`" for value in found[1:]))
    return f"Nearest that pass: {'; '.join(parts)}." if parts else ""


def _candidates(now: int) -> tuple[list[int], list[int]]:
    """The neighbours, and further out the round numbers that sizes tend to be."""
    near = range(max(1, now - _NEIGHBOURS), now + _NEIGHBOURS)
    round_numbers = (factor << power for factor in (1, 3, 5, 7, 9, 15) for power in range(14))
    values = sorted({*near, *(value for value in round_numbers if value < 16 * max(now, 64))})
    return [value for value in reversed(values) if value < now], [value for value in values if value > now]
