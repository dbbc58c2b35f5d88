"""A script's text, places in it, and the limits on the work that it may cause."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jumar.errors import JumarError, fault

MAX_BYTES = 256 << 10
MAX_STEPS = 200_000
MAX_DEPTH = 64
_CHARACTERS_A_STEP = 100
# The last two planes of Unicode are private, and hold the marks of `doubts`.
NOT_TEXT = re.compile("[\0\ud800-\udfff\ue000\U000f0000-\U0010ffff]")


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


def read_script(path: Path, label: str) -> str:
    # Bash reads bytes, so comments in another encoding are no fault.
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        text = stream.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise fault(label, f"The file is larger than the limit of {MAX_BYTES >> 10} KiB.")
    if NOT_TEXT.search(text):
        raise fault(label, "The file is not UTF-8 text.", "Name a shell script, saved as UTF-8.")
    return text


def too_deep(where: Place) -> JumarError:
    return fault(where, f"Commands, calls or expansions are nested more than {MAX_DEPTH} deep here.")


@dataclass
class Budget:
    where: Place
    """The command that is being followed."""
    steps: float = 0
    depth: int = 0

    def spend(self, steps: int = 1, characters: int = 0) -> None:
        self.steps += steps + characters / _CHARACTERS_A_STEP
        if self.steps > MAX_STEPS:
            cause = f"Following the script takes more than the limit of {MAX_STEPS:,} steps."
            raise fault(self.where, cause, "Look here for a loop that does not end, or a value that keeps growing.")

    @contextmanager
    def nested(self) -> Iterator[None]:
        self.spend()
        if self.depth >= MAX_DEPTH:
            raise too_deep(self.where)
        self.depth += 1
        try:
            yield
        finally:
            self.depth -= 1
