"""A source tree is stored as one archive: it is whole or absent, and quick to check on a shared disk."""

import shutil
import tarfile
from pathlib import Path

from jumar.store.files import replacing

ARCHIVE = "source.tar"


def empty_folder(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def pack(tree: Path, folder: Path) -> None:
    with replacing(folder / ARCHIVE) as draft, tarfile.open(draft, "w") as archive:
        archive.add(tree, ".")


def unpack(folder: Path, tree: Path) -> Path:
    with tarfile.open(folder / ARCHIVE) as archive:
        archive.extractall(empty_folder(tree), filter="tar")
    return tree
