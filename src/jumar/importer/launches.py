"""Find where a script starts a trainer, and with what arguments and environment."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from jumar.config.inherit import MAX_OVERRIDES
from jumar.errors import JumarError, fault
from jumar.importer.mappings import parse_mapping
from jumar.importer.notes import Note
from jumar.importer.shell.commands import Invocation, Outcome, Shell, leading_variables
from jumar.importer.shell.doubts import unmarked
from jumar.importer.shell.source import MAX_BYTES, NOT_TEXT, Place, read_script, too_deep

MAIN_PPO = "verl.trainer.main_ppo"

_OVERRIDE = re.compile(r"[+~]*[a-z_]\w*(\.\w+)+=")
_TRAINER_OVERRIDE = re.compile(r"\+*(actor_rollout_ref|algorithm|trainer)\.\w")
_MENTIONING = {"grep", "pgrep", "pkill", "sed", "awk", "ls", "logger"}
# Scripts that serve both kinds of device ask one of these.
_PROBES = {"npu": r"npu-smi( info)?|\S*python\S* -c import torch_npu", "cuda": r"nvidia-smi( -L)?"}


@dataclass(frozen=True)
class Launch:
    where: Place
    module: str
    arguments: tuple[str, ...]
    variables: dict[str, tuple[str, Place]]
    folder: str
    notes: tuple[Note, ...]


class Trace:
    """All that a script would do on a host with the given kind of device."""

    def __init__(self, script: Path, arguments: list[str], given: Mapping[str, str], accelerator: str) -> None:
        self.label, self._accelerator = str(script), accelerator
        self.launches: list[Launch] = []
        self.probed = False
        if NOT_TEXT.search("".join([self.label, *arguments, *given.values()])):
            raise fault("jumar import", "An argument is not UTF-8 text.")
        self.shell = Shell({"PWD": str(Path.cwd()), **given}, Place(self.label, 1), self._outcome)
        try:
            self._exits = self.shell.follow(read_script(script, self.label), self.label, arguments)
        except RecursionError:  # several kinds of nesting, each within its limit
            raise too_deep(self.shell.budget.where) from None

    @property
    def notes(self) -> list[Note]:
        return [Note(where, message) for where, message in self.shell.notes]

    def chosen(self, number: int | None) -> Launch:
        if not self.launches:
            raise self._no_launch()
        if number and number > len(self.launches):
            raise fault("--launch", f"The script starts a trainer {len(self.launches)} time(s), not {number}.")
        number = number or next((n for n, each in enumerate(self.launches, 1) if each.module == MAIN_PPO), 1)
        launch = self.launches[number - 1]
        if len(self.launches) > 1:
            message = (
                f"This is launch {number} of {len(self.launches)} in the script. Choose another with `--launch N`."
            )
            self.shell.note(message, launch.where)
        words = [*launch.arguments, *(value for value, _ in launch.variables.values())]
        if max(len(words), len(self.shell.variables.secrets)) > MAX_OVERRIDES or sum(map(len, words)) > MAX_BYTES:
            limit = f"{MAX_OVERRIDES:,} arguments and variables, and {MAX_BYTES >> 10} KiB of them"
            raise fault(launch.where, f"The trainer gets more than the limit of {limit}.")
        return launch

    def _no_launch(self) -> JumarError:
        causes = [str(note) for note in self.notes[:10]]
        unset = ", ".join(list(self.shell.variables.assumed_unset)[::-1][:8])
        fix = "Give the script's arguments after its name, and variables as `-e NAME=VALUE`."
        fix += f"\nThese were taken as unset, the last read first: {unset}." if unset else ""
        if self._exits:
            return fault(self._exits[0].where, "\n".join(["The script ends here before it starts verl.", *causes]), fix)
        return fault(self.label, "\n".join([f"No command in it starts `{MAIN_PPO}`.", *causes]), fix)

    def _outcome(self, invocation: Invocation) -> Outcome:
        words = list(map(unmarked, invocation.argv))
        if found := _trainer(words):
            self._record(invocation, *found)
            return Outcome(0)
        if _OVERRIDE.match(words[0]) or (self.launches and words[0].startswith("--")):
            cause = "a comment, an empty line or a space after `\\`, or a missing `\\`, has ended the command above"
            self.shell.note(f"`{words[0].partition('=')[0]}` and what follows never reach verl in bash: {cause}.")
            return Outcome(127)
        asked = re.sub(r"^(command -v|which|type) ", "", " ".join(words))
        for accelerator, probe in _PROBES.items():
            if re.fullmatch(probe, asked):
                self.probed = True
                message = f"This looks for the device, and is answered as on a host for `{self._accelerator}`."
                self.shell.note(f"{message} Choose another kind with `--stack`.")
                absent = accelerator != self._accelerator
                return Outcome(int(absent), silent=absent or "import" in words[-1])
        return Outcome()

    def _record(self, invocation: Invocation, module: str, start: int) -> None:
        where, before = invocation.where, invocation.argv[:start]
        variables = {
            name: (variable.items[0], variable.exported or where)
            for name, variable in invocation.exports.items()
            if list(variable.items) == [0]
        }
        variables |= {name: (value, where) for name, value in self._ray_variables(before).items()}
        variables |= {name: (value, where) for name, value in leading_variables(before).items()}
        message = "Only a run can decide this condition; the recipe is for the case in which verl starts."
        notes = tuple(Note(condition, message, False) for condition in dict.fromkeys(invocation.undecided))
        launch = Launch(where, module, tuple(invocation.argv[start:]), variables, invocation.folder, notes)
        self.shell.budget.spend(len(self.launches) + len(variables))
        if not any((other.module, other.arguments) == (module, launch.arguments) for other in self.launches):
            self.launches.append(launch)

    def _ray_variables(self, words: list[str]) -> dict[str, str]:
        for word, following in zip(words, [*words[1:], ""], strict=True):
            option, equals, value = word.partition("=")
            if option not in {"--runtime-env", "--runtime-env-json"}:
                continue
            value = value if equals else following
            text = value if option.endswith("json") else self.shell.files.text(value)
            if (variables := _env_vars(text)) is not None:
                return variables
            what = "This JSON" if option.endswith("json") else f"`{self.shell.variables.doubts.shown(value)}`"
            self.shell.note(f"{what} cannot be read as a runtime environment from here, so its variables are missing.")
        return {}


def _trainer(words: list[str]) -> tuple[str, int] | None:
    """The module, and where its arguments start. What comes before it, such as `srun` or `uv run`, does not matter."""
    if posixpath.basename(words[0]) in _MENTIONING:
        return None
    first = next((at for at, word in enumerate(words) if _TRAINER_OVERRIDE.match(word)), 0)
    found = None
    for at, word in enumerate(words[: first or None]):
        is_module = words[at - 1 : at] == ["-m"]
        module = word if is_module else word.removesuffix(".py").replace("/", ".")
        if module == MAIN_PPO or (word.endswith(".py") and module.endswith(f".{MAIN_PPO}")):
            return MAIN_PPO, at + 1
        if first and (is_module or word.endswith(".py")) and "=" not in word:
            found = word, at + 1
    return found


def _env_vars(text: str | None) -> dict[str, str] | None:
    variables = (parse_mapping(text) or {"env_vars": None}).get("env_vars", {})
    if not isinstance(variables, dict) or not all(isinstance(value, str) for value in variables.values()):
        return None
    return {name: str(value) for name, value in variables.items()}
