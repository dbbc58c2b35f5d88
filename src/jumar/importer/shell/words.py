"""A script's words, with their quotes and expansions.

The parser library is made for editors: it leaves patterns and defaults as plain text, and stumbles on many valid words.
So words are read here, and it gets an outline of the script with filler in their place.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from jumar.errors import JumarError, fault
from jumar.importer.shell.source import MAX_DEPTH, Place, too_deep

_PLAIN = re.compile(r"""[^\\'"$`\s()<>|&;}\]/:]+|.""", re.S)
_BLANK_LINES = re.compile(r"(?:[ \t\n]|\\\n|#.*)*")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*|[0-9@*#?$!-]")
_BRACED_NAME = re.compile(r"([#!](?=[\w@*]))?([A-Za-z_][A-Za-z0-9_]*|[0-9]{1,9}|[@*#?$!-])")
_OPERATOR = re.compile(r":?[-=+?]|##?|%%?|/[/#%]?|\^\^?|,,?|[:@*]|")
ASSIGNED = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)(\+?)=")
_ARRAY = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=\(")
_REDIRECT = re.compile(r"[0-9]{0,3}(?:<<[<-]?|>>|[<>]&|>\||<>|[<>](?!\())|&>>?")
_SPACE = re.compile(r"(?:[ \t]|\\\n)+|#.*")
_TIME = re.compile(r"time (?= *(?:[({]|(?:for|while|if) ))")
_CONTROL = re.compile(r"[;|()\n]|&(?!>)")
_TEST_START = re.compile(r"\[\[\s")
_EXTENDED_PATTERN = re.compile(r"(?<== )\S{0,200}?[?*+@!]\(")
_TEST_OPERATOR = re.compile(r"&&|\|\||[()<>]")
_ANSI_C = re.compile(r"'((?:[^'\\]|\\.)*)'", re.S)
_BACKTICKS = re.compile(r"((?:[^`\\]|\\.)*)`", re.S)
_ESCAPE = re.compile(r"\\(x[0-9a-fA-F]{1,2}|u[0-9a-cA-C][0-9a-fA-F]{3}|0?[0-7]{1,3}|.)", re.S)
_ESCAPED = dict(zip("abeEfnrtv\\'\"", "\a\b\x1b\x1b\f\n\r\t\v\\'\"", strict=True))
_LACKS_SEMICOLON = re.compile(r"(for +x+|[})]|fi|done|esac) (?= *(?:}|fi|do|then|else|elif))")  # bash needs none
_WORD_END = " \t\n()<>|&;"
_BEFORE_COMMAND = {*"\n;&|()", "!", "{", "if", "then", "elif", "else", "while", "until", "do"}
_AFTER_BLOCK = {")", "}", "fi", "done", "esac"}
_AFTER_NAME = {"in", "do", "{", "esac"}
_KEYWORDS = _BEFORE_COMMAND | _AFTER_BLOCK | {"for", "in", "case", "function"}


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool = False


@dataclass(frozen=True)
class Parameter:
    where: Place
    quoted: bool
    name: str
    prefix: str = ""
    subscript: "Parts | None" = None
    operator: str = ""
    operands: "tuple[Parts, ...]" = ()


@dataclass(frozen=True)
class Substitution:
    where: Place
    quoted: bool
    script: str


@dataclass(frozen=True)
class Arithmetic:
    where: Place
    quoted: bool
    parts: "Parts"


Part = Text | Parameter | Substitution | Arithmetic
Parts = tuple[Part, ...]


@dataclass(frozen=True)
class Word:
    where: Place
    parts: Parts
    elements: "tuple[Word, ...] | None" = None
    """Of `name=(...)`."""

    @property
    def literal(self) -> str | None:
        """Only a word without quotes or expansions can be a keyword or an operator."""
        match self.parts:
            case (Text(text, False),):
                return text
        return None


@dataclass(frozen=True)
class Redirect:
    operator: str
    target: Parts


def unescaped(text: str) -> str:
    """As in `$'...'`, `printf` and `echo -e`."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "01234567":
            return chr(int(code, 8))
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, found[0])

    return _ESCAPE.sub(character, text)


class Scanner:
    def __init__(self, text: str, start: Place, depth: int = 0) -> None:
        self.text, self._start = text, start
        self._line_ends = [found.start() for found in re.finditer("\n", text)]
        self._documents: dict[int, Parts] = {}
        self.at, self._depth = 0, depth

    def place(self, offset: int) -> Place:
        return Place(self._start.file, self._start.line + bisect_left(self._line_ends, offset))

    def outline(self) -> str:
        """Keywords and operators where they stand, and filler for each word."""
        outline = _LACKS_SEMICOLON.sub(r"\1;", "".join(self._tokens()))
        return outline.replace("! ", "x|")  # the grammar takes no block after `!`, but it does after a pipe

    def command(self, start: int) -> tuple[tuple[Word, ...], tuple[Redirect, ...]]:
        self.at = start
        words, redirects = [], []
        while self.at < len(self.text) and not _CONTROL.match(self.text, self.at):
            if self._take(_SPACE):
                continue
            if operator := self._take(_REDIRECT):
                self._take(_SPACE)
                target = self._word().parts
                redirects.append(Redirect(operator[0], self._documents.get(operator.start(), target)))
            else:
                words.append(self._word())
        return tuple(words), tuple(redirects)

    def word(self, start: int) -> Word:
        self.at = start
        return self._word()

    def test(self, start: int) -> tuple[Word, ...]:
        """From `[[` to `]]`, where operators need no spaces and a regular expression no quotes."""
        self.at = start + len("[[")
        words: list[Word] = []
        while self._take(_BLANK_LINES):
            where = self.place(self.at)
            if (words and words[-1].literal == "=~") or _EXTENDED_PATTERN.match(self.text, self.at):
                words.append(Word(where, self.parts(" \t\n")))
            elif operator := self._take(_TEST_OPERATOR):
                words.append(Word(where, (Text(operator[0]),)))
            elif (word := self._word()).literal == "]]":
                break
            else:
                words.append(word)
        return tuple(words)

    def sums(self, start: int) -> list[Parts] | None:
        """From `((` to `))`, split at each `;`. None if the parentheses turn out to open subshells."""
        self.at, unclosed = start + len("(("), 1
        sums: list[list[Part]] = [[]]
        while unclosed:
            sums[-1] += self.parts("();", quoted=True)
            character = self._need(_PLAIN)[0]
            unclosed += {"(": 1, ")": -1, ";": 0}[character]
            if character == ";":
                sums.append([])
            elif unclosed:
                sums[-1].append(Text(character, True))
        return list(map(tuple, sums)) if self._skip(")") else None

    def parts(self, stop: str = "", quoted: bool = False, document: bool = False) -> Parts:
        """Read up to a character of `stop` that is neither quoted nor inside an expansion."""
        if self._depth >= MAX_DEPTH:
            raise too_deep(self.place(self.at))
        self._depth += 1
        parts: list[Part] = []
        plain: list[str] = []
        while self.at < len(self.text) and (character := self.text[self.at]) not in stop:
            if self._skip("\\\n"):
                continue
            if character in "\\$`" or (character == '"' and not document) or (character == "'" and not quoted):
                parts += [Text("".join(plain), quoted)] * bool(plain)
                plain.clear()
                parts += self._special(quoted, stop)
            else:
                plain.append(self._need(_PLAIN)[0])
        self._depth -= 1
        return (*parts, *[Text("".join(plain), quoted)] * bool(plain))

    def _tokens(self) -> Iterator[str]:
        last = "\n"
        markers: list[tuple[re.Match[str], Parts]] = []
        while (start := self.at) < len(self.text):
            if self._take(_SPACE) or (last in _BEFORE_COMMAND and self._take(_TIME)):
                yield " " * (self.at - start)
                continue
            if operator := self._take(_REDIRECT):
                self._take(_SPACE)
                target = self._word().parts
                markers += [(operator, target)] * operator[0].endswith(("<<", "<<-")) * (operator[0] != "<<<")
                last = last if last in _AFTER_BLOCK else "x"
                yield ("x" if last == "x" else " ") * (self.at - start)
                continue
            token = self._token(last)
            if token == "\n":
                for operator, marker in markers:
                    self._documents[operator.start()] = self._document(marker, operator[0].endswith("-"))
                markers.clear()
            last = token
            yield token.ljust(self.at - start, " " if token in _KEYWORDS else "x")

    def _token(self, last: str) -> str:
        start = self.at
        if self.text.startswith("((", start) and (last in _BEFORE_COMMAND or last == "for"):
            if self.sums(start):
                return " x" if last == "for" else "x"
            raise fault(self.place(start), "`((` starts arithmetic.", "Write `( (` for one subshell in another.")
        if control := self._take(_CONTROL):
            return control[0]
        if last in _BEFORE_COMMAND and _TEST_START.match(self.text, start):
            self.test(start)
            return "x"
        word = self._word().literal or "x"
        return word if word in _KEYWORDS and (last in _BEFORE_COMMAND | _AFTER_BLOCK or word in _AFTER_NAME) else "x"

    def _document(self, marker: Parts, indented: bool) -> Parts:
        texts = [part for part in marker if isinstance(part, Text)]
        ending = "^" + "\t*" * indented + re.escape("".join(part.text for part in texts)) + "$"
        if not (found := re.compile(ending, re.M).search(self.text, start := self.at)):
            fix = "End it with a line that holds its marker alone, with no space before or after."
            raise fault(self.place(start - 1), "This here-document never ends.", fix)
        self.at, text = found.end(), self.text[start : found.start()]
        text = re.sub(r"(?m)^\t+", "", text) if indented else text
        if any(part.quoted for part in texts):
            return (Text(text, True),)
        return Scanner(text, self.place(start), self._depth).parts(quoted=True, document=True)

    def _expansion(self, quoted: bool) -> Parts:
        where = self.place(start := self.at)
        if self.text.startswith("$(", start):
            self.at += len("$(")
            if self.text.startswith("(", self.at) and (sums := self.sums(start + 1)):
                return (Arithmetic(where, quoted, sums[0]),)
            self._skip_to_closing()
            return (Substitution(where, quoted, self.text[start + 2 : self.at - 1]),)
        if self._skip("$["):
            return (Arithmetic(where, quoted, self._through("]", quoted=True)),)
        if self._skip("${"):
            return (self._parameter(where, quoted),)
        self.at += 1
        if name := self._take(_NAME):
            return (Parameter(where, quoted, name[0]),)
        if not quoted and (string := self._take(_ANSI_C)):
            return (Text(unescaped(string[1]), True),)
        return () if not quoted and self.text.startswith('"', self.at) else (Text("$", quoted),)

    def _word(self) -> Word:
        where = self.place(start := self.at)
        if self._depth >= MAX_DEPTH:
            raise too_deep(where)
        if name := self._take(_ARRAY):
            elements = []
            while self._take(_BLANK_LINES) and not self._skip(")"):
                if _ARRAY.match(self.text, self.at):
                    raise self._unreadable(self.at)
                elements.append(self._word())
            return Word(where, (Text(name[0][:-1]),), tuple(elements))
        if self._skip("<(") or self._skip(">("):
            self._skip_to_closing()
            return Word(where, (Substitution(where, True, "process-substitution"),))
        parts = self.parts(_WORD_END)
        if self.at == start:
            raise self._unreadable(start)
        return Word(where, parts)

    def _special(self, quoted: bool, stop: str) -> Parts:
        where = self.place(self.at)
        if self._skip('"'):
            return self._through('"', quoted=True) or (Text("", True),)
        if self._skip("'"):
            if (end := self.text.find("'", start := self.at)) < 0:
                raise self._unreadable(start)
            self.at = end + 1
            return (Text(self.text[start:end], True),)
        if self._skip("`"):
            return (Substitution(where, quoted, re.sub(r"\\([$`\\])", r"\1", self._need(_BACKTICKS)[1])),)
        if self._skip("\\"):
            character = self.text[self.at : self.at + 1]
            self.at += len(character)
            special = "$`\\" + stop + '"' * bool(stop)
            return (Text(character if not quoted or character in special else f"\\{character}", True),)
        return self._expansion(quoted)

    def _parameter(self, where: Place, quoted: bool) -> Parameter:
        prefix, name = self._need(_BRACED_NAME).groups("")
        subscript = self._through("]") if self._skip("[") else None
        operator = self._need(_OPERATOR)[0]
        operands = []
        if operator == ":" or operator.startswith("/"):
            operands.append(self.parts(operator[0] + "}"))
        if not operands or self._skip(operator[0]):
            # Outer quotes cover a default, and leave a pattern alone.
            operands.append(self.parts("}", quoted and operator.endswith(("-", "=", "+", "?"))))
        if not self._skip("}") or (not operator and operands[0]):
            raise fault(where, "Bash cannot read this `${...}`.", "Close it, and write Hydra's own as `\\${...}`.")
        return Parameter(where, quoted, name, prefix, subscript, operator, tuple(operands))

    def _through(self, closing: str, quoted: bool = False) -> Parts:
        start = self.at
        parts = self.parts(closing, quoted)
        if not self._skip(closing):
            raise self._unreadable(start)
        return parts

    def _skip_to_closing(self) -> None:
        start, unclosed = self.at, ["("]
        self._depth += 1
        for token in self._tokens():
            if token in {"(", "case"}:
                unclosed.append(token)
            elif (unclosed[-1], token) in {("(", ")"), ("case", "esac")}:
                unclosed.pop()
            if not unclosed:
                self._depth -= 1
                return
        raise self._unreadable(start)

    def _skip(self, text: str) -> bool:
        found = self.text.startswith(text, self.at)
        self.at += len(text) * found
        return found

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def _need(self, pattern: re.Pattern[str]) -> re.Match[str]:
        if not (found := self._take(pattern)):
            raise self._unreadable(self.at)
        return found

    def _unreadable(self, offset: int) -> JumarError:
        return unreadable(self.place(offset))


def unreadable(where: Place) -> JumarError:
    fix = "Look for a quote, bracket or block left open, here or above; `bash -n SCRIPT` checks without running."
    return fault(where, "This cannot be read as bash.", fix)
