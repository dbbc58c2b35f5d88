"""What a shard is made of, as plain data that can be sent to a host, and the receipt for a written one."""

from __future__ import annotations

import errno
import math
import os
from functools import cached_property
from pathlib import Path

import msgspec

FP8 = "F8_E4M3"
WIDTHS = {
    **dict.fromkeys(["BOOL", "U8", "I8", FP8, "F8_E5M2", "F8_E8M0"], 1),
    **dict.fromkeys(["U16", "I16", "F16", "BF16"], 2),
    **dict.fromkeys(["U32", "I32", "F32"], 4),
    **dict.fromkeys(["U64", "I64", "F64"], 8),
}
FETCH_AGAIN = "Download or export the file again."
# The folder, inside the destination, that holds drafts and receipts until the conversion is whole.
UNFINISHED = "UNFINISHED"
# How a host's lines begin.
WRITTEN, FAULT = "Written: ", "Fault: "


class TensorError(Exception):
    """The source is at fault. Its arguments are where, why, and what to do."""


class BlockScales(msgspec.Struct, array_like=True, gc=False):
    """Where an FP8 tensor's scales are stored, and where among that tensor's rows a step begins."""

    name: str
    dtype: str
    path: str
    offset: int
    block: tuple[int, int]
    matrix_rows: int
    first_row: int


class Step(msgspec.Struct, array_like=True, gc=False):
    """One output tensor, made from consecutive bytes of the source tensor `source`."""

    name: str
    shape: tuple[int, ...]
    source: str
    dtype: str
    path: str
    offset: int
    scales: BlockScales | None = None
    quantized: bool = False

    @property
    def written_as(self) -> str:
        return "I8" if self.quantized else "BF16" if self.scales else self.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape) * WIDTHS[self.written_as]


class Entry(msgspec.Struct, gc=False):
    """A tensor in a safetensors header."""

    dtype: str
    shape: tuple[int, ...]
    data_offsets: tuple[int, int]


class Shard(msgspec.Struct, dict=True):
    """The file holds its steps, narrowest type first, and then each kind of `per_row` tensor.

    So it can be written and hashed from front to back, although the scales are known only after the weights.
    """

    name: str
    steps: list[Step]
    per_row: tuple[str, ...] = ()
    """Endings of the F32 tensors that accompany a quantized one: its scales, then any that are all zero."""
    stamp: str = ""
    """Changes when the layout, or a file that the shard is made from, does."""

    def __post_init__(self) -> None:
        self.steps.sort(key=lambda step: WIDTHS[step.written_as])

    @cached_property
    def entries(self) -> dict[str, Entry]:
        entries, end = {}, 0
        for step in self.steps:
            start, end = end, end + step.size
            entries[step.name] = Entry(step.written_as, step.shape, (start, end))
        columns = [(step.name, (step.shape[0], 1)) for step in self.steps if step.quantized]
        for ending in self.per_row:
            for name, shape in columns:
                start, end = end, end + 4 * shape[0]
                entries[name + ending] = Entry("F32", shape, (start, end))
        return entries

    @property
    def size(self) -> int:
        """Without the header."""
        return self.entries[next(reversed(self.entries))].data_offsets[1]

    @cached_property
    def opening(self) -> bytes:
        """The header, padded so that the last step ends on a multiple of 8, which leaves every tensor aligned."""
        text = msgspec.json.encode({"__metadata__": {"format": "pt"}, **self.entries})
        text += b" " * (-(len(text) + self.entries[self.steps[-1].name].data_offsets[1]) % 8)
        return len(text).to_bytes(8, "little") + text


class Receipt(msgspec.Struct):
    stamp: str
    checksum: str
    squares: list[list[float]]
    """For each step, the sums of the squared rounding errors and of the squared weights."""


def receipt_path(folder: Path, shard: str) -> Path:
    return folder / UNFINISHED / f"{shard}.receipt"


def read_receipt(folder: Path, shard: str) -> Receipt | None:
    try:
        return msgspec.json.decode(receipt_path(folder, shard).read_bytes(), type=Receipt)
    except (FileNotFoundError, msgspec.DecodeError):
        return None


def flush(path: Path) -> None:
    """Return once the file, or the folder's list of names, would survive a power cut."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems cannot flush a folder
            raise
    finally:
        os.close(descriptor)
