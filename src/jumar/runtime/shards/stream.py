"""Carry steps out in runs that fit a core's cache: a large tensor takes many runs, and small ones share one."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from jumar.runtime.shards import kernels
from jumar.runtime.shards.order import FETCH_AGAIN, FP8, WIDTHS, BlockScales, Step, TensorError

_RUN_VALUES = 1 << 19
_BITS: dict[str, Any] = {FP8: np.uint8, "BF16": np.uint16, "F16": np.int16, "F32": np.uint32, "F64": np.uint64}
_FIRST_NOT_FINITE = {FP8: 0x7F, "F16": 0x7C00, "BF16": 0x7F80, "F32": 0x7F800000, "F64": 0x7FF << 52}

Bytes = NDArray[np.uint8]


class Run(msgspec.Struct, gc=False):
    """Consecutive bytes of one file, all converted in the same way. Each piece is whole rows of one step."""

    first_step: int
    offset: int
    values: int
    steps: list[Step]
    pieces: list[tuple[int, int, int]]
    """Rows, columns, and the first row within the step."""

    @property
    def size(self) -> int:
        return self.values * WIDTHS[self.steps[0].written_as]


def runs(steps: list[Step]) -> Iterator[Run]:
    run, follows = None, None
    for number, step in enumerate(steps):
        width, kind = WIDTHS[step.dtype], (step.path, step.dtype, step.quantized)
        for piece in _pieces(step):
            values, offset = piece[0] * piece[1], step.offset + piece[2] * piece[1] * width
            if run and follows == (kind, number, offset) and run.values + values <= _RUN_VALUES:
                run.values += values
                run.steps.append(step)
                run.pieces.append(piece)
            else:
                if run:
                    yield run
                run = Run(number, offset, values, [step], [piece])
            follows = kind, number + 1, offset + values * width
    if run:
        yield run


def _pieces(step: Step) -> Iterator[tuple[int, int, int]]:
    if not (values := math.prod(step.shape)):
        return
    columns = step.shape[-1] if step.quantized or step.scales else 1
    rows, first = values // columns, 0
    while first < rows:
        count = min(rows - first, _RUN_VALUES // columns or 1)
        if scales := step.scales:  # blocks start afresh in each matrix of a stack of experts
            count = min(count, scales.matrix_rows - (scales.first_row + first) % scales.matrix_rows)
        yield count, columns, first
        first += count


class Converter:
    """One thread's open files and buffers."""

    def __init__(self) -> None:
        self._files: dict[str, int] = {}
        self._buffers: dict[str, Bytes] = {}

    def close(self) -> None:
        while self._files:
            os.close(self._files.popitem()[1])

    def convert(self, run: Run, out: Bytes, scales: NDArray[np.float32]) -> NDArray[np.float64] | None:
        """Fill `out`. A quantized run also fills `scales`, and returns its sums of squares."""
        step, dtype = run.steps[0], run.steps[0].dtype
        size = run.values * WIDTHS[dtype]
        values = self._buffer("stored", size) if step.quantized or step.scales else out
        self._read(step.path, step.source, run.offset, values)
        if step.scales:
            _require_finite(run, values, dtype)
            codes, values, dtype = values, self._buffer("expanded", 2 * size) if step.quantized else out, "BF16"
            self._expand(run, codes, values, step.scales.block)
        if not step.quantized:
            _require_finite(run, values, dtype)
            return None
        squares = np.zeros((len(run.pieces), 2))
        flawed = kernels.quantize(values.view(_BITS[dtype]), np.array(run.pieces), out.view(np.int8), scales, squares)
        if flawed >= 0:
            raise _not_finite(step.path, run.steps[flawed].source)
        return squares

    def _expand(self, run: Run, codes: Bytes, out: Bytes, block: tuple[int, int]) -> None:
        (height, width), shapes, factors = block, [], []
        for step, (rows, columns, first) in zip(run.steps, run.pieces, strict=True):
            stored = step.scales
            assert stored
            matrix, row = divmod(stored.first_row + first, stored.matrix_rows)
            across, below = -(-columns // width), row % height
            skipped = (matrix * -(-stored.matrix_rows // height) + row // height) * across
            factors.append(self._read_scales(stored, skipped, -(-(below + rows) // height) * across))
            shapes.append((rows, columns, below))
        kernels.expand_fp8(codes, np.array(shapes), np.concatenate(factors), height, width, out.view(np.uint16))

    def _read_scales(self, stored: BlockScales, skipped: int, count: int) -> NDArray[np.float32]:
        width = WIDTHS[stored.dtype]
        self._read(stored.path, stored.name, stored.offset + skipped * width, data := np.empty(count * width, np.uint8))
        bits: NDArray[Any]
        if stored.dtype == "F8_E8M0":  # a bare exponent; 0 stands for 2^-127, which float32 holds as a subnormal
            bits = np.maximum(data.astype(np.uint32) << 23, 1 << 22)
        else:
            bits = data.view(np.uint16).astype(np.uint32) << 16 if stored.dtype == "BF16" else data.view(np.uint32)
        if kernels.largest_magnitude(bits, 0x7FFFFFFF) >= _FIRST_NOT_FINITE["F32"]:
            raise _not_finite(stored.path, stored.name)
        scales: NDArray[np.float32] = bits.view(np.float32)
        return scales

    def _read(self, path: str, name: str, position: int, into: Bytes) -> None:
        # Not mmap: mapped pages count as resident, and a file that shrinks would end the process with SIGBUS.
        if (descriptor := self._files.get(path)) is None:
            descriptor = self._files[path] = os.open(path, os.O_RDONLY)
        unread = into.data
        while unread:
            if not (count := os.preadv(descriptor, [unread], position)):
                raise TensorError(f"{path}  {name}", "The file was truncated while it was being read.", FETCH_AGAIN)
            position, unread = position + count, unread[count:]

    def _buffer(self, use: str, size: int) -> Bytes:
        if use not in self._buffers or self._buffers[use].size < size:
            self._buffers[use] = np.empty(size, np.uint8)
        return self._buffers[use][:size]


def _require_finite(run: Run, data: Bytes, dtype: str) -> None:
    if dtype not in _BITS:
        return
    values, sign_mask = data.view(_BITS[dtype]), (1 << (8 * WIDTHS[dtype] - 1)) - 1
    if kernels.largest_magnitude(values, sign_mask) >= _FIRST_NOT_FINITE[dtype]:
        position = np.argmax(values & sign_mask >= _FIRST_NOT_FINITE[dtype])
        ends = np.cumsum([rows * columns for rows, columns, _ in run.pieces])
        step = run.steps[np.searchsorted(ends, position, "right")]
        raise _not_finite(step.path, step.source)


def _not_finite(path: str, name: str) -> TensorError:
    fix = "If training diverged, export an earlier checkpoint; otherwise download the file again."
    return TensorError(f"{path}  {name}", "This tensor holds NaN or infinite values.", fix)
