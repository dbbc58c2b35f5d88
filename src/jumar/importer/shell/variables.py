"""The shell's variables, and what is still certain about them after a condition that cannot be decided."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile

from jumar.importer.shell.doubts import HOME, MANY, SECRET, Doubts, known, unmarked
from jumar.importer.shell.source import Budget, Place
from jumar.secrets import is_credential

ARGUMENTS, INPUT, STATUS, TRACING = "@", "<", "?", "-x"
"""Held as variables, so that they branch and merge like the others."""

_SET_BY_A_RUN = {"$", "!", "-", "BASHPID", "BASH_VERSINFO", "BASH_VERSION", "EPOCHREALTIME", "EPOCHSECONDS", "EUID"}
_SET_BY_A_RUN |= {"FUNCNAME", "HOSTNAME", "HOSTTYPE", "LINENO", "OSTYPE", "PPID", "RANDOM", "SECONDS", "UID"}

Key = int | str


@dataclass(frozen=True)
class Variable:
    items: Mapping[Key, str] = field(default_factory=dict)
    """Plain text is the item 0."""
    exported: Place | None = None
    associative: bool = False
    integer: bool = False

    @property
    def values(self) -> list[str]:
        return [self.items[key] for key in self.keys]

    @property
    def keys(self) -> list[Key]:
        return list(self.items) if self.associative else sorted(self.items)


State = dict[str, Variable]


def listing(values: list[str]) -> Variable:
    return Variable(dict(enumerate(values)))


class Variables:
    def __init__(self, given: Mapping[str, str], budget: Budget) -> None:
        self.given, self.budget, self.doubts = given, budget, Doubts()
        self.state: State = {"HOME": listing([HOME]), "IFS": listing([" \t\n"]), STATUS: listing(["0"])}
        self.assumed_unset: dict[str, None] = {}
        self.unread = set(given) - {"PWD", "HOME"}
        self.secrets: set[str] = set()
        self.export_all = self.under_slurm = False
        self.last_unknown = ""
        """The variable behind the unknown value that was read last."""
        self.blamed: dict[Place, str] = {}
        """For a condition that cannot be decided, the variable that would decide it."""
        for name, value in given.items():
            self.assign(name, value)

    def unknown(self, cause: str) -> str:
        return self.doubts.unknown(self.budget.where, cause)

    def get(self, name: str) -> Variable:
        self.unread.discard(name)
        if name not in self.state and (name in _SET_BY_A_RUN or (self.under_slurm and name.startswith("SLURM_"))):
            cause = f"${name} is known only while the script runs"
            return listing([self.doubts.unknown(self.budget.where, cause, name * name.isidentifier())])
        if name not in self.state and name.isidentifier():
            self.assumed_unset[name] = None
        if known(text := self.text(name)) is None:
            self.last_unknown = self.doubts.within(text)[0].variable
        return self.state.get(name, Variable())

    def text(self, name: str) -> str:
        return self.state.get(name, Variable()).items.get(0, "")

    def input(self) -> str:
        return self.text(INPUT) if INPUT in self.state else self.unknown("the input is known only in a run")

    def put(self, name: str, value: str) -> None:
        self.budget.spend(0, len(value))
        self.state[name] = listing([value])

    def assign(self, name: str, value: str, key: Key = 0) -> None:
        if known(value) is None and name in self.given:
            value = self.given[name]
            self.unread.discard(name)
        for doubt in self.doubts.within(value):
            doubt.variable = doubt.variable or name
        if is_credential(name, plain := unmarked(value)):
            self.secrets.add(plain)
            value += SECRET
        self.change(name, items={**self.state.get(name, Variable()).items, key: value})
        if self.export_all or self.state[name].exported:
            self.change(name, exported=self.budget.where)

    def change(self, name: str, **fields: object) -> None:
        self.state[name] = replace(self.state.get(name, Variable()), **fields)  # type: ignore[arg-type]
        self.budget.spend(0, 5 * len(self.state[name].items))

    def snapshot(self) -> State:
        self.budget.spend(0, 10 * len(self.state))
        return dict(self.state)

    def merge(self, other: State, where: Place) -> None:
        """Keep what this state and the other agree on."""
        for name in self.snapshot() | other:
            one, two = self.state.get(name, Variable()), other.get(name, Variable())
            if one is two or one == two:
                continue
            self.budget.spend(1, sum(map(len, [*one.items.values(), *two.items.values()])))
            doubt = partial(self._either, name, where, is_list=max(len(one.items), len(two.items)) > 1)
            self.state[name] = replace(one, items=_agreed(one, two, doubt), exported=one.exported or two.exported)

    def _either(self, name: str, where: Place, is_list: bool) -> str:
        if name in self.given and not is_list and name != "PWD":
            return self.given[name]
        cause = f"{name if name.isidentifier() else 'the value'} depends on a condition that only a run can decide"
        return self.doubts.unknown(where, cause, self.blamed.get(where) or name * (name.isidentifier() and not is_list))


def _agreed(one: Variable, two: Variable, doubt: Callable[[], str]) -> Mapping[Key, str]:
    if one.items == two.items:
        return one.items
    if one.associative or two.associative:
        keys = {**one.items, **two.items}
        return {key: one.items[key] if one.items.get(key) == two.items.get(key) else doubt() for key in keys}
    first, second = one.values, two.values
    if len(first) == len(second) == 1:  # arguments gathered in one string
        *same, rest = _same_start(first[0].split(" "), second[0].split(" "), doubt)
        return {0: " ".join([*same, rest]) if any(same) else rest}
    *same, rest = _same_start(first, second, doubt)
    return dict(enumerate([*same, rest.replace(MANY, "") + MANY]))


def _same_start(one: list[str], two: list[str], doubt: Callable[[], str]) -> list[str]:
    same = [item for item, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, two, strict=False))]
    # One unknown item stands for any number, so that a loop's states settle.
    if same and _is_only_doubt(same[-1]):
        return same
    return [*same, next(filter(_is_only_doubt, [*two[len(same) :][:1], *one[len(same) :][:1]]), None) or doubt()]


def _is_only_doubt(text: str) -> bool:
    return known(text) is None and not unmarked(text)
