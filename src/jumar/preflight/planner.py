"""`jumar plan`: the layouts that pass every rule and fit, and the fewest hosts that have one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from jumar.config.stack import Stack
from jumar.config.verl.arguments import Arguments, parse_arguments
from jumar.config.verl.hydra import override
from jumar.config.verl.keys import KEY_RULES
from jumar.config.verl.values import Unresolved
from jumar.errors import fault, raise_all
from jumar.preflight.bare import Command, examine_command, find_stack
from jumar.preflight.memory import device_of
from jumar.preflight.run import NODES, PER_NODE, BadValue, Moot, Run, Unjudged
from jumar.preflight.search import Choice, Rollout, Search, least_bytes
from jumar.preflight.shape import ModelShape

MAX_DEVICES = 16_384
_HOSTS_ONE_BY_ONE = 32  # above the least that could hold the model; from there on, only powers of two are tried
_MEGATRON_CONFIG = "--config-name=ppo_megatron_trainer"


@dataclass(frozen=True)
class Layouts:
    shape: ModelShape
    nodes: int | None
    devices_per_node: int
    host_memory: int | None
    fewest_nodes: int | None
    sequence: int
    choices: list[Choice]
    rollouts: list[Rollout]
    overrides: Callable[[Choice], list[str]]
    """The whole of verl's arguments for a choice, the user's own included."""


def plan_layouts(command: Command) -> Layouts:
    try:
        return _plan(command)
    except BadValue as bad:
        raise fault(bad.key, bad.cause) from None
    except (Moot, Unjudged, Unresolved) as why:
        cause = f"Layouts cannot be planned with these overrides{f': {why}' * bool(str(why))}."
        raise fault("jumar plan", cause, "Give only lengths, batch sizes and the sizes to keep.") from None


def _plan(command: Command) -> Layouts:
    assert command.device
    arguments = parse_arguments(command.words)
    given = [each.key for each in arguments.overrides]
    if not command.devices_per_node and PER_NODE not in given:
        command = replace(command, devices_per_node=command.device.per_node)
    runs = {engine: _run(command, engine) for engine in _engines(arguments, find_stack(command.stack))}
    searches = [Search(run, engine, set(given) - {NODES, PER_NODE}) for engine, run in runs.items()]
    run = searches[0].run
    nodes = command.nodes or (run.count(NODES) if NODES in given else None)
    if nodes and nodes * run.count(PER_NODE) > MAX_DEVICES:
        raise fault("--nodes", f"The limit is {MAX_DEVICES:,} devices.")
    fewest = _fewest_nodes(searches, nodes)
    nodes = nodes or fewest
    choices = [choice for search in searches for choice in search.choices(nodes)] if nodes else []
    choices.sort(key=lambda choice: (choice.seconds, choice.peak))

    @lru_cache(None, typed=True)
    def word(engine: str, key: str, value: Any) -> str:
        return override("+" * (key not in runs[engine].values) + key, value)

    def overrides(choice: Choice) -> list[str]:
        is_selected = "model_engine" in given or "megatron" in arguments.config_name or choice.engine != "megatron"
        selector = [] if is_selected else ["model_engine=megatron" if run.verl >= (0, 8) else _MEGATRON_CONFIG]
        return [*selector, *command.words, *(word(choice.engine, *setting) for setting in choice.settings.items())]

    if choices:  # what the user's overrides get wrong whatever the layout
        findings = examine_command(replace(command, words=overrides(choices[0]))).findings
        raise_all(finding.as_error() for finding in findings if finding.level == "error")
    rollouts = searches[0].rollouts(nodes) if nodes else []
    return Layouts(
        run.shape,
        nodes,
        run.count(PER_NODE),
        device_of(run).host_memory,
        fewest,
        run.sequence,
        choices,
        rollouts,
        overrides,
    )


def _engines(arguments: Arguments, stack: Stack) -> list[str]:
    """Both, unless the overrides have made the choice or the stack has no Megatron."""
    choosing = ("model_engine", ".strategy")
    said = [str(each.value) if each.key.endswith(choosing) else each.key for each in arguments.overrides]
    if "megatron" in " ".join([arguments.config_name, *said]):
        return ["megatron"]
    is_fsdp = "dp" in said or any("fsdp" in word or "ulysses" in word for word in said)
    return ["fsdp"] if is_fsdp or not stack.megatron else ["megatron", "fsdp"]


def _run(command: Command, engine: str) -> Run:
    """The user's overrides alone may break any rule, but must be readable."""
    verdict = examine_command(replace(command, words=[_MEGATRON_CONFIG] * (engine == "megatron") + command.words))
    unreadable = [each for each in verdict.findings if each.level == "error" and each.rule in (*KEY_RULES, "syntax")]
    unreadable += [each for each in verdict.findings if each.rule == "model-shape" or not verdict.runs]
    raise_all(finding.as_error() for finding in unreadable)
    return verdict.runs[0]


def _fewest_nodes(searches: list[Search], asked: int | None) -> int | None:
    run = searches[0].run
    per_node = run.count(PER_NODE)
    least = math.ceil(least_bytes(run) * run.shape.parameters / (per_node * device_of(run).memory))
    counts = {asked or least, *range(least, least + _HOSTS_ONE_BY_ONE), *(1 << power for power in range(15))}
    possible = sorted(count for count in counts if min(least, asked or least) <= count <= MAX_DEVICES // per_node)
    return next((count for count in possible if any(any(search.choices(count)) for search in searches)), None)
