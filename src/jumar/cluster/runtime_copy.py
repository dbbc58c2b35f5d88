"""Hosts run a copy of `jumar.runtime` in the shared results, which an upgrade cannot change under a running job."""

from functools import cache
from pathlib import Path

import jumar.runtime
from jumar.store.files import replacing
from jumar.store.step import digest


@cache
def _runtime_files() -> dict[str, str]:
    package = Path(jumar.runtime.__file__).parent
    return {str(path.relative_to(package.parents[1])): path.read_text() for path in package.rglob("*.py")}


@cache
def runtime_folder(results: Path) -> Path:
    return results / "cache" / "runtime" / digest(_runtime_files())


def publish_runtime(results: Path) -> None:
    for name, text in (_runtime_files() | {"jumar/__init__.py": ""}).items():
        if not (path := runtime_folder(results) / name).exists():
            with replacing(path) as draft:
                draft.write_text(text)
