"""Read a model's JSON files, which may be anything: a failed download, an edit by hand, or the wrong file."""

import json
from pathlib import Path
from typing import Any

from jumar.errors import fault

MAX_CONFIG_BYTES = 16 << 20
MAX_LISTING_BYTES = 256 << 20
"""For an index or description, which names every tensor."""
_FIX = "Download or copy it from the model again, as UTF-8."


def read_object(path: Path, most_bytes: int = MAX_CONFIG_BYTES) -> dict[str, Any]:
    if path.stat().st_size > most_bytes:
        raise fault(path, f"The file is larger than the limit of {most_bytes >> 20} MiB.", _FIX)
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise fault(path, f"This is not valid JSON: {error}.", _FIX) from None
    if not isinstance(value, dict):
        raise fault(path, "This is not a JSON object.", _FIX)
    return value


def read_weight_map(index: Path) -> dict[str, str]:
    """Each tensor's file."""
    if not isinstance(files := read_object(index, MAX_LISTING_BYTES).get("weight_map"), dict):
        raise fault(index, "The index has no weight_map.", _FIX)
    for name, file in files.items():
        if not isinstance(file, str) or "/" in file:
            raise fault(f"{index}  {name}", f"The index points to {file}, outside the model's folder.", _FIX)
    return files
