"""Fill a folder with the wheels of a lock, for another machine."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.requirements import Requirement
from uv import find_uv_bin

from jumar.envs.downloads import download, finder_for
from jumar.errors import JumarError, fault
from jumar.progress import progress
from jumar.runtime.pip_settings import uv_settings
from jumar.store.files import share_file

_PARALLEL_DOWNLOADS = 8


def collect_wheels(
    pins: list[str], architecture: str, python: tuple[int, ...], configs: list[dict[str, str]], folder: Path
) -> list[str]:
    """Returns what could not be had. The configurations after the first are asked only for `+cpu` builds."""
    version = ".".join(map(str, python))
    machine = {"platform_machine": architecture, "python_version": version, "python_full_version": f"{version}.99"}
    machine |= {"sys_platform": "linux", "platform_system": "Linux"}
    wanted = list(pins_on(machine, pins))
    finders = [finder_for(config, architecture, python) for config in configs]

    def collect(pin: Requirement) -> str | None:
        name = f"{pin.name}{pin.specifier} for {architecture}"
        try:
            found = (download(finder, pin, folder) for finder in (finders if "+cpu" in name else finders[:1]))
            if not (path := next(filter(None, found), None)):
                return f"{name}: no index has it"
            if path.suffix != ".whl" and not _build_portable_wheel(path, configs[0]):
                return f"{name}: only its source, {path.name}, is here; build its wheel on such a host"
        except JumarError as error:
            return f"{name}: {error}"
        finally:
            bar.advance()
        return None

    with (
        progress(f"wheels for {architecture}", len(wanted), "package") as bar,
        ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool,
    ):
        return list(filter(None, pool.map(collect, wanted)))


def pins_on(machine: dict[str, str], lines: list[str]) -> Iterator[Requirement]:
    for line in lines:
        try:
            if not (pin := Requirement(line)).marker or pin.marker.evaluate(machine):
                yield pin
        except (ValueError, KeyError, SyntaxError, RecursionError):
            cause = f"`{line[:200]}` is not a requirement such as `numpy==1.26.4`."
            raise fault("The stack's lock", cause, "Remove the line, and run `jumar lock`.") from None


def _build_portable_wheel(source: Path, config: dict[str, str]) -> bool:
    """The other side could not fetch what the build needs. A wheel without compiled code suits every host."""
    settings = uv_settings(config)
    with tempfile.TemporaryDirectory() as built:
        command = [find_uv_bin(), "build", "--quiet", "--wheel", f"--python={sys.executable}", f"--out-dir={built}"]
        subprocess.run(
            [*command, *settings.arguments, source], env=os.environ | settings.variables, capture_output=True
        )
        if wheel := next(Path(built).glob("*-none-any.whl"), None):
            share_file(wheel, source.with_name(wheel.name))
            source.unlink()
    return wheel is not None
