"""Bash's arithmetic: C's operators on 64-bit integers."""

import operator
import re
from collections.abc import Callable

from jumar.importer.shell.doubts import known, marks
from jumar.importer.shell.variables import Key, Variables

_TOKEN = re.compile(r"[0-9][\w#]*|[A-Za-z_]\w*|\*\*|\+\+|--|&&|\|\||(?:<<|>>|[-+*/%&|^<>=!])=?|\S")
_WRAP = 1 << 64
_ASSIGNMENTS = {"=", "+=", "-=", "*=", "/=", "%=", "<<=", ">>=", "&=", "^=", "|="}


def _divide(one: int, two: int) -> int:
    return abs(one) // abs(two) * (1 if (one < 0) == (two < 0) else -1)


def _power(base: int, exponent: int) -> int:
    if exponent < 0:
        raise ValueError
    return pow(base, exponent, _WRAP)


_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda one, two: bool(one or two)},
    {"&&": lambda one, two: bool(one and two)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda one, two: one << two % 64, ">>": lambda one, two: one >> two % 64},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": _divide, "%": lambda one, two: one - _divide(one, two) * two},
    {"**": _power},
]
_BINARY = {name: (level, apply) for level, names in enumerate(_LEVELS) for name, apply in names.items()}
_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "!": operator.not_, "~": operator.invert}
_UNARY |= dict.fromkeys(["+", "++", "--"], operator.pos)


class _UnknownError(Exception):
    pass


def calculate(text: str, variables: Variables) -> str:
    """The result, with the marks of all that went into it."""
    calculation = _Calculation(variables)
    try:
        return f"{calculation.whole(text)}{marks(*calculation.marks)}"
    except _UnknownError:
        result = marks(*calculation.marks)
    except (ValueError, ZeroDivisionError):
        result = variables.unknown(
            "bash cannot work out this arithmetic, which takes whole numbers and no zero divisor"
        )
    for name in re.findall(r"([A-Za-z_]\w{0,200})\s{0,9}(?:\+\+|--|[-+*/%]?=(?!=))", text):
        variables.assign(name, result)
    for name in re.findall(r"(?:\+\+|--)([A-Za-z_]\w*)", text):
        variables.assign(name, result)
    return result


def _wrapped(number: int) -> int:
    return (number + _WRAP // 2) % _WRAP - _WRAP // 2


def _number(token: str) -> int:
    base, _, digits = token.rpartition("#")
    if base:
        return int(digits, int(base))
    return int(token, 16 if token[:2].lower() == "0x" else 8 if token.startswith("0") else 10)


class _Calculation:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self._tokens: list[str] = []
        self._live = True  # not in the skipped side of `&&`, `||` or `?:`
        self.marks: list[str] = []

    def whole(self, text: str) -> int:
        self.marks.append(marks(text))
        if (plain := known(text)) is None:
            raise _UnknownError
        outer, self._tokens = self._tokens, ["", "", *reversed(_TOKEN.findall(plain))]
        self._variables.budget.spend(len(self._tokens) // 2, len(text))
        value = self._list() if self._tokens[-1] else 0
        self._expect("")
        self._tokens = outer
        return value

    def _list(self) -> int:
        value = self._assignment()
        while self._take(","):
            value = self._assignment()
        return value

    def _assignment(self) -> int:
        with self._variables.budget.nested():
            if self._tokens[-1].isidentifier() and self._tokens[-2] in _ASSIGNMENTS:
                name, sign = self._tokens.pop(), self._tokens.pop()[:-1]
                old = self._read(name, counter=True) if sign else 0
                new = self._assignment()
                return self._write(name, self._apply(sign, old, new) if sign else new)
            value = self._binary(0)
            if not self._take("?"):
                return value
            first = self._only_if(bool(value), self._list)
            self._expect(":")
            second = self._only_if(not value, self._assignment)
            return first if value else second

    def _binary(self, lowest: int) -> int:
        value = self._operand()
        while (sign := self._tokens[-1]) in _BINARY and (level := _BINARY[sign][0]) >= lowest:
            self._tokens.pop()
            needed = {"&&": bool(value), "||": not value}.get(sign, True)
            other = self._only_if(needed, lambda: self._binary(level + (sign != "**")))
            value = self._apply(sign, value, other)
        return value

    def _operand(self) -> int:
        if not (token := self._tokens.pop()):
            raise ValueError
        if token in {"++", "--"} and self._tokens[-1].isidentifier():
            name = self._tokens.pop()
            return self._write(name, self._apply(token[0], self._read(name, counter=True), 1))
        if token in _UNARY:
            with self._variables.budget.nested():
                return _wrapped(_UNARY[token](self._operand()))
        if token == "(":
            value = self._list()
            self._expect(")")
            return value
        if not token.isidentifier():
            return _wrapped(_number(token))
        if self._take("["):
            key = self._tokens.pop() if self._variables.get(token).associative else self._list()
            self._expect("]")
            return self._read(token, key)
        if self._tokens[-1] in {"++", "--"}:
            value = self._read(token, counter=True)
            self._write(token, self._apply(self._tokens.pop()[0], value, 1))
            return value
        return self._read(token)

    def _read(self, name: str, key: Key = 0, counter: bool = False) -> int:
        if not self._live:
            return 0
        variable = self._variables.get(name)
        if isinstance(key, int) and key < 0:
            key += len(variable.items)
        if key not in variable.items and not counter:
            self.marks.append(self._variables.doubts.unset(self._variables.budget.where, name))
        return self.whole(variable.items.get(key, ""))

    def _write(self, name: str, value: int) -> int:
        if self._live:
            self._variables.assign(name, f"{value}{marks(*self.marks)}")
        return value

    def _apply(self, sign: str, one: int, two: int) -> int:
        return _wrapped(_BINARY[sign][1](one, two)) if self._live else 0

    def _only_if(self, needed: bool, read: Callable[[], int]) -> int:
        live, self._live = self._live, self._live and needed
        with self._variables.budget.nested():
            value = read()
        self._live = live
        return value

    def _take(self, token: str) -> bool:
        if found := self._tokens[-1] == token:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise ValueError
