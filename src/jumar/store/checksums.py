"""Checksums of files, on all cores, and remembered for the user's own large files."""

import codecs
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from jumar.errors import fault
from jumar.runtime.checksum import ALGORITHMS, FAST
from jumar.runtime.checksum import checksum as checksum
from jumar.store.files import read_json, write_json
from jumar.store.step import digest

# The list that a converted model carries with it, in the form that `xxhsum --check` reads.
SUMS = "XXH128SUMS"

_WORTH_REMEMBERING = 1 << 20
_WORTH_A_BAR = 1 << 30


def checksums(paths: list[Path], algorithm: str = "sha256") -> dict[Path, str]:
    return _taken(dict.fromkeys(paths, algorithm))


def damaged(expected: dict[Path, str]) -> dict[Path, str]:
    """What is wrong with each file that no longer has its checksum, whichever algorithm took that."""
    flaws, algorithms = {}, {}
    for path, value in expected.items():
        if not path.is_file():
            flaws[path] = "is gone"
        elif not os.access(path, os.R_OK):
            flaws[path] = "may not be read"
        elif (algorithm := value.partition(":")[0]) not in ALGORITHMS:
            flaws[path] = f"has a checksum of an unknown kind, `{algorithm[:20]}`"
        else:
            algorithms[path] = algorithm
    changed = [path for path, found in _taken(algorithms).items() if found != expected[path]]
    return flaws | dict.fromkeys(changed, "has changed since it was written")


def _taken(algorithms: dict[Path, str]) -> dict[Path, str]:
    if (total := sum(path.stat().st_size for path in algorithms)) < _WORTH_A_BAR:
        return {path: checksum(path, algorithm=algorithm) for path, algorithm in algorithms.items()}
    from jumar.progress import progress

    with progress("checksums", total) as bar, ThreadPoolExecutor() as pool:
        found = pool.map(lambda path: checksum(path, bar.advance, algorithms[path]), algorithms)
        return dict(zip(algorithms, found, strict=True))


def sums_text(sums: dict[str, str]) -> bytes:
    return b"".join(os.fsencode(f"{sums[name].removeprefix(f'{FAST}:')}  {name}\n") for name in sorted(sums))


def read_sums(folder: Path) -> dict[Path, str]:
    sums = {}
    for number, line in enumerate((folder / SUMS).read_bytes().removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if found := re.fullmatch(r"([0-9a-f]{32})  ([^\0]+)", os.fsdecode(line)):
            sums[folder / found[2]] = f"{FAST}:{found[1]}"
        elif line.strip():
            raise fault(f"{folder / SUMS}:{number}", "This line is not a checksum and a name.", "Copy the file again.")
    if not sums:
        raise fault(folder / SUMS, "The file lists nothing.", "Copy it again.")
    return sums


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
