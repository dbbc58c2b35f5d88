"""From words to the arguments that bash would pass."""

import glob
import re
import shlex
from collections.abc import Callable, Iterator
from enum import Enum, auto

from jumar.importer.shell.arithmetic import calculate
from jumar.importer.shell.doubts import MANY, all_known, known, marks, uncounted, unmarked
from jumar.importer.shell.patterns import EXTENDED, Pattern, expand_braces
from jumar.importer.shell.source import Place
from jumar.importer.shell.tilde import in_argument, with_home
from jumar.importer.shell.variables import ARGUMENTS, Key, Variables
from jumar.importer.shell.words import Arithmetic, Parameter, Parts, Substitution, Text, Word

_CASES: dict[str, Callable[[str], str]] = {
    "^^": str.upper,
    ",,": str.lower,
    "^": lambda text: text[:1].upper() + text[1:],
    ",": lambda text: text[:1].lower() + text[1:],
}


class Kind(Enum):
    QUOTED = auto()
    WRITTEN = auto()
    """Unquoted in the script: not split, but its `*` is a pattern."""
    EXPANDED = auto()
    BETWEEN = auto()
    """Between the items of `"$@"`."""


Piece = tuple[str, Kind]


class Expander:
    def __init__(self, variables: Variables, substitute: Callable[[Substitution], str]) -> None:
        self._variables, self._budget, self._substitute = variables, variables.budget, substitute
        self.origins: dict[str, Place] = {}
        """Where each `key=value` was first put together."""

    def fields(self, *words: Word, are_arguments: bool = True) -> list[str]:
        fields: list[str] = []
        for word in words:
            for parts in expand_braces(word.parts, self._budget):
                expand = in_argument if are_arguments and parts is word.parts else with_home
                for field in self._split(self._pieces(expand(parts, self._home))):
                    fields.append(field)
                    if "=" in field:
                        self.origins.setdefault(field, word.where)
        return fields

    def text(self, parts: Parts, assigned: bool = False) -> str:
        """As on the right of an assignment: nothing is split."""
        return "".join(text for text, _ in self._pieces(with_home(parts, self._home, assigned)))

    def pattern(self, parts: Parts, escape: Callable[[str], str] = glob.escape) -> str:
        pieces = self._pieces(with_home(parts, self._home))
        return "".join(escape(text) if kind is Kind.QUOTED else text for text, kind in pieces)

    def split(self, line: str, most: int) -> list[str]:
        """As `read` does: the last of `most` fields takes the rest."""
        line = line.strip("".join(set(self._ifs()) & set(" \t\n")))
        fields = [line] if most == 1 else self._separators().split(line, max(most - 1, 0))[::2]
        return fields if fields[-1] else fields[:-1]

    def key(self, name: str, subscript: str) -> Key | None:
        variable = self._variables.get(name)
        if variable.associative:
            return known(subscript)
        if (index := known(calculate(subscript, self._variables))) is None:
            return None
        return int(index) if int(index) >= 0 else int(index) + int(max(variable.items, default=-1)) + 1

    @property
    def _home(self) -> str:
        return self._variables.text("HOME")

    def _pieces(self, parts: Parts) -> Iterator[Piece]:
        for part in parts:
            kind = Kind.QUOTED if part.quoted else Kind.EXPANDED
            match part:
                case Text():
                    pieces = [(part.text, Kind.QUOTED if part.quoted else Kind.WRITTEN)]
                case Substitution():
                    pieces = [(self._substitute(part), kind)]
                case Arithmetic():
                    with self._budget.nested():
                        pieces = [(calculate(self.text(part.parts), self._variables), kind)]
                case Parameter():
                    with self._budget.nested():
                        pieces = self._parameter(part, kind)
            self._budget.spend(0, sum(20 + len(text) for text, _ in pieces))
            yield from pieces

    def _split(self, pieces: Iterator[Piece]) -> Iterator[str]:
        field: list[str] = []
        started = globbed = False
        for text, kind in pieces:
            chunks = self._separators().split(text) if kind is Kind.EXPANDED else [text]
            if kind is Kind.BETWEEN:
                chunks = ["", " ", ""]
            self._budget.spend(0, 10 * len(chunks))
            for index, chunk in enumerate(chunks):
                if index % 2 == 0:
                    field.append(chunk + MANY * (kind is Kind.EXPANDED and known(chunk) is None))
                    started = started or kind is Kind.QUOTED or known(chunk) != ""
                    globbed = globbed or (kind is not Kind.QUOTED and "*" in chunk)
                    continue
                if started or chunk.strip():
                    yield self._field(field, globbed)
                field, started, globbed = [], False, False
        if started:
            yield self._field(field, globbed)

    def _field(self, chunks: list[str], globbed: bool) -> str:
        text = "".join(chunks)
        if globbed and "=" not in text:  # no file is named like an override
            return text + self._variables.unknown("a `*` stands for whatever files are there") + MANY
        return text

    def _ifs(self) -> str:
        variable = self._variables.state.get("IFS")
        return unmarked(variable.items.get(0, " \t\n")) if variable else " \t\n"

    def _separators(self) -> re.Pattern[str]:
        self._budget.spend(0, len(ifs := self._ifs()))
        characters = sorted(set(ifs))
        blank = "|".join(character for character in characters if character in " \t\n") or "(?!)"
        other = "|".join(re.escape(character) for character in characters if character not in " \t\n") or "(?!)"
        return re.compile(f"((?:{blank})*+(?:{other})(?:{blank})*+|(?:{blank})++)")

    def _parameter(self, parameter: Parameter, kind: Kind) -> list[Piece]:
        name, values, spread = self._look_up(parameter)
        operator = parameter.operator
        if parameter.prefix == "#":
            length = len(unmarked("".join(values)))
            return [(self._derived(str(length), *values) if not spread else self._counted(values), kind)]
        if operator.endswith(("-", "=", "+", "?")):
            joined = " ".join(values)
            if values and known(joined) is None and not unmarked("".join(values)):  # it may be empty
                if operator.endswith("+"):
                    return [(marks(joined), kind)]
                values = [marks(joined)]
            elif (bool(unmarked(joined)) if operator.startswith(":") else bool(values)) == operator.endswith("+"):
                return self._operand(parameter, name, kind)
            elif operator.endswith("+"):
                return [] if spread == "@" and not values else [("", kind)]
        elif not values and not spread:
            return [(self._variables.doubts.unset(parameter.where, name), kind)]
        if operator == ":" and spread and (doubt := uncounted(values)):
            values = [doubt]
        elif operator == ":" and spread:
            values = self._slice(parameter, [self._variables.text("0"), *values] if name == ARGUMENTS else values)
        elif operator and not operator.endswith(("-", "=", "+", "?")):
            values = [self._edited(parameter, value) for value in values]
        if spread == "*" and kind is Kind.QUOTED:
            return [(self._ifs()[:1].join(values), kind)]
        between = (self._ifs()[:1] if spread == "*" else " ", Kind.BETWEEN)
        return [piece for value in values for piece in (between, (value, kind))][1:]

    def _look_up(self, parameter: Parameter) -> tuple[str, list[str], str]:
        """The name, its values (none if unset), and `@` or `*` if a whole list is meant."""
        name = parameter.name
        subscript = "0" if parameter.subscript is None else self.text(parameter.subscript)
        if parameter.prefix == "!":
            if subscript in {"@", "*"}:
                doubt = uncounted((variable := self._variables.get(name)).values)
                return name, [doubt] if doubt else list(map(str, variable.keys)), subscript
            _, pointer, _ = self._named(name, subscript)
            target = re.fullmatch(r"(\w+)(?:\[(.*)\])?", known("".join(pointer)) or "")
            if not target or parameter.operator in {"@", "*"}:
                return name, [self._variables.unknown(f"${{!{name}}} names no variable that is known")], ""
            name, subscript = target[1], target[2] or "0"
        return self._named(name, subscript)

    def _named(self, name: str, subscript: str) -> tuple[str, list[str], str]:
        if name in {"@", "*", "#"} or (name.isdigit() and name != "0"):
            arguments = self._variables.get(ARGUMENTS).values
            self._budget.spend(0, len(arguments))
            if name == "#":
                return name, [self._counted(arguments)], ""
            if not name.isdigit():
                return ARGUMENTS, arguments, name
            return name, [doubt] if (doubt := uncounted(arguments[: int(name)])) else arguments[int(name) - 1 :][:1], ""
        variable = self._variables.get(name)
        if subscript in {"@", "*"}:
            return name, variable.values, subscript
        if (key := 0 if subscript == "0" and not variable.associative else self.key(name, subscript)) is None:
            return name, [self._variables.unknown(f"the index into {name} is not known")], ""
        if subscript != "0" and (doubt := uncounted(variable.values)) and not variable.associative:
            return name, [doubt], ""
        return name, [variable.items[key]] if key in variable.items else [], ""

    def _operand(self, parameter: Parameter, name: str, kind: Kind) -> list[Piece]:
        operand = parameter.operands[0]
        if parameter.operator.endswith("?"):
            value = self._variables.doubts.unknown(parameter.where, f"the script requires ${name}")
            if name.isidentifier():
                self._variables.assign(name, value)
            return [(value, kind)]
        if parameter.operator.endswith("="):
            self._variables.assign(name, value := self.text(operand))
            return [(value, kind)]
        pieces = self._pieces(with_home(operand, self._home))
        return [("", kind), *((text, Kind.EXPANDED if inner is Kind.WRITTEN else inner) for text, inner in pieces)]

    def _edited(self, parameter: Parameter, value: str) -> str:
        operator, operands = parameter.operator, parameter.operands
        texts = [value, self.pattern(operands[0]) if operator != ":" else "", *map(self.text, operands[1:])]
        if (plain := all_known(texts)) is None:
            return marks(*texts)
        if operator == ":":
            return self._derived("".join(self._slice(parameter, list(plain[0]))), value)
        if operator in _CASES and not plain[1]:
            return self._derived(_CASES[operator](plain[0]), value)
        if operator == "@" and plain[1] == "Q":
            return self._derived(quoted if (quoted := shlex.quote(plain[0])) != plain[0] else f"'{quoted}'", value)
        # Releases of bash differ on `&` in a replacement.
        if operator[0] not in "#%/" or "&" in "".join(plain[2:]) or EXTENDED.search(plain[1]):
            return self._variables.unknown(f"this form of ${{{parameter.name}{operator}...}} is not followed")
        return self._derived(Pattern(plain[1], self._budget).edited(plain[0], operator, "".join(plain[2:])), *texts)

    def _slice(self, parameter: Parameter, items: list[str]) -> list[str]:
        results = [calculate(self.text(operand), self._variables) for operand in parameter.operands]
        if (numbers := all_known(results)) is None:
            return [marks(*results)]
        start, *length = map(int, numbers)
        rest = items[start:] if start >= -len(items) else []
        return rest[: length[0]] if length else rest

    def _counted(self, values: list[str]) -> str:
        self._budget.spend(0, sum(map(len, values)))
        return uncounted(values) or str(len(values))

    def _derived(self, result: str, *sources: str) -> str:
        return ("" if all_known(list(sources)) is None else result) + marks(*sources)
