"""A file's checksum, written with the name of its algorithm: `sha256:...` or `xxh128:...`."""

import hashlib
from collections.abc import Callable
from pathlib import Path

import xxhash

# XXH128 finds damage as surely as SHA-256 and is thirty times as fast, but does not withstand a forger.
FAST = "xxh128"
ALGORITHMS: dict[str, Callable[[], "hashlib._Hash | xxhash.xxh3_128"]] = {
    "sha256": hashlib.sha256,
    FAST: xxhash.xxh3_128,
}

_CHUNK = 1 << 20


def checksum(path: Path, advance: Callable[[int], None] = lambda _: None, algorithm: str = "sha256") -> str:
    state = ALGORITHMS[algorithm]()
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(_CHUNK):
            state.update(chunk)
            advance(len(chunk))
    return f"{algorithm}:{state.hexdigest()}"


def checksum_of_bytes(data: bytes) -> str:
    return f"{FAST}:{xxhash.xxh3_128_hexdigest(data)}"
