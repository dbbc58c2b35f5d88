"""The record that makes a folder a finished result."""

from pathlib import Path
from typing import Any

from jumar.errors import fault
from jumar.store.files import read_json, write_json
from jumar.store.step import PINNED_STAGES, Step, digest

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
# Snakemake deletes a job's output before the job starts, even if another user has just finished the work.
SEALED_COPY = ".manifest"

Manifest = dict[str, Any]


def read_manifest(folder: Path) -> Manifest | None:
    manifest: Manifest | None = read_json(folder / SEALED_COPY) or read_json(folder / MANIFEST)
    if manifest and manifest.get("format_version", 0) > FORMAT_VERSION:
        raise fault(folder, "A newer release of Jumar wrote this result.", "Upgrade Jumar.")
    return manifest


def write_manifest(folder: Path, manifest: Manifest) -> None:
    write_json(folder / SEALED_COPY, manifest)
    write_json(folder / MANIFEST, manifest)


def remove_manifest(folder: Path) -> None:
    for name in (MANIFEST, SEALED_COPY):
        (folder / name).unlink(missing_ok=True)


def damage(folder: Path, manifest: Manifest) -> str | None:
    for name, entry in manifest["files"].items():
        try:
            size = (folder / name).stat().st_size
        except OSError:
            return f"{name} is gone"
        if size != entry["size"]:
            return f"{name} has {size} bytes, not {entry['size']}"
    return None


def content_digest(manifest: Manifest) -> str:
    return digest({name: entry["checksum"] for name, entry in manifest["files"].items()})


def input_contents(step: Step, results: Path) -> dict[str, str]:
    """What the inputs hold now. A forced training run keeps its fingerprint but gives other weights."""
    return {
        role: content_digest(manifest)
        for role, earlier in step.inputs.items()
        if earlier.stage not in PINNED_STAGES and (manifest := read_manifest(earlier.folder(results)))
    }
