"""YAML and JSON that a script refers to, read within the same limits as a recipe."""

import tempfile
from pathlib import Path
from typing import Any

from jumar.config.document import Document, read_document
from jumar.errors import JumarError


def parse_document(text: str, label: str) -> Document:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", errors="replace") as file:
        file.write(text)
        file.flush()
        return read_document(Path(file.name), label)


def parse_mapping(text: str | None) -> dict[str, Any] | None:
    try:
        return None if text is None else parse_document(text, "").values
    except JumarError:
        return None
