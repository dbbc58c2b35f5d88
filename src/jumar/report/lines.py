"""Files of JSON lines, read at the speed of a parser that skips what nobody asked for."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec


def read_lines(path: Path, shape: Any) -> list[Any]:
    """The whole lines that have this shape. The file may be missing, growing, or damaged by a full disk."""
    decode, rows = msgspec.json.Decoder(shape).decode, []
    # A file that a running stage replaces or removes is there when it is looked for, and gone when it is opened.
    with suppress(FileNotFoundError), path.open("rb", buffering=1 << 18) as file:
        for line in file:
            try:
                rows.append(decode(line))
            except (ValueError, RecursionError):
                with suppress(ValueError, RecursionError):
                    rows.append(decode(_as_strict_json(line)))
    return rows


def _as_strict_json(line: bytes) -> bytes:
    """Python also writes NaN, and half of a surrogate pair."""
    return json.dumps(json.loads(line, parse_constant=lambda _: None), ensure_ascii=False).encode(errors="replace")
