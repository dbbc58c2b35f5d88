"""The record that makes a folder a finished result."""

import os
from pathlib import Path
from typing import Any

from jumar.errors import fault
from jumar.store.files import read_json, write_json
from jumar.store.step import digest

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
# Snakemake deletes a job's output before the job starts, even if another user has just finished the work.
SEALED_COPY = ".manifest"

Manifest = dict[str, Any]


def read_manifest(folder: Path) -> Manifest | None:
    manifest: Manifest | None = read_json(folder / SEALED_COPY) or read_json(folder / MANIFEST)
    require_known_format(folder, manifest)
    return manifest


def require_known_format(where: Path, manifest: Manifest | None) -> None:
    if manifest and manifest.get("format_version", 0) > FORMAT_VERSION:
        raise fault(where, "A newer release of Jumar wrote this result.", "Upgrade Jumar.")


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / SEALED_COPY, manifest)
    write_json(folder / MANIFEST, manifest)


def remove_manifest(folder: Path) -> None:
    for name in (MANIFEST, SEALED_COPY):
        (folder / name).unlink(missing_ok=True)


def kept_files(manifest: Manifest) -> dict[str, dict[str, Any]]:
    """What `jumar gc` has released stays listed, so that the results made from this one stay current."""
    files: dict[str, dict[str, Any]] = manifest["files"]
    released = set(manifest.get("released", []))
    return {name: entry for name, entry in files.items() if name not in released} if released else files


def damage(folder: Path, manifest: Manifest) -> str | None:
    start = f"{folder}/"
    for name, entry in kept_files(manifest).items():
        try:
            size = os.stat(start + name).st_size  # noqa: PTH116 - a Path costs three times the call itself
        except OSError:
            return f"{name} is gone"
        if size != entry["size"]:
            return f"{name} has {size} bytes, not {entry['size']}"
    return None


def content_digest(manifest: Manifest) -> str:
    return digest({name: entry["checksum"] for name, entry in manifest["files"].items()})
