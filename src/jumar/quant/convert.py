"""The two conversions. Either may be killed at any moment and called again, and gives the same bytes every time."""

import gc
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from packaging.version import Version

from jumar.errors import fault, suggest
from jumar.progress import Bar, log, progress
from jumar.quant.checkpoint import read_checkpoint
from jumar.quant.completeness import check_complete
from jumar.quant.destination import OCCUPIED_FIX, begin, claim, finish, is_finished, small_files, tidy
from jumar.quant.formats import FORMATS
from jumar.quant.lookups import check_lookups
from jumar.quant.plan import Mtp, Plan, plan_bf16, plan_w8a8
from jumar.runtime.shards.order import Receipt, Shard, TensorError
from jumar.store.checksums import SUMS, damaged, read_sums

# Writes shards into a folder, somewhere else than in this process.
Elsewhere = Callable[[list[Shard], Path, Bar], list[Receipt]]


def quantize(
    source: Path,
    destination: Path,
    *,
    mtp: Mtp = "quantize",
    format: str = "modelslim",
    layers: Sequence[str] = (),
    vllm_ascend: Version | None = None,
    threads: int | None = None,
    elsewhere: Elsewhere | None = None,
) -> None:
    """Write `source` as data-free dynamic W8A8, for that release of vllm-ascend if one is given."""
    _require_choice("mtp", mtp, get_args(Mtp))
    _require_choice("format", format, FORMATS)
    with converting(destination):
        plan = plan_w8a8(read_checkpoint(source), mtp, format, layers)
        check_lookups(plan, vllm_ascend)
        carry_out(plan, destination, threads, elsewhere)


def dequantize(
    source: Path, destination: Path, *, threads: int | None = None, elsewhere: Elsewhere | None = None
) -> None:
    """Write the block FP8 model `source` as BF16."""
    with converting(destination):
        carry_out(plan_bf16(read_checkpoint(source)), destination, threads, elsewhere)


def carry_out(plan: Plan, folder: Path, threads: int | None = None, elsewhere: Elsewhere | None = None) -> None:
    if threads is not None and threads < 1:
        raise fault("threads", f"{threads} is not a number of threads.", "Give 1 or more.")
    with claim(plan, folder):
        if is_finished(folder) and _is_this_conversion(plan, folder, threads):
            tidy(folder)
            log.info("%s already holds this conversion.", folder)
            return
        if kept := begin(plan, folder):
            log.info("Resuming: %d of %d shards are already written.", kept, len(plan.shards))
        with progress("Converting", sum(shard.size for shard in plan.shards)) as bar:
            receipts = elsewhere(plan.shards, folder, bar) if elsewhere else _write_here(plan, folder, threads, bar)
        check_complete(plan, folder)
        finish(folder, small_files(plan, receipts))


def _write_here(plan: Plan, folder: Path, threads: int | None, bar: Bar) -> list[Receipt]:
    from jumar.runtime.shards.writer import Writer  # imports numba

    writer = Writer(threads, bar.advance)
    return [writer.write(shard, folder) for shard in plan.shards]


def _is_this_conversion(plan: Plan, folder: Path, threads: int | None) -> bool:
    """False if files have been deleted from it. Anything else that differs is an error."""
    from jumar.runtime.shards.writer import Writer

    # Two checkpoints of one training run differ only in their values, so nothing less tells them apart.
    with progress("Comparing", sum(shard.size for shard in plan.shards)) as bar:
        writer = Writer(threads, bar.advance)
        receipts = [writer.rehearse(shard) for shard in plan.shards]
    if small_files(plan, receipts)[SUMS] != (folder / SUMS).read_bytes():
        raise fault(folder, "This holds a finished conversion, but not what the source converts to.", OCCUPIED_FIX)
    flaws = damaged(read_sums(folder))
    for path, flaw in flaws.items():
        if path.exists():
            raise fault(path, f"This file {flaw}.", "Nothing was overwritten. Delete it, and run the command again.")
    return not flaws


def _require_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise fault(name, f"`{value}` is not one of its values.", suggest(value, choices))


@contextmanager
def converting(destination: Path) -> Iterator[None]:
    """Explains errors, and pauses the collector: plans hold no cycles, and walking one takes a third of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    except TensorError as error:
        raise fault(*error.args) from None
    except OSError as error:
        cause, fix = f"{error.strerror or error}.", "Put that right and run the same command again; it will resume."
        raise fault(error.filename or destination, cause, fix) from error
    finally:
        if was_enabled:
            gc.enable()
