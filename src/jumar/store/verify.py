"""Read results again, and compare every file with the checksum that was taken when it was written."""

from pathlib import Path
from typing import TypedDict

from jumar.errors import fault
from jumar.runtime.shards.order import UNFINISHED
from jumar.store.checksums import SUMS, damaged, read_sums
from jumar.store.manifest import MANIFEST, SEALED_COPY, kept_files, read_manifest


class Problem(TypedDict):
    file: str
    flaw: str


class Verdict(TypedDict):
    path: str
    files: int
    problems: list[Problem]


def is_result(folder: Path) -> bool:
    return any((folder / name).exists() for name in (MANIFEST, SEALED_COPY, SUMS))


def verify(folders: list[Path]) -> list[Verdict]:
    listed = {folder: _listed(folder) for folder in folders}
    # A variant of a model links to the download's shards, which are read only once.
    expected = {path.resolve(): value for sums in listed.values() for path, value in sums.items()}
    flaws = damaged(expected)
    verdicts: list[Verdict] = []
    for folder, sums in listed.items():
        disputed = {path: value for path, value in sums.items() if expected[path.resolve()] != value}
        found = {path: flaws.get(path.resolve()) for path in sums if path not in disputed} | damaged(disputed)
        if any(path.suffix == ".safetensors" and path.parent == folder for path in sums):
            strangers = (path for path in folder.glob("*.safetensors") if path not in sums)
            found |= dict.fromkeys(strangers, "is no part of the result, but vLLM may load it")
        problems = [Problem(file=str(path), flaw=flaw) for path, flaw in sorted(found.items()) if flaw]
        verdicts.append(Verdict(path=str(folder), files=len(sums), problems=problems))
    return verdicts


def _listed(folder: Path) -> dict[Path, str]:
    try:
        if manifest := read_manifest(folder):
            return {folder / name: str(entry["checksum"]) for name, entry in kept_files(manifest).items()}
    except (AttributeError, KeyError, TypeError):
        pass  # someone else's file of that name
    if (folder / SUMS).exists():
        return read_sums(folder)
    if is_result(folder):
        raise fault(folder / MANIFEST, "This file is damaged, or is not Jumar's.", "Copy it again, or rerun the stage.")
    if (folder / UNFINISHED).exists():
        raise fault(folder, "This conversion is unfinished.", "Run the command that began it again.")
    cause = f"This is no finished result: it has neither {MANIFEST} nor {SUMS}."
    raise fault(folder, cause, "Name a recipe, a stage's folder, or what `jumar quantize` or `dequantize` wrote.")
