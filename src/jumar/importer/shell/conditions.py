"""`[ ... ]` and `[[ ... ]]`. The answer is None where only a run could tell."""

import math
import operator
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from jumar.importer.shell.arithmetic import calculate
from jumar.importer.shell.doubts import all_known, known, marks, uncounted, unmarked
from jumar.importer.shell.expansion import Expander
from jumar.importer.shell.patterns import EXTENDED, Pattern, with_ranges
from jumar.importer.shell.variables import Variables, listing
from jumar.importer.shell.words import Text, Word

_NUMERIC = {f"-{name}": getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_BINARY = {*_NUMERIC, "=", "==", "!=", "=~", "<", ">", "-nt", "-ot", "-ef"}
_MOST_TRIES = 100_000_000

Answer = bool | None


class _MalformedError(Exception):
    pass


def negated(answer: Answer) -> Answer:
    return None if answer is None else not answer


@dataclass
class Tester:
    expander: Expander
    variables: Variables
    exists: Callable[[str], Answer]

    def single_brackets(self, arguments: list[str]) -> Answer:
        if uncounted(arguments):
            return None
        where = self.variables.budget.where
        words = [Word(where, (Text(text, known(text) is None),)) for text in map(_operand, arguments)]
        return _Test(words, self, double=False).answer()

    def double_brackets(self, words: Sequence[Word]) -> Answer:
        return _Test(words, self, double=True).answer()


def _operand(text: str) -> str:
    return text if (plain := known(text)) is None else plain


def _is_filled(text: str) -> Answer:
    return True if unmarked(text) else None if known(text) is None else False


class _Test:
    def __init__(self, words: Sequence[Word], tester: Tester, double: bool) -> None:
        self._words, self._double = list(reversed(words)), double
        self._expander, self._variables, self._exists = tester.expander, tester.variables, tester.exists

    def answer(self) -> Answer:
        try:
            answer = self._either() if self._words else False
        except _MalformedError:
            return False  # bash complains, and carries on as if it were false
        return False if self._words else answer

    def _either(self) -> Answer:
        return self._joined("||" if self._double else "-o", self._both, decisive=True)

    def _both(self) -> Answer:
        return self._joined("&&" if self._double else "-a", self._term, decisive=False)

    def _joined(self, sign: str, read: Callable[[], Answer], decisive: bool) -> Answer:
        answers = [read()]
        while self._ahead(1) == sign:
            self._words.pop()
            answers.append(read())
        return decisive if decisive in answers else None if None in answers else not decisive

    def _term(self) -> Answer:
        with self._variables.budget.nested():
            if not self._words:
                raise _MalformedError
            if self._ahead(2) in _BINARY and len(self._words) > 2:
                return self._binary(self._words.pop(), self._words.pop().literal or "", self._words.pop())
            word = self._words.pop()
            if self._words and word.literal == "!":
                return negated(self._term())
            if self._words and word.literal == "(":
                answer = self._either()
                if not self._words or self._words.pop().literal != ")":
                    raise _MalformedError
                return answer
            if self._words and re.fullmatch("-[A-Za-z]", word.literal or ""):
                return self._unary(word.literal or "", self._text(self._words.pop()))
            return _is_filled(self._text(word))

    def _unary(self, sign: str, text: str) -> Answer:
        if sign in {"-n", "-z"}:
            return _is_filled(text) if sign == "-n" else negated(_is_filled(text))
        if sign == "-v" and (name := known(text)) and name.isidentifier():
            return bool(self._variables.get(name).items)
        return False if known(text) == "" else self._exists(text) if sign in {"-e", "-f", "-r"} else None

    def _binary(self, left: Word, sign: str, right: Word) -> Answer:
        if self._double and sign in {"=", "==", "!=", "=~"}:
            other = self._expander.pattern(right.parts, *[re.escape] * (sign == "=~"))
        else:
            other = self._text(right)
        texts = [self._text(left), other]
        if sign in _NUMERIC and self._double:
            texts = [calculate(text, self._variables) for text in texts]
        if (plain := all_known(texts)) is None:
            if sign == "=~":
                self._variables.put("BASH_REMATCH", marks(*texts))
            return None
        if sign in _NUMERIC:
            if not all(re.fullmatch(r"\s*[-+]?[0-9]{1,19}\s*", text) for text in plain):
                raise _MalformedError
            return bool(_NUMERIC[sign](*map(int, plain)))
        if sign == "=~":
            return self._search(*plain)
        if sign in {"=", "==", "!="} and not (self._double and EXTENDED.search(plain[1])):
            same = Pattern(plain[1], self._variables.budget).matches(plain[0]) if self._double else plain[0] == plain[1]
            return same == (sign != "!=")
        return {"<": plain[0] < plain[1], ">": plain[0] > plain[1]}.get(sign)

    def _search(self, text: str, expression: str) -> Answer:
        """Python's engine backtracks, so an expression that could take long is not tried."""
        self._variables.put("BASH_REMATCH", self._variables.unknown("this regular expression is not followed"))
        if len(expression) > 500 or re.search(r"\)[*+{]", expression):
            return None
        repeats = len(re.findall(r"[*+{]", expression)) + (not expression.startswith("^"))
        tries = math.comb(len(text) + repeats, repeats) * 2 ** len(re.findall(r"\?|\|[^|()]*\)", expression))
        if tries > _MOST_TRIES:
            return None
        self._variables.budget.spend(len(expression) + tries // 5000)
        try:
            with warnings.catch_warnings(action="error"):
                found = re.search(with_ranges(expression), text)
        except (re.error, Warning, OverflowError):
            return None
        self._variables.state["BASH_REMATCH"] = listing([found[0], *found.groups("")] if found else [])
        return bool(found)

    def _text(self, word: Word) -> str:
        return self._expander.text(word.parts) if self._double else "".join(map(_written, word.parts))

    def _ahead(self, distance: int) -> str | None:
        return self._words[-distance].literal if len(self._words) >= distance else None


def _written(part: object) -> str:
    return part.text if isinstance(part, Text) else ""
