"""Writing files so that a crash leaves the old state or the new one, never half of it."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jumar.errors import fault


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    """One of Jumar's own records, or None if it is missing or damaged."""
    try:
        return json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def read_json_lines(path: Path) -> list[Any]:
    """The whole lines of a file that is appended to; a crash may have cut the last one short."""
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]


def write_json_lines(path: Path, rows: list[Any]) -> None:
    write_text(path, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))


def visible_files(folder: Path) -> list[Path]:
    """Every file below the folder, hidden ones aside."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        found += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(found)


def share_file(source: Path, destination: Path) -> None:
    """Give a file a second name, at no cost where the file system has hard links."""
    with replacing(destination) as draft:
        try:
            os.link(source.resolve(), draft)
        except OSError:
            shutil.copy2(source, draft)


def share_folder(source: Path, destination: Path) -> None:
    for path in visible_files(source):
        share_file(path, destination / path.relative_to(source))


def link(path: Path, target: Path, within: Path) -> None:
    """A symbolic link, relative when both ends are below `within`, so that that folder can be moved."""
    start, end = path.parent.resolve(), target.parent.resolve() / target.name
    text = os.path.relpath(end, start) if all(p.is_relative_to(within.resolve()) for p in (start, end)) else str(end)
    if not (path.is_symlink() and str(path.readlink()) == text):
        with replacing(path) as draft:
            draft.symlink_to(text)


def require_space(folder: Path, needed: int, purpose: str) -> None:
    if (free := shutil.disk_usage(folder).free) < needed:
        cause = f"{purpose} needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free."
        raise fault(folder, cause, "Free some space, or set `results` in the site to a larger disk.")
