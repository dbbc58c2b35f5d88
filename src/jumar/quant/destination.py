"""The output folder: whose it is, what of it can be kept, and the order that makes any interruption safe.

The folder UNFINISHED is made first and removed last. Every file is drafted there and flushed to disk before it takes
its name, and config.json comes after all others, so no loader accepts the result before it is whole.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from rich.filesize import decimal

from jumar.errors import fault
from jumar.quant.checkpoint import CONFIG
from jumar.quant.error_table import ERROR_TABLE, error_table
from jumar.quant.plan import Plan
from jumar.runtime.checksum import FAST, checksum, checksum_of_bytes
from jumar.runtime.shards.order import UNFINISHED, Receipt, Shard, flush, read_receipt
from jumar.store.checksums import SUMS, sums_text

OCCUPIED_FIX = "Nothing was overwritten. Choose a new or empty folder as the destination."

_BYTES_OF_NAMES = 400  # a tensor's entries in its header, the index and the description, generously


@contextmanager
def claim(plan: Plan, folder: Path) -> Iterator[None]:
    """Hold the folder against other conversions, once it is known to hold nothing foreign."""
    if Path(os.path.realpath(folder)).is_relative_to(plan.source.folder.resolve()):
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
    return (folder / SUMS).exists() and ((folder / CONFIG).exists() or not (folder / UNFINISHED).exists())


def begin(plan: Plan, folder: Path) -> int:
    """Returns how many shards an earlier attempt left that may be kept."""
    for draft in folder.glob(f"{UNFINISHED}/*.draft"):
        draft.unlink()
    pending = []
    for shard in plan.shards:
        shard.stamp, receipt = _stamp(shard), read_receipt(folder, shard.name)
        if not (receipt and receipt.stamp == shard.stamp and (folder / shard.name).exists()):
            pending.append(shard)
    _check_space(plan, folder, pending)
    (folder / UNFINISHED).mkdir(exist_ok=True)
    for name in [CONFIG, SUMS, *(shard.name for shard in pending)]:
        (folder / name).unlink(missing_ok=True)
    flush(folder)
    return len(plan.shards) - len(pending)


def small_files(plan: Plan, receipts: list[Receipt]) -> dict[str, bytes | Path]:
    """Every file but the shards, in the order of writing: its content, or the file that it is a copy of."""
    files: dict[str, bytes | Path] = dict(plan.source.companions)
    files |= {name: _encode(value) for name, value in plan.documents.items() if name != CONFIG}
    if _has_error_table(plan):
        files[ERROR_TABLE] = _encode(error_table(plan.shards, receipts))
    last = {CONFIG: json.dumps(plan.documents[CONFIG], indent=2).encode() + b"\n"}  # json keeps a config's Infinity
    sums = {shard.name: receipt.checksum for shard, receipt in zip(plan.shards, receipts, strict=True)}
    for name, data in (files | last).items():
        sums[name] = checksum(data, algorithm=FAST) if isinstance(data, Path) else checksum_of_bytes(data)
    return files | {SUMS: sums_text(sums)} | last


def finish(folder: Path, files: dict[str, bytes | Path]) -> None:
    draft = folder / UNFINISHED / "small.draft"
    for name, data in files.items():
        if isinstance(data, Path):
            shutil.copyfile(data, draft)
        else:
            draft.write_bytes(data)
        flush(draft)
        if name == CONFIG:
            for parent in {folder, *((folder / other).parent for other in files)}:
                flush(parent)
        (folder / name).parent.mkdir(exist_ok=True)
        draft.replace(folder / name)
    flush(folder)
    flush(folder.absolute().parent)
    tidy(folder)


def tidy(folder: Path) -> None:
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)


def _has_error_table(plan: Plan) -> bool:
    """Only where Jumar itself rounds all the weights."""
    return 0 < len(plan.kinds) == sum(step.quantized for shard in plan.shards for step in shard.steps)


def _check_contents(plan: Plan, folder: Path) -> None:
    allowed = set()
    if (folder / UNFINISHED).is_dir() or (folder / SUMS).exists():
        names = [*(shard.name for shard in plan.shards), *plan.source.companions, *plan.documents]
        allowed = {folder / name for name in [*names, ERROR_TABLE, SUMS, UNFINISHED]}
        allowed |= {path.parent for path in allowed}
    for path in folder.rglob("*"):
        interim = path.parent == folder / UNFINISHED and path.suffix in (".draft", ".receipt")
        # A disk's own top folder is never quite empty.
        if path.is_symlink() or not (path in allowed or interim or path == folder / "lost+found"):
            cause = f"The destination holds other files than this conversion's, such as {path.relative_to(folder)}."
            raise fault(folder, cause, OCCUPIED_FIX)


def _check_space(plan: Plan, folder: Path, pending: list[Shard]) -> None:
    needed = sum(shard.size for shard in pending) + _BYTES_OF_NAMES * sum(len(shard.entries) for shard in plan.shards)
    needed += sum(path.stat().st_size for path in plan.source.companions.values())
    needed -= sum((folder / shard.name).stat().st_size for shard in pending if (folder / shard.name).exists())
    if needed > (free := shutil.disk_usage(folder).free):
        raise fault(
            folder,
            f"There is not enough free space: {decimal(needed)} is needed and {decimal(free)} is free.",
            "Make room or choose another disk, then run the same command again.",
        )


def _stamp(shard: Shard) -> str:
    paths = {step.path for step in shard.steps} | {step.scales.path for step in shard.steps if step.scales}
    files = [(status.st_ino, status.st_size, status.st_mtime_ns) for status in map(os.stat, sorted(paths))]
    return checksum_of_bytes(msgspec.json.encode([files, shard.steps, shard.per_row]))


def _encode(value: dict[str, Any]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"
