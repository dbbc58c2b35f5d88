"""Commands that set variables: `name=value`, `export`, `declare`, `local`, `read` and their kin."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from jumar.importer.shell.arithmetic import calculate
from jumar.importer.shell.doubts import MANY, all_known, known, marks, unmarked
from jumar.importer.shell.expansion import Expander
from jumar.importer.shell.variables import ARGUMENTS, INPUT, Key, State, Variable, Variables, listing
from jumar.importer.shell.words import ASSIGNED, Part, Parts, Text, Word

DECLARATIONS = {"export", "declare", "typeset", "local", "readonly"}

_INDEXED = re.compile(r"([A-Za-z_][A-Za-z0-9_]*|)\[")


@dataclass(frozen=True)
class Assignment:
    name: str
    append: bool
    value: Parts
    subscript: Parts | None = None
    elements: tuple[Word, ...] | None = None


def as_assignment(word: Word, element: bool = False) -> Assignment | None:
    """An element of an array may be `[key]=value`."""
    match word.parts:
        case (Text(text, False), *rest) if (found := ASSIGNED.match(text)) and not element:
            value = (*filter(lambda part: part.text, [Text(text[found.end() :])]), *rest)
            return Assignment(found[1], bool(found[2]), value, elements=word.elements)
        case (Text(text, False), *rest) if (found := _INDEXED.match(text)) and bool(found[1]) != element:
            parts: list[Part] = [Text(text[found.end() :]), *rest]
            for at, part in enumerate(parts):
                if isinstance(part, Text) and not part.quoted and (end := re.search(r"\](\+?)=", part.text)):
                    value = (Text(part.text[end.end() :]), *parts[at + 1 :])
                    return Assignment(found[1], bool(end[1]), value, (*parts[:at], Text(part.text[: end.start()])))
    return None


class Assigner:
    def __init__(self, variables: Variables, expander: Expander) -> None:
        self._variables, self._expander = variables, expander
        self.frames: list[dict[str, Variable | None]] = []
        """For each function that is running, what its local variables hide."""

    def assign(self, assignment: Assignment) -> None:
        if assignment.elements is not None:
            self._fill(assignment.name, assignment.elements, assignment.append)
        else:
            self._set(assignment, self._expander.text(assignment.value, assigned=True))

    def declare(self, command: str, words: Sequence[Word]) -> list[str]:
        """Lists the arguments that name no variable."""
        options, unnamed = "", []
        named: list[tuple[Assignment, str | None]] = []
        # Every value is expanded before any is set: `local x=$x` reads the outer one.
        for word in words:
            if assignment := as_assignment(word):
                named.append((assignment, self._expander.text(assignment.value, assigned=True)))
                continue
            for field in self._expander.fields(word):
                name, equals, value = field.partition("=")
                if field.startswith("-"):
                    options += field
                elif (name := known(name) or "").isidentifier():
                    named.append((Assignment(name, False, ()), value if equals else None))
                else:
                    unnamed.append(field)
        for assignment, text in named if "f" not in options and "p" not in options else []:
            self._declare(command, options, assignment, text)
        return unnamed

    def unset(self, names: list[str]) -> None:
        for written in map(unmarked, names):
            name, indexed, subscript = written.removesuffix("]").partition("[")
            if indexed:
                key, items = self._expander.key(name, subscript), self._variables.get(name).items
                self._variables.change(name, items={other: item for other, item in items.items() if other != key})
            elif name.isidentifier():
                self._variables.state[name] = Variable()

    def next_option(self, arguments: list[str]) -> int | None:
        """`getopts`, for options that are written apart, and in the script's own list."""
        variables = self._variables
        letters, name, *words = [*map(unmarked, arguments[:2]), "", ""][:2] + arguments[2:]
        index, words = variables.text("OPTIND") or "1", words or variables.get(ARGUMENTS).values
        match all_known(words[int(index) - 1 :][:2]) if re.fullmatch("[1-9][0-9]{0,5}", index) else None:
            case [option, *following] if re.match("-.", option) and option != "--":
                takes_value = f"{option[1]}:" in letters
                if option[1] in letters and (option[2:] or following if takes_value else not option[2:]):
                    at = int(index) - 1 + (takes_value and not option[2:])
                    variables.assign(name, option[1])
                    variables.assign("OPTARG", (words[at][2:] if option[2:] else words[at]) * takes_value)
                    variables.assign("OPTIND", str(at + 2))
                    return 0
            case [*rest]:
                variables.assign("OPTIND", str(int(index) + (rest[:1] == ["--"])))
                return 1
        for each in (name, "OPTARG", "OPTIND"):
            variables.assign(each, variables.unknown("`getopts` is not followed for these arguments"))
        return None

    def read(self, command: str, arguments: list[str]) -> int | None:
        """`read` and `mapfile`."""
        text, options = self._variables.input(), "".join(word for word in arguments if word.startswith("-"))
        names = [word for word in arguments if word.isidentifier()]
        if known(text) is None or set(options) - set("-rat"):
            doubt = self._variables.unknown(f"`{command}` gets its input only in a run")
            for name in names or ["REPLY"]:
                self._variables.assign(name, doubt + MANY * (command != "read" or "a" in options))
            return None
        if command != "read":
            self._variables.put(INPUT, "")
            self._list(names[-1] if names else "MAPFILE", text.splitlines(keepends="t" not in options))
            return 0
        line, ended, rest = unmarked(text).partition("\n")
        self._variables.put(INPUT, rest + marks(text))
        names = names or ["REPLY"]
        fields = [field + marks(text) for field in self._expander.split(line, 0 if "a" in options else len(names))]
        if "a" in options:
            self._list(names[0], fields)
        for name, value in zip(names, [*fields, *[""] * len(names)], strict=False) if "a" not in options else []:
            self._variables.assign(name, value)
        return int(not ended)

    def restore(self, hidden: dict[str, Variable | None], state: State) -> None:
        for name, variable in hidden.items():
            if variable is None:
                state.pop(name, None)
            else:
                state[name] = variable

    def _declare(self, command: str, options: str, assignment: Assignment, value: str | None) -> None:
        name, variables = assignment.name, self._variables
        is_local = command in {"local", "declare", "typeset"} and "g" not in options and self.frames
        if is_local and name not in self.frames[-1]:
            hidden = self.frames[-1][name] = variables.state.get(name)
            # The elements may still read the outer array.
            keep = hidden.items if hidden and assignment.elements is not None and not assignment.append else {}
            variables.state[name] = Variable(keep, hidden.exported if hidden else None)
        if "A" in options or "i" in options:
            variables.change(name, associative="A" in options, integer="i" in options)
        if assignment.elements is not None:
            self.assign(assignment)
        elif command != "export" and set(options) & set("nlu"):
            variables.assign(name, doubt := variables.unknown(f"`{command} {options}` is not followed"))
            if "n" in options and (target := known(value or "") or "").isidentifier():  # it may be changed through this
                self._list(target, [doubt + MANY])
        elif value is not None:
            self._set(assignment, value)
        if command == "export" or "x" in options:
            variables.change(name, exported=None if "n" in options else variables.budget.where)

    def _set(self, assignment: Assignment, value: str) -> None:
        name, variables = assignment.name, self._variables
        variable = variables.state.get(name, Variable())
        key = 0 if assignment.subscript is None else self._expander.key(name, self._expander.text(assignment.subscript))
        if key is None:
            self._list(name, [variables.unknown(f"the index into {name} is not known")])
            return
        old = variable.items.get(key, "") if assignment.append else ""
        variables.budget.spend(0, len(old))
        variables.assign(
            name, calculate(f"{old or 0}+({value or 0})", variables) if variable.integer else old + value, key
        )

    def _fill(self, name: str, elements: tuple[Word, ...], append: bool) -> None:
        variable = self._variables.state.get(name, Variable())
        items: dict[Key, str] = dict(variable.items) if append else {}
        following = max((key for key in items if isinstance(key, int)), default=-1) + 1
        for element in elements:
            if (keyed := as_assignment(element, element=True)) and keyed.subscript:
                key = self._expander.key(name, self._expander.text(keyed.subscript))
                if key is not None:
                    items[key] = self._expander.text(keyed.value, assigned=True)
                    following = key + 1 if isinstance(key, int) else following
                    continue
                element = replace(element, parts=keyed.subscript)
            fields = self._expander.fields(element, are_arguments=False)
            items |= enumerate(fields, following)
            following += len(fields)
        self._variables.change(name, items=items)

    def _list(self, name: str, values: list[str]) -> None:
        self._variables.change(name, items=listing(values).items)
