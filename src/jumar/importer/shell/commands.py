"""Follow single commands: the shell's own, functions and other scripts. Any other program is only put on record."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from jumar.importer.shell import syntax
from jumar.importer.shell.assignments import DECLARATIONS, Assigner, as_assignment
from jumar.importer.shell.conditions import Answer
from jumar.importer.shell.doubts import MANY, all_known, known, marks, uncounted, unmarked
from jumar.importer.shell.files import Files
from jumar.importer.shell.flow import Flow, Jump
from jumar.importer.shell.programs import FILTERS, PASSING, PROGRAMS, Call, printf
from jumar.importer.shell.source import Place
from jumar.importer.shell.streams import ERRORS, OUTPUT
from jumar.importer.shell.variables import ARGUMENTS, INPUT, STATUS, TRACING, Variable, listing
from jumar.importer.shell.words import Redirect

# They print nothing that matters, and a script expects them to work.
_QUIET = {":", "true", "mkdir", "touch", "chmod", "cp", "mv", "ln", "rm", "sleep", "ulimit", "umask", "trap", "wait"}
_QUIET |= {"shopt", "sync", "disown", "hash"}
_SHELL = re.compile(r"([\w/]*/)?(bash|sh)")
# These set up CANN or Python, which is the stack's work.
_ENVIRONMENT_SCRIPT = re.compile(r"(^|/)(set_?env\.(sh|bash)|activate|conda\.sh|\.bashrc|\.?(bash_)?profile)$")


@dataclass(frozen=True)
class Invocation:
    """A program that the script would start."""

    where: Place
    argv: list[str]
    exports: dict[str, Variable]
    folder: str
    undecided: tuple[Place, ...]


class Outcome(NamedTuple):
    status: int | None = None
    silent: bool = False


class Shell(Flow):
    def __init__(self, given: Mapping[str, str], start: Place, outcome: Callable[[Invocation], Outcome]) -> None:
        """`outcome` hears of each program, and tells what is known of its end."""
        super().__init__(given, start)
        self.notes: dict[tuple[Place, str], None] = {}
        self._outcome, self._assigner = outcome, Assigner(self.variables, self.expander)
        self._parsed: dict[tuple[str, Place], syntax.Block] = {}
        self.files = Files(self.variables)

    def follow(self, text: str, path: str, arguments: list[str]) -> list[Jump]:
        """Run a script in a shell of its own, and list the ways in which it exits."""
        self.variables.under_slurm |= "\n#SBATCH" in text
        with self.subshell() as exits:
            state, self.functions = self.variables.state, {}
            inherited = {"HOME", "PWD", INPUT, STATUS, *self.variables.given, *self.streams.open.values()}
            self.variables.state = {name: value for name, value in state.items() if value.exported or name in inherited}
            self.variables.state[ARGUMENTS] = listing(arguments)
            for name, value in {"0": path, "BASH_SOURCE": path, "IFS": " \t\n"}.items():
                self.variables.put(name, value)
            self.run(self.parsed(text, Place(self.variables.doubts.shown(path), 1)))
        return exits

    def parsed(self, text: str, start: Place) -> syntax.Block:
        if (text, start) not in self._parsed:
            self.budget.spend(2, 10 * len(text))
            self._parsed[text, start] = syntax.parse(text, start)
        return self._parsed[text, start]

    def note(self, message: str, where: Place | None = None) -> None:
        self.budget.spend(100, len(message))
        self.notes[where or self.budget.where, message] = None

    def exists(self, path: str) -> Answer:
        """A script's companions are looked for. Data and checkpoints may be elsewhere by the time of a run."""
        if not (name := known(path) or "").endswith((".sh", ".env")) or _ENVIRONMENT_SCRIPT.search(name):
            return None
        if not (found := self.files.text(path) is not None):
            self.note(f"`{self.variables.doubts.shown(path)}` is not on this machine, and is taken not to exist.")
        return found

    def redirected(self, redirects: Sequence[Redirect], action: Callable[[], None]) -> None:
        hidden: dict[str, Variable | None] = {}
        files: dict[str, str] = {}
        with self.streams.scope():
            for redirect in redirects:
                operator, target = redirect.operator.removeprefix("0"), self.expander.text(redirect.target)
                if operator.startswith("<"):
                    hidden.setdefault(INPUT, self.variables.state.get(INPUT))
                    is_inline = operator.startswith("<<")
                    text = target + "\n" * (operator == "<<<") if is_inline else self._written_text(target)
                    self.variables.put(INPUT, text)
                elif "<" not in operator:
                    path = self.files.absolute(unmarked(target))
                    text = self.files.written.get(path, "") if ">>" in operator else ""
                    if name := self.streams.redirect(operator, unmarked(target), text):
                        files[path] = name
            try:
                action()
            finally:
                self.files.written |= {path: self.variables.text(name) for path, name in files.items()}
                self._assigner.restore(hidden, self.variables.state)

    def simple(self, command: syntax.Simple) -> None:
        errors = self.streams.open.get(ERRORS)
        if errors and self.variables.text(TRACING) and known(self.variables.text(errors)) is not None:
            self.streams.print(self.variables.unknown("`set -x` adds its trace to what `2>&1` captures"), ERRORS)
        words, assignments = list(command.words), []
        for word in command.words:
            if not (assignment := as_assignment(word)):
                break
            assignments.append((word.where, assignment))
        words = words[len(assignments) :]
        if words and words[0].literal in DECLARATIONS:
            self._note_unknown_names(self._assigner.declare(words[0].literal, words[1:]))
            self.finish(0)
            return
        argv = self.expander.fields(*words)
        hidden = {each.name: self.variables.state.get(each.name) for _, each in assignments if argv}
        status = self.variables.state[STATUS]
        for self.budget.where, assignment in assignments:
            self._assigner.assign(assignment)
            if argv:
                self.variables.change(assignment.name, exported=self.budget.where)
        self.budget.where = command.where
        if not argv and self.variables.state[STATUS] is status:  # no substitution has left its own
            self.finish(0)
        try:
            self.redirected(command.redirects, partial(self._call, argv) if argv else lambda: None)
        finally:
            self._assigner.restore(hidden, self.variables.state)

    def _call(self, argv: list[str]) -> None:
        name, arguments = known(argv[0]) or "", argv[1:]
        self.budget.spend(1, sum(map(len, argv)))
        if name in self.functions:
            self._with_arguments(arguments, self.functions[name], in_function=True)
        elif name in {"exit", "return", "break", "continue"}:
            self._jump(name, arguments)
        elif name in {"exec", "time", "nohup", "builtin"} or (name == "command" and arguments[:1] != ["-v"]):
            with self.budget.nested():
                self._call(arguments or [":"])
            if name == "exec" and arguments:
                raise Jump("exit", self.budget.where)
        elif name in {"source", "."}:
            self._source(arguments)
        elif name == "eval":
            self._note_unknown_names(arguments[:1])
            self.run(self.parsed(" ".join(arguments), self.budget.where))
        elif name in {"[", "test"}:
            self.answer(self.tester.single_brackets(arguments[: -1 if name == "[" else None]))
        elif name == "let":
            self.calculated(",".join(arguments))
        elif name in {"read", "mapfile", "readarray"}:
            self.finish(self._assigner.read(name, arguments))
        elif name == "getopts":
            self.finish(self._assigner.next_option(arguments))
        elif self._change_shell(name, arguments) or name in _QUIET or name == "false":
            self.finish(int(name == "false"))
        elif name in PROGRAMS:
            self.streams.print(self._output_of(name, arguments), OUTPUT)
            self.finish(0)
        elif not self._other_script(argv):
            self._program(argv)

    def _note_unknown_names(self, words: list[str]) -> None:
        for word in words:
            for doubt in self.variables.doubts.within(word) if known(word[:1]) is None else []:
                if not re.search("conda|mamba|pyenv", doubt.cause):
                    self.note(f"Whatever this sets is missing: {doubt.cause}.")

    def _change_shell(self, name: str, arguments: list[str]) -> bool:
        variables = self.variables
        match name, arguments:
            case "set", _:
                self._set(arguments)
            case "shift", _:
                self._shift(known("".join(arguments) or "1") or "")
            case "unset", ["-f", *names]:
                self.functions = {other: body for other, body in self.functions.items() if other not in names}
            case "unset", _:
                self._assigner.unset(arguments)
            case "printf", ["-v", target, *rest]:
                variables.assign(target, self._or_unknown("printf", printf(Call(rest, "", variables))))
            case "shopt", ["-s", *options] if unknown := {"nocasematch", "expand_aliases"}.intersection(options):
                self.note(f"`shopt -s {min(unknown)}` is not followed, so check what depends on it.")
            case "popd", _:
                variables.put("PWD", variables.text("OLDPWD"))
            case (("cd" | "pushd"), _):
                folder = next((word for word in arguments if word not in {"--", "-P", "-L"}), variables.text("HOME"))
                folder = variables.text("OLDPWD") if folder == "-" else self.files.absolute(folder)
                variables.put("OLDPWD", variables.text("PWD"))
                variables.put("PWD", folder)
            case _:
                return False
        return True

    def _shift(self, count: str) -> None:
        values = self.variables.get(ARGUMENTS).values
        if not re.fullmatch("[0-9]{1,9}", count) or uncounted(values[: int(count)]):
            values = [self.variables.unknown("it is not known what `shift` leaves") + MANY]
        elif int(count) <= len(values):
            values = values[int(count) :]
        self.variables.change(ARGUMENTS, items=listing(values).items)

    def _set(self, arguments: list[str]) -> None:
        for at, word in enumerate(arguments):
            follows_o = at > 0 and re.fullmatch(r"[-+]\w*o", arguments[at - 1])
            if word == "--" or not (follows_o or word.startswith(("-", "+"))):
                self.variables.change(ARGUMENTS, items=listing(arguments[at + (word == "--") :]).items)
                return
            is_on = arguments[at - bool(follows_o)].startswith("-")
            if word == "allexport" or (not follows_o and "a" in word):
                self.variables.export_all = is_on
            if word == "xtrace" or (not follows_o and "x" in word):
                self.variables.put(TRACING, "on" * is_on)

    def _jump(self, kind: str, arguments: list[str]) -> None:
        number = known("".join(arguments))
        count = int(number) if number and re.fullmatch("[0-9]{1,9}", number) else None
        if kind in {"break", "continue"}:
            self.finish(0)
            raise Jump(kind, self.budget.where, count or 1)
        if arguments:
            self.finish(count)
        raise Jump(kind, self.budget.where)

    def _with_arguments(self, arguments: list[str] | None, body: syntax.Statement, in_function: bool) -> None:
        """A sourced file without arguments shares its caller's."""
        hidden: dict[str, Variable | None] = {}
        if arguments is not None:
            hidden[ARGUMENTS] = self.variables.state.get(ARGUMENTS)
            self.variables.state[ARGUMENTS] = listing(arguments)
        self._assigner.frames += [hidden] * in_function
        try:
            with self.catching("return"):
                self.run(body)
        finally:
            if in_function:
                self._assigner.frames.pop()
            self._assigner.restore(hidden, self.variables.state)

    def _source(self, arguments: list[str]) -> None:
        path, *rest = arguments or [""]
        self.finish(0)
        if _ENVIRONMENT_SCRIPT.search(unmarked(path)):
            return
        if (text := self.files.text(path := self.files.located(path))) is None:
            self.note(f"`{self.variables.doubts.shown(path)}` cannot be read from here, so what it sets is missing.")
            return
        outer, label = self.variables.text("BASH_SOURCE"), self.variables.doubts.shown(path)
        self.variables.put("BASH_SOURCE", path)
        self._with_arguments(rest or None, self.parsed(text, Place(label, 1)), in_function=False)
        self.variables.put("BASH_SOURCE", outer)

    def _other_script(self, argv: list[str]) -> bool:
        """`bash FILE`, `./FILE.sh` and `bash -c TEXT`, also behind the likes of `srun` and `env NAME=VALUE`."""
        plain = list(map(unmarked, argv))
        at = next((at for at, word in enumerate(plain) if _SHELL.fullmatch(word)), None)
        if at is None and not plain[0].endswith(".sh"):
            return False
        start = 0 if at is None else next((n for n in range(at + 1, len(argv)) if plain[n][:1] != "-"), len(argv))
        if start == len(argv):
            return False
        inline = at is not None and any(re.fullmatch("-[a-z]*c[a-z]*", word) for word in plain[at:start])
        where, path = self.budget.where, "" if inline else self.files.located(argv[start])
        label = self.variables.doubts.shown(path)
        if (text := argv[start] if inline else self.files.text(path)) is None:
            self.note(f"`{label}` cannot be read from here, so what it starts is missing.")
            return False
        with self.subshell():
            for name, value in leading_variables(argv[:start]).items():
                self.variables.assign(name, value)
                self.variables.change(name, exported=where)
            if inline:
                self.follow("\n" * (where.line - 1) + text, where.file, argv[start + 2 :])
            else:
                self.follow(text, path, argv[start + 1 :])
        return True

    def _program(self, argv: list[str]) -> None:
        exports = {name: value for name, value in self.variables.snapshot().items() if value.exported and value.items}
        invocation = Invocation(self.budget.where, argv, exports, self.variables.text("PWD"), tuple(self.undecided))
        self.finish((outcome := self._outcome(invocation)).status)
        heard = [OUTPUT] * (not outcome.silent) + [ERRORS] * (outcome.status != 0 or not outcome.silent)
        if any(map(self.streams.open.get, heard)):
            self.streams.print(self._or_unknown(posixpath.basename(unmarked(argv[0])), None), *heard)

    def _output_of(self, name: str, arguments: list[str]) -> str:
        text = self.variables.input() if name in FILTERS else ""
        if name in PASSING or name in {"cat", "tee"}:
            return self._or_unknown(name, PROGRAMS[name](Call(arguments, text, self.variables)))
        if (plain := all_known([text, *arguments])) is None:
            return marks(text, *arguments)
        return marks(text, *arguments) + self._or_unknown(
            name, PROGRAMS[name](Call(plain[1:], plain[0], self.variables))
        )

    def _or_unknown(self, program: str, output: str | None) -> str:
        if output is not None:
            return output
        # In a pipeline, the first program that cannot be followed is the cause.
        if (
            known(text := self.variables.text(INPUT)) is None
            and program not in PASSING
            and INPUT in self.variables.state
        ):
            return marks(text)
        name = f"`{program}`" if re.fullmatch(r"[\w.-]{1,40}", program) else "a command"
        return self.variables.unknown(f"the output of {name} is known only in a run")

    def _written_text(self, name: str) -> str:
        return self.files.written.get(self.files.absolute(unmarked(name))) or self.variables.unknown(
            "the input is known only in a run"
        )


def leading_variables(words: list[str]) -> dict[str, str]:
    """Of `env NAME=VALUE ...` and `docker run -e NAME=VALUE ...`."""
    return dict(word.split("=", 1) for word in words if re.match(r"[A-Za-z_][A-Za-z0-9_]*=", word))
