"""What removing each item gives back: blocks on the disk, and of a file with several names only once all are gone."""

import os
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from jumar.gc.folders import entries
from jumar.gc.kinds import ON_REQUEST, Item

_Inode = tuple[int, int]


def measure(items: list[Item]) -> None:
    """What goes only on request is measured kind by kind, on top of what is chosen."""
    chosen = [item for item in items if item.chosen]
    going = {str(part) for item in chosen for part in item.parts}
    names: Counter[_Inode] = Counter()
    _measure(chosen, names, set())
    for kind in ON_REQUEST:
        _measure([item for item in items if item.kind == kind and not item.chosen], names.copy(), going)


def _measure(items: list[Item], names: Counter[_Inode], gone: set[str]) -> None:
    """A file that several items share counts for the last of them."""
    lingering: dict[_Inode, tuple[Item, int]] = {}
    for item in items:
        for status in (status for part in item.parts for status in _walk(str(part), gone)):
            size, inode = status.st_blocks * 512, (status.st_dev, status.st_ino)
            if status.st_nlink > 1 and not stat.S_ISDIR(status.st_mode):
                names[inode] += 1
                if names[inode] < status.st_nlink:
                    lingering[inode] = item, size
                    continue
                lingering.pop(inode, None)
            item.frees += size
    for item, size in lingering.values():
        item.shared += size


def _walk(start: str, gone: set[str]) -> Iterator[os.stat_result]:
    waiting = [start]
    while waiting:
        if (path := waiting.pop()) not in gone:
            with suppress(OSError):
                yield (status := os.lstat(path))
                if stat.S_ISDIR(status.st_mode):
                    waiting += [entry.path for entry in entries(path)]
