"""One verl release's configuration, as `scripts/verl_keys.py` records it."""

import json
import re
from functools import cache
from pathlib import Path
from typing import Any

from jumar.errors import JumarError, fault, suggest

SHIPPED = Path(__file__).with_name("releases")
OWN = "envs/verl"


class Release:
    def __init__(self, path: Path, lines: list[str]) -> None:
        self.path, self.name = path, path.stem
        self.version = version_of(self.name)
        self.types: dict[str, str] = {}
        """Every key that exists under some choice of engine, with the type of its default."""
        self.files: dict[str, str] = {}
        self.fields: dict[str, str] = {}
        self.names: dict[str, str] = {}
        """For the settings that take one of several names."""
        tables = {"": self.types, "file": self.files, "class": self.fields, "choice": self.names}
        for line in lines:
            if line and not line.startswith("#"):
                head, _, rest = line.partition(" ")
                kind, _, key = head.rpartition(":")
                tables[kind][key] = rest

    def file(self, name: str) -> dict[str, Any]:
        """A fresh copy of one of Hydra's input files."""
        body: dict[str, Any] = json.loads(self.files[name])
        return body

    def choices(self, group: str) -> list[str]:
        return [name.rpartition("/")[2] for name in self.files if name.rpartition("/")[0] == group]

    def fields_of(self, target: str) -> list[str] | None:
        """What the dataclass behind a `_target_` takes."""
        listed = self.fields.get(target.rpartition(".")[2])
        return listed.split(",") if listed else None


def version_of(name: str) -> tuple[int, ...]:
    """A name without a number, such as `main`, counts as newer than any release."""
    found = re.search(r"\d+(\.\d+)+", name)
    return tuple(map(int, found[0].split("."))) if found else (999,)


def release_file(name: str, project: Path, where: str) -> Path:
    """A project's own record of a release or fork comes before the shipped ones."""
    known = {path.stem: path for folder in (SHIPPED, project / OWN) for path in folder.glob("*.keys")}
    if name not in known:
        fix = (
            f"{suggest(name, known)}\nFor another release or a fork, write {OWN}/NAME.keys with `scripts/verl_keys.py`."
        )
        raise fault(where, f"There is no record of verl `{name}`.", fix)
    return known[name]


@cache
def load_release(path: Path) -> Release:
    try:
        return Release(path, path.read_text("utf-8-sig").splitlines())
    except (KeyError, UnicodeError):
        raise damaged_record(path) from None


def damaged_record(path: Path) -> JumarError:
    return fault(path, "This is not a record of verl.", "Write it again with `scripts/verl_keys.py`.")


def shipped_releases() -> list[Release]:
    return sorted(map(load_release, SHIPPED.glob("*.keys")), key=lambda release: release.version)
