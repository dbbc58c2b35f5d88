"""Check the arguments of a verl command, with no recipe."""

from dataclasses import dataclass, field
from pathlib import Path

import jumar
from jumar.config.project import Project
from jumar.config.stack import Stack
from jumar.config.verl.arguments import parse_arguments
from jumar.config.verl.compose import Override, compose
from jumar.config.verl.release import load_release, release_file
from jumar.errors import fault, suggest
from jumar.preflight.devices import Device
from jumar.preflight.finding import Finding
from jumar.preflight.judge import require_rules
from jumar.preflight.run import NODES, PER_NODE
from jumar.preflight.shape import read_config
from jumar.preflight.verdict import Verdict


@dataclass(frozen=True)
class Command:
    """A verl command, and what it will run on."""

    words: list[str]
    model: Path | None
    stack: str
    nodes: int | None = None
    devices_per_node: int | None = None
    device: Device | None = None
    verl: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    waived: list[str] = field(default_factory=list)


def find_stack(name: str) -> Stack:
    """This folder's stack, or else the one that came with Jumar."""
    package = Path(jumar.__file__).parent
    projects = [
        Project(root) for root in (Path.cwd(), *(path.parent for path in package.glob("*/envs")), package.parents[1])
    ]
    having = [project for project in projects if name in project.names("stack")]
    return (
        (having or [project for project in projects if project.names("stack")] or projects)[0]
        .stack(name, "--stack")
        .value
    )


def check_command(command: Command) -> Verdict:
    require_rules(command.waived, "--waive")
    stack, verdict = find_stack(command.stack), Verdict()
    if not (name := command.verl or stack.verl):
        raise fault(
            "--stack", f"The stack `{command.stack}` has no verl.", "Choose another, or name a release with `--verl`."
        )
    release = load_release(release_file(name, Path.cwd(), "--verl" if command.verl else "--stack"))
    arguments = parse_arguments(command.words)
    for word, cause in arguments.unreadable.items():
        fix = "Write `key=value`, a list as `key=[a,b]`, and text with `,`, `=` or spaces as `key=\"'text'\"`."
        verdict.findings.append(Finding((word.partition("=")[0].lstrip("+~")[:200],), cause, fix, rule="syntax"))
    if arguments.config_name not in release.files:
        cause = f"verl {release.name} has no config `{arguments.config_name}`."
        if arguments.config_path:
            cause += " A config file of your own is not read, so nothing was judged."
        level, rule = ("warning", "not-judged") if arguments.config_path else ("error", "unknown-key")
        fix = suggest(arguments.config_name, release.choices(""))
        verdict.findings.append(Finding(("--config-name",), cause, fix, level, rule))  # type: ignore[arg-type]
        return verdict.settled(command.waived)
    given = {override.key: override.value for override in arguments.overrides}
    overrides = [Override(key, value) for key, value in stack.overrides.items() if key.lstrip("+~") not in given]
    overrides += arguments.overrides
    for key, option in {NODES: command.nodes, PER_NODE: command.devices_per_node}.items():
        if option:
            overrides.append(Override(key, option))
            if given.get(key, option) != option:
                cause = f"The overrides say {given[key]}; this check took the option's {option}."
                verdict.findings.append(Finding((key,), cause, level="warning", rule="site"))
    composed = compose(release, arguments.config_name, overrides)
    config = read_config(command.model) if command.model else None
    verdict.add_training(composed, stack, config, command.device, command.variables, command.waived)
    return verdict.settled(command.waived)
