"""The commands that a recipe would run on each host, without asking any host."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from jumar.cluster.command import Command
from jumar.cluster.facts import placeholder_network
from jumar.evaluate.harness import harness_command
from jumar.export.plan import merge_command
from jumar.quant.step import conversion_commands
from jumar.serve.plan import server_commands, serving
from jumar.store.step import Step
from jumar.train.checkpoints import last_complete
from jumar.train.launch import train_commands, verl_overrides
from jumar.train.lineage import find_origin
from jumar.workflow.plan import Plan


def _resume_step(plan: Plan, train: Step) -> int:
    own = last_complete(train.folder(plan.setup.results))
    return own or (origin.step if (origin := find_origin(plan.setup, train)) else 0)


def _commands(plan: Plan, step: Step) -> list[Command]:
    setup = plan.setup
    match step.stage:
        case "train":
            network = placeholder_network(setup.site.value, step.settings["nodes"])
            return train_commands(setup, step, network, _resume_step(plan, step), token="", attempt="<attempt>")
        case "export":
            return [merge_command(setup, step, placeholder_network(setup.site.value, 1))]
        case "derive" | "quantize":
            return conversion_commands(setup, step)
        case "eval" | "serve":
            return server_commands(setup, step, placeholder_network(setup.site.value, serving(setup).nodes), key="")
        case "tasks":
            return [harness_command(setup, step), *_commands(plan, replace(step, stage="eval"))]
    return []


def describe(plan: Plan) -> dict[str, Any]:
    setup, train = plan.setup, plan.steps.get("train")
    return {
        "recipe": setup.recipe.name,
        "site": setup.site.name,
        "stack": setup.stack.name,
        "overrides": verl_overrides(setup, train, _resume_step(plan, train)) if train else [],
        "stages": [
            {
                "stage": step.stage,
                "step": label,
                "path": str(step.folder(setup.results)),
                "settings": step.settings,
                "commands": [command.shown() for command in _commands(plan, step)],
            }
            for label, step in plan.steps.items()
        ],
    }


def as_text(description: dict[str, Any]) -> Iterator[str]:
    for stage in description["stages"]:
        yield f"## {stage['step']}: {stage['path']}"
        before: list[str] = []
        for command in stage["commands"]:
            lines = list(_preamble(command))
            yield f"\n# on {command['host']}" + (", as on the host above and with:" if before else "")
            yield from (line for line in lines if line not in before)
            yield _wrapped(command["argv"])
            before = [] if "jumar.runtime.harness" in command["argv"] else lines  # it has another environment
        if before:
            yield ""


def _preamble(command: dict[str, Any]) -> Iterator[str]:
    if command["container"]:
        yield f"# inside: {shlex.join(command['container'])}"
    yield f"unset {' '.join(command['unset'])}"
    yield from (f"source {shlex.quote(script)}" for script in command["scripts"])
    if command["open_files"]:
        yield f"ulimit -n {command['open_files']}"
    yield from (f"export {name}={shlex.quote(value)}" for name, value in command["variables"].items())
    for name, folders in command["search_paths"].items():
        yield f'export {name}={shlex.quote(":".join(folders))}"${{{name}:+:${name}}}"'


def _wrapped(argv: list[str]) -> str:
    return "".join(
        (" \\\n    " if word.startswith("--") or "=" in word else " ") + shlex.quote(word) for word in argv
    ).strip()
