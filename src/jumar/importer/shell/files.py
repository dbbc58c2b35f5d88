"""The files that a script sees: those on this machine, and those that it would have written by now."""

import os
import posixpath
from pathlib import Path

from jumar.importer.shell.doubts import HOME, known
from jumar.importer.shell.source import read_script
from jumar.importer.shell.variables import Variables


class Files:
    def __init__(self, variables: Variables) -> None:
        self._variables, self._budget = variables, variables.budget
        self.written: dict[str, str] = {}
        """By absolute path."""

    def absolute(self, path: str) -> str:
        if known(path[:1]) is None:
            return path
        return posixpath.normpath(posixpath.join(self._variables.text("PWD"), path))

    def located(self, given: str) -> str:
        """A relative path that leads nowhere from here may be meant from the script's folder, or one above it."""
        if not (name := known(given)) or self.absolute(name) in self.written:
            return given
        folders = [self._variables.text("PWD"), *map(str, Path(self._budget.where.file).absolute().parents)]
        self._budget.spend(len(folders))
        paths = [posixpath.normpath(posixpath.join(folder, name)) for folder in folders]
        found = next(filter(_on_disk, paths), paths[0])
        return given if found == paths[0] else found

    def text(self, given: str) -> str | None:
        if not (path := known(self.absolute(self.located(given)))):
            return None
        if path in self.written:
            return self.written[path]
        try:
            text = read_script(file, path) if (file := _on_disk(path)) else None
        except OSError:
            return None
        self._budget.spend(10, len(text or ""))
        return text


def _on_disk(path: str) -> Path | None:
    path = path.replace(HOME, str(Path.home()), 1)
    return Path(path) if os.path.isfile(path) else None  # noqa: PTH113 (never raises)
