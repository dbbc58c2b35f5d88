"""Spread the pieces of a plan's shards over threads, to write them or to compare them with what is there."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from itertools import islice
from pathlib import Path

from jumar.errors import fault
from jumar.progress import progress
from jumar.quant.destination import OCCUPIED_FIX, partial
from jumar.quant.plan import Plan, Step
from jumar.quant.shard import lay_out
from jumar.quant.stream import Converter, Piece, pieces

_BATCH_VALUES = 1 << 23
_MOST_OPEN_SHARDS = 8


class _Shard:
    """A file being written, which takes its name when its last batch is in. With `compare`, it is only read."""

    def __init__(self, path: Path, steps: list[Step], compare: bool) -> None:
        self.path, self._compare = path, compare
        self.waiting = list(_batches(steps))[::-1]
        self.unfinished = len(self.waiting)
        opening, self.starts = lay_out(spec for step in steps for spec in step.outputs)
        self.file = path.open("rb", buffering=0) if compare else partial(path).open("wb", buffering=0)
        if not compare:
            self.file.truncate(len(opening) + sum(step.size for step in steps))
        self._opening = opening

    def put(self, name: str, position: int, data: memoryview) -> None:
        position += self.starts.get(name, 0)
        if not self._compare:
            while data:
                count = os.pwrite(self.file.fileno(), data, position)
                position, data = position + count, data[count:]
        elif os.pread(self.file.fileno(), len(data), position) != data.tobytes():
            raise fault(f"{self.path}  {name}", "This is not what the source converts to.", OCCUPIED_FIX)

    def finish(self) -> None:
        self.put("(header)", 0, memoryview(self._opening))
        self.file.close()
        if not self._compare:
            partial(self.path).replace(self.path)


def write_shards(plan: Plan, folder: Path, names: Sequence[str], threads: int, *, compare: bool = False) -> None:
    sizes = {name: sum(step.size for step in steps) for name, steps in plan.shards.items()}
    total = sum(sizes.values())
    unopened = (_Shard(folder / name, plan.shards[name], compare) for name in names)
    opened: list[_Shard] = []
    lock, stop = threading.Lock(), threading.Event()

    def take() -> tuple[_Shard, list[Piece]] | None:
        # Writes to one file queue up in the kernel, so threads spread over several files.
        with lock:
            room = min(threads, _MOST_OPEN_SHARDS) - sum(bool(shard.waiting) for shard in opened)
            opened.extend(islice(unopened, room))
            ready = [shard for shard in opened if shard.waiting]
            if stop.is_set() or not ready:
                return None
            shard = min(ready, key=lambda shard: shard.unfinished - len(shard.waiting))
            return shard, shard.waiting.pop()

    def work(advance: Callable[[int], None]) -> None:
        while taken := take():
            shard, batch = taken
            with Converter(plan.source) as converter:
                written = 0
                for piece in batch:
                    for name, position, data in converter.convert(piece):
                        shard.put(name, position, data.data.cast("B"))
                        written += data.nbytes
                    written += 4 * piece.rows * piece.step.quantized  # the zero offsets
            with lock:
                shard.unfinished -= 1
                if last := not shard.unfinished:
                    opened.remove(shard)
            if last:
                shard.finish()
            advance(written)

    title, done = "Comparing" if compare else "Converting", total - sum(sizes[name] for name in names)
    try:
        with progress(title, total, done=done) as bar, ThreadPoolExecutor(threads) as pool:
            try:
                workers = [pool.submit(work, bar.advance) for _ in range(threads)]
                wait(workers, return_when=FIRST_EXCEPTION)
            finally:
                stop.set()
        for worker in workers:
            worker.result()
    finally:
        for shard in opened:
            shard.file.close()
            if not compare:
                partial(shard.path).unlink(missing_ok=True)


def _batches(steps: list[Step]) -> Iterator[list[Piece]]:
    """At least one batch, so that a shard of empty tensors is finished too."""
    batch: list[Piece] = []
    values = 0
    for step in steps:
        for piece in pieces(step):
            if values >= _BATCH_VALUES:
                yield batch
                batch, values = [], 0
            batch.append(piece)
            values += piece.rows * piece.columns
    yield batch
