"""Where `~` stands for the home folder."""

import re
from collections.abc import Iterator
from dataclasses import replace

from jumar.importer.shell.words import ASSIGNED, Parameter, Part, Parts, Text

_TILDE = re.compile(r"(?<![^:])~(?![^/:])")


def with_home(parts: Parts, home: str, assigned: bool = False) -> Parts:
    """At the start of a word; and in a value that is assigned, after each `:` as well."""
    return tuple(_replaced(parts, home, assigned))


def in_argument(parts: Parts, home: str) -> Parts:
    """To bash, an argument such as `name=~/a:~/b` is an assignment too."""
    match parts:
        case (Text(text, False), *rest) if found := ASSIGNED.match(text):
            return (Text(found[0]), *with_home((Text(text[found.end() :]), *rest), home, assigned=True))
    return with_home(parts, home)


def _replaced(parts: Parts, home: str, assigned: bool) -> Iterator[Part]:
    for number, part in enumerate(parts):
        if isinstance(part, Text) and not part.quoted:
            done = 0
            for found in _TILDE.finditer(part.text):
                may_start = assigned if found.start() else number == 0
                if may_start and (found.end() < len(part.text) or number == len(parts) - 1):
                    yield from (Text(part.text[done : found.start()]), Text(home, True))
                    done = found.end()
            yield Text(part.text[done:]) if done else part
        elif assigned and isinstance(part, Parameter) and part.operator.endswith(("-", "+")):
            yield replace(part, operands=(with_home(part.operands[0], home, assigned),))
        else:
            yield part
