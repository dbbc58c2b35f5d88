"""Programs whose output follows from their arguments and input alone. None is for a use that is not followed."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import dataclass

from jumar.importer.shell.arithmetic import calculate
from jumar.importer.shell.doubts import known
from jumar.importer.shell.patterns import with_ranges
from jumar.importer.shell.variables import Variables
from jumar.importer.shell.words import unescaped

_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_FORMAT = re.compile(r"(%[-0]?[0-9]{0,3}(?:\.[0-9]{1,2})?.?)")


@dataclass(frozen=True)
class Call:
    arguments: list[str]
    input: str
    variables: Variables


def echo(call: Call) -> str:
    words, options = list(call.arguments), ""
    while words and re.fullmatch("-[neE]+", words[0]):
        options += words.pop(0)
    return (unescaped if "e" in options else str)(" ".join(words)) + "\n" * ("n" not in options)


def printf(call: Call) -> str | None:
    form, *values = call.arguments[call.arguments[:1] == ["--"] :] or [""]
    chunks, waiting, pieces = _FORMAT.split(form), values[::-1], []
    while True:
        call.variables.budget.spend(len(chunks), len(form))
        for index, chunk in enumerate(chunks):
            if index % 2 == 0 or chunk == "%%":
                pieces.append("%" if index % 2 else unescaped(chunk))
            elif (text := _formatted(chunk, waiting.pop() if waiting else "")) is None:
                return None
            else:
                pieces.append(text)
        if not waiting or len(waiting) == len(values):
            return "".join(pieces)


def _formatted(form: str, value: str) -> str | None:
    if form == "%s" or known(value) is None:
        return value
    if form == "%q":
        return (re.sub(r"[^\w@%+=:./#~-]|^[#~]", r"\\\g<0>", value) or "''") if value.isprintable() else None
    if form[-1] in "di" and _WHOLE.fullmatch(value or "0"):
        return form % int(value or 0)
    return form % value if form[-1] == "s" else None


def _basename(call: Call) -> str | None:
    match [argument for argument in call.arguments if argument != "--"]:
        case [path, *suffix] if len(suffix) < 2 and not path.startswith("-"):
            name = posixpath.basename(path.rstrip("/")) or path[:1]
            return f"{name.removesuffix(''.join(suffix)) or name}\n"
    return None


def _dirname(call: Call) -> str | None:
    match [argument for argument in call.arguments if argument != "--"]:
        case [path]:
            return f"{posixpath.dirname(path.rstrip('/') or path) or '.'}\n"
    return None


def _realpath(call: Call) -> str | None:
    """Links stay as they are: the path names the same file."""
    match [argument for argument in call.arguments if argument not in {"--", "-f", "-e", "-m", "-s"}]:
        case [path] if not path.startswith("-"):
            return f"{posixpath.normpath(posixpath.join(call.variables.text('PWD'), path))}\n"
    return None


def _seq(call: Call) -> str | None:
    words, separator = call.arguments, "\n"
    if words and words[0].startswith("-s"):
        separator, *words = words[1:] or [""] if words[0] == "-s" else [words[0][2:], *words[1:]]
    if not 1 <= len(words) <= 3 or not all(map(_WHOLE.fullmatch, words)):
        return None
    *start, last = map(int, words)
    first, step = [*start, 1, 1][:2]
    numbers = range(first, last + (1 if step > 0 else -1), step) if step else range(0)
    call.variables.budget.spend(len(numbers), len(numbers) * len(separator))
    return separator.join(map(str, numbers)) + "\n" * bool(numbers)


def _expr(call: Call) -> str | None:
    if all(_WHOLE.fullmatch(word) or word in {*"+-*/%()"} for word in call.arguments):
        return f"{calculate(' '.join(call.arguments), call.variables)}\n"
    return None


def _tr(call: Call) -> str | None:
    def characters(written: str) -> str:
        def between(found: re.Match[str]) -> str:
            return "".join(map(chr, range(ord(found[1]), ord(found[2]) + 1)))

        return re.sub(r"([ -~])-([ -~])", between, with_ranges(unescaped(written)))

    match call.arguments:
        case ["-d", unwanted]:
            return call.input.translate(dict.fromkeys(map(ord, characters(unwanted))))
        case [old, new] if not re.match("-.", old) and (new := characters(new)):
            old = characters(old)
            return call.input.translate(str.maketrans(old, new.ljust(len(old), new[-1])[: len(old)]))
    return None


def _cut(call: Call) -> str | None:
    if not (found := re.fullmatch(r"-d ?(.) -f ?([1-9][0-9]{0,3})", " ".join(call.arguments))):
        return None
    rows = (line.split(found[1]) for line in call.input.splitlines())
    return "".join("".join(row if len(row) == 1 else row[int(found[2]) - 1 :][:1]) + "\n" for row in rows)


def _wc(call: Call) -> str | None:
    return {"-l": f"{call.input.count(chr(10))}\n", "-w": f"{len(call.input.split())}\n"}.get(" ".join(call.arguments))


Program = Callable[[Call], str | None]

PASSING: dict[str, Program] = {"echo": echo, "printf": printf}
"""They hand on what is unknown in their arguments, and keep the rest."""
FILTERS: dict[str, Program] = {
    "cat": lambda call: None if call.arguments else call.input,
    "tee": lambda call: call.input,
}
FILTERS |= {"cut": _cut, "tr": _tr, "wc": _wc}
PROGRAMS: dict[str, Program] = (
    PASSING
    | FILTERS
    | {
        "basename": _basename,
        "dirname": _dirname,
        "expr": _expr,
        "pwd": lambda call: f"{call.variables.text('PWD')}\n",
        "readlink": lambda call: _realpath(call) if len(call.arguments) > 1 else None,
        "realpath": _realpath,
        "seq": _seq,
    }
)
