"""Threads convert a shard's blocks side by side, take turns to hash them, and write them past the page cache.

Direct writes cost no copy and no processor time, leave the source in the cache, and make the final flush short.
They must begin and end on a page, so each block hands its last, partial page on to the next.
"""

from __future__ import annotations

import errno
import fcntl
import mmap
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from jumar.runtime.checksum import ALGORITHMS, FAST, checksum
from jumar.runtime.shards.order import UNFINISHED, Receipt, Shard, flush, read_receipt, receipt_path
from jumar.runtime.shards.stream import Bytes, Converter, Run, runs

_BLOCK_BYTES = 4 << 20
_LARGEST_RUN = 4 << 20
_PAGE = 4096
_MOST_THREADS = 16  # more than any disk can feed, and each thread holds buffers
_DIRECT = getattr(os, "O_DIRECT", 0)


class _Block(NamedTuple):
    position: int
    size: int
    runs: list[tuple[Run, NDArray[np.float32]]]
    """Each with the room for its scales."""
    ready: Bytes | None = None
    """In place of runs: bytes that are there once the blocks before have been converted."""


class Writer:
    def __init__(self, threads: int | None = None, advance: Callable[[int], None] = lambda _: None) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        # Twice the cores, since a thread that writes is only waiting.
        self._buffers = [_page_aligned() for _ in range(min(threads or 2 * cores, _MOST_THREADS))]
        self._advance = advance

    def write(self, shard: Shard, folder: Path) -> Receipt:
        """A shard that an earlier attempt finished is kept, if it is intact and its source is unchanged."""
        path, receipt = folder / shard.name, read_receipt(folder, shard.name)
        current = receipt and receipt.stamp == shard.stamp and path.exists()
        if receipt and current and checksum(path, algorithm=FAST) == receipt.checksum:
            self._advance(shard.size)
            return receipt
        # A name of its own, in case a host that was given up for lost is still writing.
        draft = folder / UNFINISHED / f"{uuid.uuid4().hex}.draft"
        try:
            with draft.open("xb", buffering=0) as file:
                receipt = self._convert(shard, file.fileno())
            flush(draft)
            receipt_path(folder, shard.name).write_bytes(msgspec.json.encode(receipt))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        return receipt

    def rehearse(self, shard: Shard) -> Receipt:
        """The receipt that writing would give."""
        return self._convert(shard, None)

    def _convert(self, shard: Shard, descriptor: int | None) -> Receipt:
        output = _Output(shard, descriptor, self._advance)
        buffers = self._buffers[: shard.size // _BLOCK_BYTES + 1]
        with ThreadPoolExecutor(len(buffers)) as pool:
            try:
                workers = [pool.submit(output.work, buffer) for buffer in buffers]
                wait(workers, return_when=FIRST_EXCEPTION)
            finally:
                output.stop()
        for worker in workers:
            worker.result()
        return output.finish()


class _Output:
    def __init__(self, shard: Shard, descriptor: int | None, advance: Callable[[int], None]) -> None:
        self._shard, self._descriptor, self._advance = shard, descriptor, advance
        self._opening = np.frombuffer(shard.opening, np.uint8)
        self._size = len(self._opening) + shard.size
        self._squares = np.zeros((len(shard.steps), 2))
        self._blocks, self._taking = self._divide(), threading.Lock()
        self._hash, self._hashed, self._carried = ALGORITHMS[FAST](), 0, np.empty(0, np.uint8)
        self._turn, self._stopped = threading.Condition(), False
        if descriptor is not None:
            os.ftruncate(descriptor, self._size)
            with suppress(OSError):  # the file system has no direct writes
                fcntl.fcntl(descriptor, fcntl.F_SETFL, _DIRECT)

    def work(self, buffer: Bytes) -> None:
        converter = Converter()
        try:
            while not self._stopped:
                with self._taking:
                    block = next(self._blocks, None)
                if not block:
                    return
                self._put(block, buffer, converter)
        finally:
            converter.close()

    def stop(self) -> None:
        with self._turn:
            self._stopped = True
            self._turn.notify_all()

    def finish(self) -> Receipt:
        if self._descriptor is not None:
            fcntl.fcntl(self._descriptor, fcntl.F_SETFL, 0)
            self._write(self._carried, self._size - len(self._carried))
        return Receipt(self._shard.stamp, f"{FAST}:{self._hash.hexdigest()}", self._squares.tolist())

    def _divide(self) -> Iterator[_Block]:
        steps = self._shard.steps
        # Rows of zeros that nothing writes to take no memory.
        per_row = np.zeros(len(self._shard.per_row) * sum(s.shape[0] for s in steps if s.quantized), np.float32)
        yield from _ready_blocks(self._opening, 0)
        position, size, row, batch = len(self._opening), 0, 0, []
        for run in runs(steps):
            rows = sum(piece[0] for piece in run.pieces) if run.steps[0].quantized else 0
            batch.append((run, per_row[row : row + rows]))
            size, row = size + run.size, row + rows
            if size >= _BLOCK_BYTES:
                yield _Block(position, size, batch)
                position, size, batch = position + size, 0, []
        if batch:
            yield _Block(position, size, batch)
        yield from _ready_blocks(per_row.view(np.uint8), position + size)

    def _put(self, block: _Block, buffer: Bytes, converter: Converter) -> None:
        start = end = block.position % _PAGE
        squares = []
        for run, scales in block.runs:
            squares.append(converter.convert(run, buffer[end : (end := end + run.size)], scales))
        end = start + block.size
        whole = end - end % _PAGE
        with self._turn:
            self._turn.wait_for(lambda: self._stopped or self._hashed == block.position)
        if self._stopped:
            return
        if block.ready is not None:
            buffer[start:end] = block.ready
        for (run, _), sums in zip(block.runs, squares, strict=True):
            if sums is not None:
                self._squares[run.first_step : run.first_step + len(sums)] += sums
        self._hash.update(buffer[start:end].data)
        buffer[:start] = self._carried
        self._carried = buffer[whole:end].copy()
        with self._turn:
            self._hashed += block.size
            self._turn.notify_all()
        self._write(buffer[:whole], block.position - start)
        if block.position >= len(self._opening):
            self._advance(block.size)

    def _write(self, data: Bytes, position: int) -> None:
        while len(data) and self._descriptor is not None:
            direct = fcntl.fcntl(self._descriptor, fcntl.F_GETFL) & _DIRECT
            try:
                count = os.pwrite(self._descriptor, data.data, position)
            except OSError as error:
                if error.errno != errno.EINVAL or not direct:
                    raise
                fcntl.fcntl(self._descriptor, fcntl.F_SETFL, 0)  # it wants more than pages aligned
            else:
                position, data = position + count, data[count:]


def _ready_blocks(data: Bytes, position: int) -> Iterator[_Block]:
    for start in range(0, len(data), _BLOCK_BYTES):
        part = data[start : start + _BLOCK_BYTES]
        yield _Block(position + start, len(part), [], part)


def _page_aligned() -> Bytes:
    memory = mmap.mmap(-1, _PAGE + _BLOCK_BYTES + _LARGEST_RUN, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    with suppress(AttributeError, OSError):
        memory.madvise(mmap.MADV_HUGEPAGE)  # a direct write then has few pages to pin
    return np.frombuffer(memory, np.uint8)
