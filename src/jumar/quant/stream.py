"""Carry a step out in pieces that fit a core's cache, so that memory does not grow with the tensor."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from types import TracebackType
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from jumar.errors import JumarError
from jumar.quant import kernels
from jumar.quant.checkpoint import FP8, Checkpoint
from jumar.quant.plan import Step
from jumar.quant.shard import FETCH_AGAIN, WIDTHS, Tensor

_PIECE_VALUES = 1 << 19
_BITS: dict[int, type[np.generic]] = {1: np.uint8, 2: np.uint16, 4: np.uint32, 8: np.uint64}
_FIRST_NOT_FINITE = {FP8: 0x7F, "F16": 0x7C00, "BF16": 0x7F80, "F32": 0x7F800000, "F64": 0x7FF << 52}
_QUANTIZERS: dict[str, Any] = {"BF16": kernels.quantize_bf16, "F16": kernels.quantize_f16, "F32": kernels.quantize_f32}


class Piece(NamedTuple):
    step: Step
    first_row: int  # within the step
    rows: int
    columns: int


def pieces(step: Step) -> Iterator[Piece]:
    if values := math.prod(step.shape):
        columns = step.shape[-1] if len(step.shape) > 1 else 1
        rows, stride = values // columns, max(1, _PIECE_VALUES // columns)
        for first in range(0, rows, stride):
            yield Piece(step, first, min(stride, rows - first), columns)


class Converter:
    """One thread's open files and buffers. What `convert` yields is valid until the next piece."""

    def __init__(self, source: Checkpoint) -> None:
        self._source = source
        self._files: dict[Path, int] = {}
        self._buffers: dict[str, NDArray[np.uint8]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        for descriptor in self._files.values():
            os.close(descriptor)

    def convert(self, piece: Piece) -> Iterator[tuple[str, int, NDArray[Any]]]:
        """Output tensor, byte position within it, and data. Zero offsets are left to the empty file."""
        step, first, rows, columns = piece
        dtype = step.source.dtype
        values = self._read("values", step.source, step.first_row + first, rows, columns)
        if dtype == FP8:
            values, dtype = self._expand(values, step.source, step.first_row + first), "BF16"
        if step.quantized:
            integers, scales = self._buffer("integers", np.int8, rows, columns), np.empty(rows, np.float32)
            if not _QUANTIZERS[dtype](values, integers, scales):
                raise _not_finite(step.source)
            yield step.name, first * columns, integers
            yield f"{step.name}_scale", first * scales.itemsize, scales
        else:
            _require_finite(values, dtype, step.source)
            yield step.name, first * columns * values.itemsize, values

    def _expand(self, values: NDArray[Any], tensor: Tensor, first_row: int) -> NDArray[np.uint16]:
        _require_finite(values, FP8, tensor)
        stored = self._source.block_scales[tensor.name]
        height, width = self._source.block
        # Blocks start afresh in each matrix of a stack of experts.
        matrix, row = np.divmod(np.arange(first_row, first_row + len(values)), tensor.shape[-2])
        block_rows = matrix * stored.shape[-2] + row // height
        first, last = int(block_rows[0]), int(block_rows[-1])
        scales = _as_float32(self._read("scales", stored, first, last - first + 1, stored.shape[-1]), stored.dtype)
        if not np.isfinite(scales).all():
            raise _not_finite(stored)
        expanded = self._buffer("expanded", np.uint16, *values.shape)
        kernels.expand_fp8(values, scales[block_rows - first], width, expanded)
        return expanded

    def _read(self, use: str, tensor: Tensor, first_row: int, rows: int, columns: int) -> NDArray[Any]:
        # Not mmap: mapped pages count as resident, and a file that shrinks would end the process with SIGBUS.
        if (descriptor := self._files.get(tensor.path)) is None:
            descriptor = self._files[tensor.path] = os.open(tensor.path, os.O_RDONLY)
        values = self._buffer(use, _BITS[WIDTHS[tensor.dtype]], rows, columns)
        position, unread = tensor.offset + first_row * columns * values.itemsize, values.data.cast("B")
        while unread:
            if not (count := os.preadv(descriptor, [unread], position)):
                raise tensor.fault("The file was truncated while it was being read.", FETCH_AGAIN)
            position, unread = position + count, unread[count:]
        return values

    def _buffer(self, use: str, kind: type[np.generic], rows: int, columns: int) -> NDArray[Any]:
        size = rows * columns * np.dtype(kind).itemsize
        if use not in self._buffers or self._buffers[use].size < size:
            self._buffers[use] = np.empty(size, np.uint8)
        return np.ndarray((rows, columns), kind, self._buffers[use].data)


def _as_float32(bits: NDArray[Any], dtype: str) -> NDArray[np.float32]:
    wide = bits.astype(np.uint32)
    if dtype == "F8_E8M0":  # a bare exponent; 0 stands for 2^-127, which float32 holds as a subnormal
        wide = np.maximum(wide << 23, 1 << 22)
    elif dtype == "BF16":
        wide <<= 16
    return wide.view(np.float32)


def _require_finite(values: NDArray[Any], dtype: str, tensor: Tensor) -> None:
    if dtype in _FIRST_NOT_FINITE:
        sign_mask = values.dtype.type((1 << (8 * values.itemsize - 1)) - 1)
        if kernels.largest_magnitude(values.reshape(-1), sign_mask) >= _FIRST_NOT_FINITE[dtype]:
            raise _not_finite(tensor)


def _not_finite(tensor: Tensor) -> JumarError:
    return tensor.fault(
        "This tensor holds NaN or infinite values.",
        "If training diverged, export an earlier checkpoint; otherwise download the file again.",
    )
