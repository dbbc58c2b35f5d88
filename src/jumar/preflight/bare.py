"""Check the arguments of a verl command, with no recipe."""

from contextlib import suppress
from dataclasses import dataclass, field
from itertools import filterfalse
from os.path import expanduser, isfile  # unlike pathlib's, these never raise
from pathlib import Path

from jumar.config.project import Project
from jumar.config.stack import Stack
from jumar.config.verl.arguments import Arguments, parse_arguments
from jumar.config.verl.compose import Override, compose
from jumar.config.verl.release import Release, load_release, release_file
from jumar.config.verl.values import Unresolved
from jumar.errors import fault, suggest
from jumar.preflight.devices import Device
from jumar.preflight.finding import Finding
from jumar.preflight.run import NODES, PER_NODE, Run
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


def find_stack(name: str) -> Stack:
    return Project(Path.cwd()).stack(name, "--stack").value


def examine_command(command: Command) -> Verdict:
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
    if unread := _unread_config(arguments, release):
        return Verdict([*verdict.findings, unread])
    given = verdict.given = {override.key: override.value for override in arguments.overrides}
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
    verdict.add_training(composed, stack, config, command.device, command.variables, ())
    return verdict


def _unread_config(arguments: Arguments, release: Release) -> Finding | None:
    """Hydra files that are not verl's own are the user's if Hydra is told where to look, and otherwise a slip."""
    name, keys = arguments.config_name, [override.key for override in arguments.overrides]
    elsewhere = "hydra.searchpath" in keys or arguments.config_path
    if elsewhere and (name not in release.files or any("@" in key for key in keys)):
        cause = "Nothing was judged, since the command uses config files that are not verl's own."
        return Finding(("--config-name",), cause, level="warning", rule="not-judged")
    if name not in release.files:
        cause = f"verl {release.name} has no config `{name}`."
        return Finding(("--config-name",), cause, suggest(name, release.choices("")), rule="unknown-key")
    return None


def check_command(command: Command) -> Verdict:
    verdict = examine_command(command)
    if verdict.runs and "data.train_files" in verdict.given:
        with suppress(Unresolved):
            verdict.findings += _data_findings(verdict.runs[0], command.model)
    return verdict.settled(())


def _data_findings(run: Run, model: Path | None) -> list[Finding]:
    written = [run.get(key, []) for key in ("data.train_files", "data.val_files")]
    names = (map(str, each if isinstance(each, list) else [each]) for each in written)
    train, held_out = (list(map(Path, map(expanduser, each))) for each in names)
    if absent := list(filterfalse(isfile, train)):
        cause = f"The data was not judged, since {absent[0]} is not a file on this machine."
        return [Finding(("data.train_files",), cause, level="warning", rule="not-judged")]
    from jumar.preflight.data import data_findings

    keys = ["reward.custom_reward_function.path", "reward.reward_manager.module.path", "reward.reward_model.enable"]
    own_reward = any(map(run.get, keys + ["custom_reward_function.path", "reward_model.enable"] * (run.verl < (0, 9))))
    folder = model.parent if model and model.is_file() else model
    return data_findings(run, train, list(filter(isfile, held_out)), folder, own_reward)
