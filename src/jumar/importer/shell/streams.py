"""Where a command's output and errors go: into a `$(...)`, a pipe or a file, or else nowhere that matters."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from jumar.importer.shell.variables import Variables

OUTPUT, ERRORS = "1", "2"
_OTHER_NAMES = {"/dev/stdout": OUTPUT, "/dev/stderr": ERRORS, "/dev/null": "-"}


class Streams:
    def __init__(self, variables: Variables) -> None:
        self._variables = variables
        self.open: dict[str, str | None] = {}
        """For each descriptor, the variable that gathers its text, which so branches and merges like the others."""
        self._gathering = 0

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Redirections made within end with it."""
        outer, gathering = dict(self.open), self._gathering
        try:
            yield
        finally:
            for number in range(gathering, self._gathering):
                self._variables.state.pop(f">{number}", None)
            self.open, self._gathering = outer, gathering

    def gather(self, descriptor: str, text: str = "") -> str:
        """Returns the variable that holds what is printed there from now on."""
        self.open[descriptor] = name = f">{self._gathering}"
        self._gathering += 1
        self._variables.put(name, text)
        return name

    def redirect(self, operator: str, target: str, text: str) -> str | None:
        """`>`, `2>>`, `2>&`, `&>` and the like. For a file that starts with `text`, returns its variable."""
        descriptor = operator.rstrip("<>&|") or OUTPUT
        other = _OTHER_NAMES.get(target, target.removeprefix("/dev/fd/") if target.startswith("/dev/fd/") else None)
        if is_copy := operator.endswith("&") and re.fullmatch(r"\d+|-", target):
            other = target
        name = self.gather(descriptor, text) if other is None else None
        self.open[descriptor] = name or self.open.get(other or "")
        if operator.startswith("&") or (operator == ">&" and not is_copy):
            self.open[ERRORS] = self.open[descriptor]
        return name

    def print(self, text: str, *descriptors: str) -> None:
        for name in filter(None, {self.open.get(each) for each in descriptors}):
            self._variables.put(name, self._variables.text(name) + text)
