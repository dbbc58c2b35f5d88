"""The header of a safetensors file: reading one that may lie, and laying out a new one."""

import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jumar.errors import JumarError, fault

WIDTHS = {
    **dict.fromkeys(["BOOL", "U8", "I8", "F8_E4M3", "F8_E5M2", "F8_E8M0"], 1),
    **dict.fromkeys(["U16", "I16", "F16", "BF16"], 2),
    **dict.fromkeys(["U32", "I32", "F32"], 4),
    **dict.fromkeys(["U64", "I64", "F64"], 8),
}
FETCH_AGAIN = "Download or export the file again."

_LARGEST_HEADER = 100_000_000  # the safetensors library's own limit
_LFS_POINTER = b"version https://git-lfs"


class Spec(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape) * WIDTHS[self.dtype]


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
    require_content(path)
    file_size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _LARGEST_HEADER:
            raise fault(path, f"The header claims {length:,} bytes: this is no safetensors file.", FETCH_AGAIN)
        if 8 + length > file_size:
            raise fault(path, f"The file is truncated: it ends inside its header, at byte {file_size:,}.", FETCH_AGAIN)
        try:
            header = json.loads(file.read(length), object_pairs_hook=_without_repeats)
        except (ValueError, RecursionError) as error:
            raise fault(path, f"The header is not valid JSON: {error}.", FETCH_AGAIN) from None
    if not isinstance(header, dict):
        raise fault(path, "The header is not a JSON object.", FETCH_AGAIN)
    header.pop("__metadata__", None)

    end = 8 + length
    tensors = [_tensor(path, end, name, entry) for name, entry in header.items()]
    tensors.sort(key=lambda tensor: (tensor.offset, tensor.size))
    for tensor in tensors:
        if tensor.offset != end:
            flaw = "overlaps the tensor before it" if tensor.offset < end else "follows a gap"
            raise tensor.fault(f"By the header, this tensor {flaw}.", FETCH_AGAIN)
        end += tensor.size
        if end > file_size:
            raise tensor.fault(f"The file is truncated: {file_size:,} bytes, but this ends at {end:,}.", FETCH_AGAIN)
    if end != file_size:
        raise fault(path, f"{file_size - end:,} bytes follow the last tensor of the header.", FETCH_AGAIN)
    return tensors


def lay_out(specs: Iterable[Spec]) -> tuple[bytes, dict[str, int]]:
    """The bytes that open a file of these tensors, and where in the file each tensor starts."""
    header: dict[str, object] = {"__metadata__": {"format": "pt"}}
    starts, end = {}, 0
    for spec in sorted(specs, key=lambda spec: -WIDTHS[spec.dtype]):  # widest first leaves every tensor aligned
        starts[spec.name], end = end, end + spec.size
        header[spec.name] = {"dtype": spec.dtype, "shape": spec.shape, "data_offsets": (starts[spec.name], end)}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    opening = len(text).to_bytes(8, "little") + text
    return opening, {name: len(opening) + start for name, start in starts.items()}


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"it names {key} twice")
        mapping[key] = value
    return mapping


def _tensor(path: Path, data_start: int, name: str, entry: Any) -> Tensor:
    try:
        dtype, shape, (first, last) = entry["dtype"], tuple(entry["shape"]), entry["data_offsets"]
        sound = isinstance(dtype, str) and all(type(n) is int and n >= 0 for n in (*shape, first, last))
    except (KeyError, TypeError, ValueError):
        sound = False
    if not sound:
        raise fault(f"{path}  {name}", "The header gives no valid dtype, shape and offsets.", FETCH_AGAIN)
    tensor = Tensor(name, dtype, shape, path, data_start + first, last - first)
    if dtype not in WIDTHS:
        raise tensor.fault(f"The dtype {dtype} is not supported.")
    if (needed := math.prod(shape) * WIDTHS[dtype]) != tensor.size:
        raise tensor.fault(
            f"{dtype} {list(shape)} takes {needed:,} bytes, but the header gives it {tensor.size:,}.", FETCH_AGAIN
        )
    return tensor
