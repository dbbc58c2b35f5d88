"""The two conversions. Either may be killed at any moment and called again, and gives the same bytes every time."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from jumar.errors import fault, suggest
from jumar.progress import log
from jumar.quant.checkpoint import read_checkpoint
from jumar.quant.completeness import check_complete
from jumar.quant.destination import begin, claim, compare_small_files, finish, is_finished
from jumar.quant.plan import Mtp, Plan, plan_bf16, plan_w8a8

_MOST_THREADS = 32  # more than any disk can feed, and each thread holds buffers


def quantize(source: Path, destination: Path, *, mtp: Mtp = "quantize", threads: int | None = None) -> None:
    """Write `source` as data-free dynamic W8A8 in ModelSlim's format."""
    if mtp not in get_args(Mtp):
        raise fault("mtp", f"`{mtp}` is not a way to treat the MTP layer.", suggest(mtp, get_args(Mtp)))
    with _explaining_system_errors(destination), _collector_paused():
        _carry_out(plan_w8a8(read_checkpoint(source), mtp), destination, _thread_count(threads))


def dequantize(source: Path, destination: Path, *, threads: int | None = None) -> None:
    """Write the block FP8 model `source` as BF16."""
    with _explaining_system_errors(destination), _collector_paused():
        _carry_out(plan_bf16(read_checkpoint(source)), destination, _thread_count(threads))


def _carry_out(plan: Plan, folder: Path, threads: int) -> None:
    from jumar.quant.writer import write_shards  # imports numba

    with claim(plan, folder):
        if is_finished(folder):
            # Two checkpoints of one training run differ only in their values, so nothing less tells them apart.
            compare_small_files(plan, folder)
            check_complete(plan, folder)
            write_shards(plan, folder, list(plan.shards), threads, compare=True)
            log.info("%s already holds this conversion.", folder)
            return
        pending = begin(plan, folder)
        if kept := len(plan.shards) - len(pending):
            log.info("Resuming: %d of %d shards are already written.", kept, len(plan.shards))
        write_shards(plan, folder, pending, threads)
        check_complete(plan, folder)
        finish(plan, folder)


def _thread_count(threads: int | None) -> int:
    if threads is None:
        threads = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if threads < 1:
        raise fault("threads", f"{threads} is not a number of threads.", "Give 1 or more.")
    return min(threads, _MOST_THREADS)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Plans hold no cycles, and walking a large one again and again would take a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def _explaining_system_errors(destination: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause, fix = f"{error.strerror or error}.", "Put that right and run the same command again; it will resume."
        raise fault(error.filename or destination, cause, fix) from error
