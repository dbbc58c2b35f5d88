"""The output folder: whose it is, what of it can be kept, and the order that makes any interruption safe.

A journal is written first and removed last. Every file is written under a temporary name, and config.json comes
after all others, so no loader accepts the folder before it is whole.
"""

import fcntl
import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from jumar.errors import fault
from jumar.quant.checkpoint import CONFIG
from jumar.quant.plan import Plan, Step

OCCUPIED_FIX = "Nothing was overwritten. Choose a new or empty folder as the destination."

_JOURNAL = "UNFINISHED"
_BYTES_OF_NAMES = 1024  # a tensor's entries in its header, the index and the description, generously


def partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


@contextmanager
def claim(plan: Plan, folder: Path) -> Iterator[None]:
    """Hold the folder against other conversions, once it is known to hold nothing foreign."""
    if folder.resolve().is_relative_to(plan.source.folder.resolve()):
        raise fault(folder, f"The destination is inside the source, {plan.source.folder}.", OCCUPIED_FIX)
    if os.path.lexists(folder) and not folder.is_dir():
        raise fault(folder, "The destination is not a folder.", OCCUPIED_FIX)
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise fault(folder, "Another conversion is writing here.", "Wait for it to end.") from None
        except OSError:
            pass  # some network file systems cannot lock a folder
        _check_contents(plan, folder)
        yield
    finally:
        os.close(descriptor)


def is_finished(folder: Path) -> bool:
    return (folder / CONFIG).exists() and not (folder / _JOURNAL).exists()


def begin(plan: Plan, folder: Path) -> list[str]:
    """The shards still to write: the missing ones, and those whose source has changed since they were written."""
    stamps = {name: _stamp(plan, steps) for name, steps in plan.shards.items()}
    earlier = _read_journal(folder)
    kept = {name for name, stamp in stamps.items() if earlier.get(name) == stamp and (folder / name).exists()}
    pending = [name for name in plan.shards if name not in kept]
    for name in _names(plan):
        partial(folder / name).unlink(missing_ok=True)
    _check_space(plan, folder, pending)
    for name in [CONFIG, *pending]:
        (folder / name).unlink(missing_ok=True)
    _write_json(folder / _JOURNAL, stamps)
    return pending


def finish(plan: Plan, folder: Path) -> None:
    for name, original in plan.source.companions.items():
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(original, partial(folder / name)).replace(folder / name)
    for name in sorted(plan.documents, key=lambda name: name == CONFIG):
        _write_json(folder / name, plan.documents[name])
    (folder / _JOURNAL).unlink()


def compare_small_files(plan: Plan, folder: Path) -> None:
    same = {name: filecmp.cmp(path, folder / name, shallow=False) for name, path in plan.source.companions.items()}
    same |= {name: (folder / name).read_bytes() == _encode(value) for name, value in plan.documents.items()}
    for name in same:
        if not same[name]:
            raise fault(folder / name, "This is not what the source converts to.", OCCUPIED_FIX)


def _names(plan: Plan) -> list[str]:
    return [*plan.shards, *plan.source.companions, *plan.documents]


def _check_contents(plan: Plan, folder: Path) -> None:
    ours = {folder / name for name in _names(plan)}
    allowed = {partial(folder / _JOURNAL)}
    if _read_journal(folder).keys() == plan.shards.keys():
        allowed |= {folder / _JOURNAL, *ours, *map(partial, ours), *(path.parent for path in ours)}
    elif all(path.is_file() for path in ours):
        allowed |= {*ours, *(path.parent for path in ours)}
    for path in folder.rglob("*"):
        if path not in allowed or path.is_symlink():
            cause = f"The destination holds other files than this conversion's, such as {path.relative_to(folder)}."
            raise fault(folder, cause, OCCUPIED_FIX)


def _check_space(plan: Plan, folder: Path, pending: list[str]) -> None:
    needed = sum(step.size for name in pending for step in plan.shards[name])
    needed += sum(path.stat().st_size for path in plan.source.companions.values())
    needed += _BYTES_OF_NAMES * sum(map(len, plan.shards.values()))
    needed -= sum((folder / name).stat().st_size for name in pending if (folder / name).exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise fault(
            folder,
            f"There is not enough free space: {decimal(needed)} is needed and {decimal(free)} is free.",
            "Make room or choose another disk, then run the same command again.",
        )


def _stamp(plan: Plan, steps: list[Step]) -> str:
    """Changes when the shard's layout, or a file that it is made from, does."""
    scales = plan.source.block_scales
    paths = {step.source.path for step in steps} | {
        scales[s.source.name].path for s in steps if s.source.name in scales
    }
    files = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(paths)]
    layout = [(step.name, step.shape, step.quantized) for step in steps]
    return hashlib.sha256(json.dumps([files, layout, plan.source.block]).encode()).hexdigest()


def _read_journal(folder: Path) -> dict[str, str]:
    try:
        return dict(json.loads((folder / _JOURNAL).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def _encode(value: dict[str, Any]) -> bytes:
    if len(value) + len(value.get("weight_map", ())) > 1000:
        # With `indent`, json falls back to pure Python: seconds and hundreds of MB for a large model's index.
        return json.dumps(value, separators=(",\n", ": ")).encode() + b"\n"
    return json.dumps(value, indent=2).encode() + b"\n"


def _write_json(path: Path, value: dict[str, Any]) -> None:
    partial(path).write_bytes(_encode(value))
    partial(path).replace(path)
