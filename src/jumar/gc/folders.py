"""The folders that Jumar made in a store, and the symbolic links between them. Anything else there is the user's."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from jumar.errors import JumarError
from jumar.store.files import read_json
from jumar.store.job import REPLACED
from jumar.store.manifest import MANIFEST, SEALED_COPY, Manifest, content_digest, damage, read_manifest
from jumar.store.step import FORMATS
from jumar.store.survey import STARTED

FINGERPRINT = re.compile(r"-([0-9a-f]{16})(?![0-9a-f])")
_NAME = re.compile(r"[^.].*-[0-9a-f]{16}(-\d{8}-\d{6}\.\d{6})?")
# Below this, an environment has only its packages: tens of thousands of files, and no link that leaves it.
_ENV_DEPTH = 3


class Folder:
    def __init__(self, store: Path, key: str) -> None:
        self.key, self.path, self.stage = key, store / key, key.partition("/")[0]
        self.is_replaced = self.path.parent.name == REPLACED

    @cached_property
    def manifest(self) -> Manifest | None:
        """None, too, if it is of a newer release or may not be read; such a folder is never Jumar's to remove."""
        with suppress(JumarError, OSError):
            return read_manifest(self.path)
        return None

    @cached_property
    def started(self) -> dict[str, Any]:
        with suppress(OSError):
            return read_json(self.path / STARTED) or {}
        return {}

    @cached_property
    def content(self) -> str | None:
        """As the manifests of what was made from it name it, if it is whole."""
        return content_digest(self.manifest) if self.manifest and not damage(self.path, self.manifest) else None

    @property
    def inputs(self) -> list[dict[str, Any]]:
        return list((self.manifest or {}).get("inputs", {}).values())

    @property
    def recipe(self) -> str | None:
        recipe: str | None = self.started.get("recipe") or (self.manifest or {}).get("recipe")
        return recipe

    @property
    def needs(self) -> list[str]:
        """The keys of all that it was made from."""
        return [*self.started.get("needs", []), *(entry["key"] for entry in self.inputs)]

    def why_not_ours(self) -> str | None:
        if self.path.is_symlink():
            return "it is a link to another place"
        if not os.access(self.path, os.R_OK | os.W_OK | os.X_OK):
            return "you may not write to it"
        if self.stage not in FORMATS or not _NAME.fullmatch(self.path.name):
            return "it is no stage's result"
        if not self.manifest and any((self.path / name).exists() for name in (MANIFEST, SEALED_COPY)):
            return "its manifest is damaged, or of a newer release"
        return None if self.manifest or self.started else "Jumar has left no record in it"

    def links(self) -> Iterator[Path]:
        return links_below(self.path, _ENV_DEPTH if self.stage == "env" else 64)


class Folders(dict[str, Folder]):
    """By key."""

    def __init__(self, results: Path) -> None:
        store = results / "store"
        stages = [entry.name for entry in entries(store) if not entry.name.startswith(".")]
        for parent in sorted([*stages, *(f"{stage}/{REPLACED}" for stage in stages)]):
            for entry in sorted(entries(store / parent), key=lambda entry: entry.name):
                if entry.is_dir() and not entry.name.startswith(".") and entry.name != REPLACED:
                    key = f"{parent}/{entry.name}"
                    self[key] = Folder(store, key)
        self._keys = {os.path.realpath(folder.path): key for key, folder in self.items()}

    def reached_through(self, path: Path) -> set[str]:
        """The folders that a path leads into, at each link on its way."""
        found, place = set(), str(path)
        for _ in range(40):  # as the kernel does
            parent, name = os.path.split(place)
            place = os.path.normpath(f"{os.path.realpath(parent)}/{name}")
            inner = place
            while inner not in self._keys and (outer := inner.rpartition("/")[0]):
                inner = outer
            if inner in self._keys:
                found.add(self._keys[inner])
            try:
                place = str(Path(place).parent / Path(place).readlink())
            except OSError:
                break
        return found


def entries(folder: Path | str) -> list[os.DirEntry[str]]:
    """None of a folder that a running step has just removed."""
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        return list(os.scandir(folder))
    return []


def links_below(folder: Path | str, depth: int) -> Iterator[Path]:
    for entry in entries(folder):
        if entry.is_symlink():
            yield Path(entry.path)
        elif depth > 1 and entry.is_dir():
            yield from links_below(entry.path, depth - 1)
