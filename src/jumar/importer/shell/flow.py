"""Follow conditions, loops and functions. Where a condition cannot be decided, both ways are followed and merged."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from jumar.importer.shell import syntax
from jumar.importer.shell.arithmetic import calculate
from jumar.importer.shell.conditions import Answer, Tester, negated
from jumar.importer.shell.doubts import MANY, all_known, known, marks
from jumar.importer.shell.expansion import Expander
from jumar.importer.shell.patterns import Pattern
from jumar.importer.shell.source import Budget, Place
from jumar.importer.shell.streams import OUTPUT, Streams
from jumar.importer.shell.variables import INPUT, STATUS, State, Variables
from jumar.importer.shell.words import Arithmetic, Redirect, Substitution


@dataclass
class Jump(Exception):
    """`exit`, `return`, `break` or `continue`."""

    kind: str
    where: Place
    levels: int = 1
    state: State = field(default_factory=dict)
    """Set once the jump is only a possibility, and the other way has gone on."""


class Flow(ABC):
    def __init__(self, given: Mapping[str, str], start: Place) -> None:
        self.budget = Budget(start)
        self.variables = Variables(given, self.budget)
        self.streams = Streams(self.variables)
        self.expander = Expander(self.variables, self._substitute)
        self.tester = Tester(self.expander, self.variables, self.exists)
        self.functions: dict[str, syntax.Statement] = {}
        self.undecided: list[Place] = []
        """The conditions that the current command depends on."""
        self._possible: list[Jump] = []

    @abstractmethod
    def simple(self, command: syntax.Simple) -> None: ...

    @abstractmethod
    def redirected(self, redirects: Sequence[Redirect], action: Callable[[], None]) -> None: ...

    @abstractmethod
    def parsed(self, text: str, start: Place) -> syntax.Block: ...

    @abstractmethod
    def exists(self, path: str) -> Answer: ...

    @property
    def succeeded(self) -> Answer:
        return None if (status := known(self.variables.text(STATUS))) is None else status == "0"

    def finish(self, status: int | None) -> None:
        unknown = partial(self.variables.unknown, "the exit status is known only in a run")
        self.variables.put(STATUS, unknown() if status is None else str(status))

    def answer(self, answer: Answer) -> None:
        self.finish(None if answer is None else int(not answer))

    def run(self, statement: syntax.Statement | None) -> None:
        if statement is None:
            return
        self.budget.where = getattr(statement, "where", self.budget.where)
        with self.budget.nested():
            match statement:
                case syntax.Simple():
                    self.simple(statement)
                case syntax.Block():
                    self.redirected(statement.redirects, partial(self._block, statement))
                case syntax.Test():
                    self.answer(self.tester.double_brackets(statement.words))
                case Arithmetic():
                    self.calculated(self.expander.text(statement.parts))
                case syntax.Not():
                    self.run(statement.statement)
                    self.answer(negated(self.succeeded))
                case syntax.Pipeline():
                    self._pipeline(statement)
                case syntax.If():
                    self._if(statement)
                case syntax.While():
                    self._while(statement)
                case syntax.For():
                    self._for(statement)
                case syntax.Case():
                    self._case(statement)
                case syntax.Function():
                    self._define(statement)

    def calculated(self, expression: str) -> None:
        value = known(calculate(expression, self.variables))
        self.answer(None if value is None else value != "0")

    @contextmanager
    def catching(self, *kinds: str) -> Iterator[list[Jump]]:
        """Jumps of these kinds, certain or only possible, land at the end of the block, and are listed."""
        outer, self._possible = self._possible, []
        landed: list[Jump] = []
        leaving = None
        try:
            yield landed
        except Jump as certain:
            if self._lands(certain, kinds):
                landed.append(certain)
            else:
                leaving = certain
        possible, self._possible = self._possible, outer
        for jump in possible:
            if not self._lands(jump, kinds):
                self._possible.append(jump)
                continue
            landed.append(jump)
            if leaving:
                leaving.state, self.variables.state = self.variables.state, jump.state
                self._possible.append(leaving)
                leaving = None
            else:
                self.variables.merge(jump.state, jump.where)
        if leaving:
            raise leaving

    @contextmanager
    def subshell(self) -> Iterator[list[Jump]]:
        before, functions = self.variables.snapshot(), self.functions
        with self.catching("exit", "return", "break", "continue") as landed:
            yield landed
        after, self.functions = self.variables.state, functions
        self.variables.state = before | {
            name: after[name] for name in (STATUS, *self.streams.open.values()) if name in after
        }

    def captured(self, action: Callable[[], None]) -> str:
        with self.streams.scope():
            name = self.streams.gather(OUTPUT)
            with self.subshell():
                action()
            return self.variables.text(name)

    def _lands(self, jump: Jump, kinds: tuple[str, ...]) -> bool:
        if jump.kind in kinds and (jump.levels == 1 or "exit" in kinds):
            return True
        jump.levels -= jump.levels > 1 and "break" in kinds
        return False

    def _substitute(self, substitution: Substitution) -> str:
        where = self.budget.where
        text = self.captured(partial(self.run, self.parsed(substitution.script, substitution.where)))
        self.budget.where = where
        return text.rstrip("\n")

    def _block(self, block: syntax.Block) -> None:
        if block.subshell:
            with self.subshell():
                self._block(syntax.Block(block.statements))
            return
        if not block.statements:
            self.finish(0)
        for statement in block.statements:
            self.run(statement)

    def _pipeline(self, pipeline: syntax.Pipeline) -> None:
        def stage(statement: syntax.Statement, text: str) -> None:
            self.variables.put(INPUT, text)
            self.run(statement)

        text = self.captured(partial(self.run, pipeline.stages[0]))
        for statement in pipeline.stages[1:-1]:
            text = self.captured(partial(stage, statement, text))
        with self.subshell():
            stage(pipeline.stages[-1], text)

    def _if(self, statement: syntax.If) -> None:
        def branch(body: syntax.Statement | None, status: int) -> None:
            if self.succeeded is None:
                self.finish(status)
            self.run(body)

        self.variables.last_unknown = ""
        self.run(statement.condition)
        ways = partial(branch, statement.then, 0), partial(branch, statement.otherwise, 1)
        self._choose(self.succeeded, statement.where, *ways)

    def _choose(self, answer: Answer, where: Place, yes: Callable[[], None], no: Callable[[], None]) -> None:
        if answer is not None:
            (yes if answer else no)()
            return
        before, ends, jumps = self.variables.state, [], []
        self.undecided.append(where)
        self.variables.blamed[where] = self.variables.last_unknown
        for way in (yes, no):
            self.variables.state = before
            self.variables.state = self.variables.snapshot()
            try:
                way()
                ends.append(self.variables.state)
            except Jump as jump:
                jumps.append(Jump(jump.kind, where, jump.levels, self.variables.state))
        self.undecided.pop()
        last = None if ends else jumps.pop()
        self._possible += jumps
        if last:
            raise Jump(last.kind, last.where, last.levels)
        self.variables.state = ends[0]
        self.variables.merge(ends[-1], where)

    def _while(self, loop: syntax.While) -> None:
        def leave() -> None:
            self.finish(0)
            raise Jump("break", loop.where)

        def turn() -> None:
            self.run(loop.condition)
            self._choose(self.succeeded, loop.where, partial(self._turn, loop.body), leave)
            self.run(loop.step)

        self._repeat(loop.where, turn, "break")

    def _repeat(self, where: Place, turn: Callable[[], None], ending: str) -> None:
        """Once a loop may have ended, its turns are merged until they change nothing more."""
        with self.catching(ending):
            while True:
                before = self.variables.snapshot()
                turn()
                self.finish(0)
                if self._possible:
                    self.variables.merge(before | {STATUS: self.variables.state[STATUS]}, where)
                if self.variables.state == before | {STATUS: self.variables.state[STATUS]}:
                    raise Jump("exit", where)  # from here on it would only go round

    def _turn(self, body: syntax.Statement) -> None:
        with self.catching("continue"):
            self.run(body)

    def _for(self, loop: syntax.For) -> None:
        def turn(value: str) -> None:
            self.variables.assign(loop.name, value)
            self._turn(loop.body)

        def run_out() -> None:
            raise Jump("no more", loop.where)

        self.finish(0)
        with self.catching("break"):
            for value in self.expander.fields(*loop.words):
                if MANY in value:
                    maybe = partial(self._choose, None, loop.where, partial(turn, marks(value)), run_out)
                    self._repeat(loop.where, maybe, "no more")
                else:
                    turn(value)

    def _case(self, statement: syntax.Case) -> None:
        self.variables.last_unknown = ""
        subject, choices = self.expander.text(statement.subject), statement.choices

        def take(index: int) -> None:
            self.run(choices[index].body)
            while choices[index].ending == ";&" and index + 1 < len(choices):
                self.run(choices[index := index + 1].body)
            if choices[index].ending == ";;&":
                search(index + 1)

        def search(start: int) -> None:
            with self.budget.nested():
                for index in range(start, len(choices)):
                    if (answer := self._matches(subject, choices[index])) is not False:
                        self._choose(answer, statement.where, partial(take, index), partial(search, index + 1))
                        return

        self.finish(0)
        search(0)

    def _matches(self, subject: str, choice: syntax.Choice) -> Answer:
        patterns = list(map(self.expander.pattern, choice.patterns))
        if "*" in patterns:
            return True
        if (plain := all_known([subject, *patterns])) is None:
            return None
        return any(Pattern(pattern, self.budget).matches(plain[0]) for pattern in plain[1:])

    def _define(self, function: syntax.Function) -> None:
        body, other = function.body, self.functions.get(function.name)
        if self.undecided and other:  # either may be the one that counts
            where = self.undecided[-1]
            body = syntax.If(where, self.parsed("[ -d / ]", where), body, other)
        self.budget.spend(0, len(self.functions))
        self.functions = self.functions | {function.name: body}
        self.finish(0)
