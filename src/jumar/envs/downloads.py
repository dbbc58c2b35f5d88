"""Download packages for another machine, without running any of their code."""

import sys
from pathlib import Path

import httpx
from packaging.requirements import Requirement
from unearth import PackageFinder, TargetPython
from unearth.errors import UnpackError
from unearth.preparer import HashValidator

from jumar.envs.indexes import package_finder
from jumar.errors import fault
from jumar.secrets import redact
from jumar.store.files import replacing

_NEWEST_GLIBC = 34  # what locks are resolved for


def finder_for(
    config: dict[str, str], architecture: str, python: tuple[int, ...] = sys.version_info[:2]
) -> PackageFinder:
    platforms = [f"manylinux_2_{minor}" for minor in range(_NEWEST_GLIBC, 4, -1)]
    platforms += ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
    target = TargetPython(python, [f"cp{python[0]}{python[1]}"], "cp", [f"{name}_{architecture}" for name in platforms])
    return package_finder(config, target_python=target, prefer_binary=[":all:"])


def download(finder: PackageFinder, requirement: Requirement, folder: Path) -> Path | None:
    """The best file for the finder's machine, or None if no index has one."""
    wanted = f"{requirement.name}{requirement.specifier}"
    if not (package := finder.find_best_match(wanted, allow_yanked=True).best):
        return None
    if not (path := folder / package.link.filename).exists():
        validator = HashValidator(package.link, None)
        try:
            with (
                replacing(path) as draft,
                draft.open("wb") as file,
                finder.session.get_stream(package.link.normalized) as reply,
            ):
                reply.raise_for_status()
                for chunk in reply.iter_bytes(chunk_size=1 << 20):
                    validator.update(chunk)
                    file.write(chunk)
                validator.validate()
        except (UnpackError, httpx.HTTPError) as error:
            raise fault(wanted, redact(str(error)), "Give the same command again.") from None
    return path
