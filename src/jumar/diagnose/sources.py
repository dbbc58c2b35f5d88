"""Find the logs, and read each in pieces of bounded size."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

from jumar.diagnose.catalog import catalog
from jumar.errors import fault

STDIN = Path("-")
BLOCK = 1 << 20
MARGIN = 1 << 18
"""How far around a line its context is looked for: a response of 64,000 tokens."""

_ARCHIVES = (b"PK\x03\x04", b"\xfd7zXZ", b"BZh9", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!")


class NotALog(Exception):
    """Says what it is instead."""


@dataclass(frozen=True)
class Window:
    """A block of a log, `text[start:end]`, with its surroundings."""

    text: bytes
    start: int
    end: int
    first_line: int
    """The number of the line that `start` lies in."""

    @cached_property
    def has_samples(self) -> bool:
        return bool(catalog().sample_starts.matches(self.text))

    def line_number(self, position: int) -> int:
        if position < self.start:
            return self.first_line - self.text.count(b"\n", position, self.start)
        return self.first_line + _newlines(self.text, self.start, position)


def find_logs(paths: Sequence[Path]) -> dict[Path, bool]:
    """Each file once, and whether it was named itself."""
    logs: dict[Path, tuple[Path, bool]] = {}
    for path in paths:
        if path != STDIN and not path.exists():
            raise fault(path, "There is no such file or folder.", "Give log files, folders of them, or - for stdin.")
        if path == STDIN or not path.is_dir():
            logs[path.resolve()] = path, True
            continue
        for folder, folders, names in os.walk(path, followlinks=True):
            real = Path(folder).resolve()
            below = [name for name in sorted(folders) if not name.startswith(".")]
            # A link may lead to a host's logs, but also back up, as may Ray's session_latest.
            folders[:] = [name for name in below if _is_new(real / name, real, logs)]
            for file in (Path(folder, name) for name in sorted(names) if not catalog().not_logs.search(name)):
                if file.is_file():
                    logs.setdefault(file.resolve(), (file, False))
    return {file: named for real, (file, named) in logs.items() if not real.is_dir() or file == STDIN}


def _is_new(folder: Path, parent: Path, seen: dict[Path, tuple[Path, bool]]) -> bool:
    real = folder.resolve()
    if real in seen or parent.is_relative_to(real):
        return False
    seen[real] = folder, False
    return True


def windows(file: Path, on_damage: Callable[[str], None]) -> Iterator[Window]:
    blocks = map(_plain, _blocks(file, on_damage))
    behind, block, line = b"", next(blocks).removeprefix(codecs.BOM_UTF8), 1
    while block:
        ahead = next(blocks, b"")
        yield Window(b"".join([behind, block, ahead[:MARGIN]]), len(behind), len(behind) + len(block), line)
        if ahead:
            line += _newlines(block, 0, len(block))
        behind, block = block[-MARGIN:], ahead


def _blocks(file: Path, on_damage: Callable[[str], None]) -> Iterator[bytes]:
    with ExitStack() as opened:
        stream = cast(io.BufferedReader, sys.stdin.buffer if file == STDIN else opened.enter_context(file.open("rb")))
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = cast(io.BufferedReader, opened.enter_context(gzip.open(stream)))
        parts: list[bytes] = []
        try:
            _refuse_other_formats(stream.peek(512)[:512])
            size = 0
            while part := stream.read1(BLOCK - size):
                parts.append(part)
                if not (size := (size + len(part)) % BLOCK):
                    yield b"".join(parts)
                    parts = []
        except (EOFError, zlib.error, gzip.BadGzipFile):
            on_damage("The compressed data is cut off or damaged, and was read as far as it goes.")
        yield b"".join(parts)


def _plain(block: bytes) -> bytes:
    """A log copied from a web console has no-break spaces, and one from a terminal may have only carriage returns."""
    block = block if b"\n" in block else block.replace(b"\r", b"\n")
    return block.replace(b"\xc2\xa0", b" ") if b"\xc2" in block else block


def _refuse_other_formats(head: bytes) -> None:
    if head.startswith(_ARCHIVES) or head[257:262] == b"ustar":
        raise NotALog("This is an archive. Unpack it, and give the folder.")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise NotALog("This is UTF-16. Convert it: iconv -f UTF-16 -t UTF-8.")
    if b"\0" in head.strip(b"\0"):  # a log that was truncated while open starts with zeros
        raise NotALog("This is not UTF-8 text.")


def _newlines(text: bytes, start: int, end: int) -> int:
    if len(text) < BLOCK:
        return text.count(b"\n", start, end)
    import numpy as np  # many times faster than bytes.count, but not worth its import for a short log

    return int(np.count_nonzero(np.frombuffer(text, np.uint8)[start:end] == ord("\n")))
