"""Read the header of a safetensors file, which may lie."""

import math
from pathlib import Path
from typing import NamedTuple

import msgspec

from jumar.errors import JumarError, fault
from jumar.runtime.shards.order import FETCH_AGAIN, WIDTHS, Entry

MAX_HEADER_BYTES = 100_000_000  # the safetensors library's own limit
_MOST_DIMENSIONS = 32
_LFS_POINTER = b"version https://git-lfs"
_ENTRY = msgspec.json.Decoder(Entry)


class Tensor(NamedTuple):
    """A stored tensor; `offset` counts from the start of its file."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    path: Path
    offset: int
    size: int

    def fault(self, cause: str, fix: str = "") -> JumarError:
        return fault(f"{self.path}  {self.name}", cause, fix)


def require_content(path: Path) -> None:
    """Refuse a name that stands for a file without holding it."""
    if not path.is_file():
        if path.is_symlink():
            raise fault(path, f"This link points to {path.readlink()}, which is not a file.", FETCH_AGAIN)
        raise fault(path, "There is no such file.", FETCH_AGAIN)
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise fault(path, "This is a Git LFS pointer, not the file itself.", "Run `git lfs pull` in its folder.")


def read_header(path: Path) -> list[Tensor]:
    """The file's tensors in stored order, proven to cover its data exactly."""
    start, entries = _read_entries(path)
    file_size, end, tensors = path.stat().st_size, start, []
    for name, entry in sorted(entries.items(), key=lambda item: item[1].data_offsets):
        dtype, shape, (first, last) = entry.dtype, entry.shape, entry.data_offsets
        tensors.append(tensor := Tensor(name, dtype, shape, path, start + first, last - first))
        numbers = (*shape, first, last)
        if len(shape) > _MOST_DIMENSIONS or min(numbers) < 0 or max(numbers) >> 63:
            raise _invalid(path, name)
        if dtype not in WIDTHS:
            raise tensor.fault(f"The dtype {dtype} is not supported.")
        if (needed := math.prod(shape) * WIDTHS[dtype]) != last - first:
            cause = f"{dtype} {list(shape)} takes {needed:,} bytes, but the header gives it {tensor.size:,}."
            raise tensor.fault(cause, FETCH_AGAIN)
        if start + first != end:
            flaw = "overlaps the tensor before it" if tensor.offset < end else "follows a gap"
            raise tensor.fault(f"By the header, this tensor {flaw}.", FETCH_AGAIN)
        if (end := start + last) > file_size:
            raise tensor.fault(f"The file is truncated: {file_size:,} bytes, but this ends at {end:,}.", FETCH_AGAIN)
    if end != file_size:
        raise fault(path, f"{file_size - end:,} bytes follow the last tensor of the header.", FETCH_AGAIN)
    return tensors


def _read_entries(path: Path) -> tuple[int, dict[str, Entry]]:
    """Where the data begins, and what the header claims of it."""
    require_content(path)
    file_size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > MAX_HEADER_BYTES:
            raise fault(
                path, f"The header claims {length:,} bytes, past the limit: this is no safetensors file.", FETCH_AGAIN
            )
        if 8 + length > file_size:
            raise fault(path, f"The file is truncated: it ends inside its header, at byte {file_size:,}.", FETCH_AGAIN)
        try:
            header = msgspec.json.decode(file.read(length), type=dict[str, msgspec.Raw])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise fault(path, f"The header is not valid JSON of tensors: {error}.", FETCH_AGAIN) from None
    header.pop("__metadata__", None)
    entries = {}
    for name, text in header.items():
        try:
            entries[name] = _ENTRY.decode(text)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            raise _invalid(path, name) from None
    return 8 + length, entries


def _invalid(path: Path, name: str) -> JumarError:
    return fault(f"{path}  {name}", "The header gives no valid dtype, shape and offsets.", FETCH_AGAIN)
