"""Checksums of files, on all cores, and remembered for the user's own large files."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from jumar.store.files import read_json, write_json
from jumar.store.step import digest

_CHUNK = 1 << 20
_WORTH_REMEMBERING = 1 << 20
_WORTH_A_BAR = 1 << 30


def checksum(path: Path, advance: Callable[[int], None] = lambda _: None) -> str:
    state = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK):
            state.update(chunk)
            advance(len(chunk))
    return f"sha256:{state.hexdigest()}"


def checksums(paths: list[Path]) -> dict[Path, str]:
    if (total := sum(path.stat().st_size for path in paths)) < _WORTH_A_BAR:
        return {path: checksum(path) for path in paths}
    from jumar.progress import progress

    with progress("checksums", total) as bar, ThreadPoolExecutor() as pool:
        return dict(zip(paths, pool.map(lambda path: checksum(path, bar.advance), paths), strict=True))


def content_of(paths: list[Path], results: Path) -> dict[Path, str]:
    """Like `checksums`, but a large file is read again only after it was written to."""
    notes = {}
    for path in paths:
        status = path.stat()
        if status.st_size >= _WORTH_REMEMBERING:
            identity = [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
            notes[path] = results / "cache" / "checksums" / digest(identity)
    known = {path: value for path, note in notes.items() if (value := read_json(note))}
    fresh = checksums([path for path in paths if path not in known])
    for path in fresh.keys() & notes.keys():
        with suppress(OSError):  # planning must work on a store that the user may only read
            write_json(notes[path], fresh[path])
    return known | fresh
