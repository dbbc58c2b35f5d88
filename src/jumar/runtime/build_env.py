"""Build a stack's environment on the host that will use it. Runs on a bare host's Python 3.8.

Each part is skipped once it is done, so a build that was killed continues.
"""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import uuid
from pathlib import Path
from typing import Any


class BuildError(Exception):
    pass


def say(message: str) -> None:
    print(f"==> {message}", flush=True)


class Builder:
    def __init__(self, plan: dict[str, Any]) -> None:
        self.plan = plan
        self.root = Path(plan["root"])
        self.python = str(self.root / "venv/bin/python")

    def uv(self, *arguments: str, variables: dict[str, str] | None = None) -> bool:
        command = [self.plan["uv"], *arguments]
        return subprocess.call(command, env={**os.environ, **(variables or {})}) == 0

    def install(self, *arguments: str, variables: dict[str, str] | None = None) -> bool:
        # Without dependencies: nothing but the lock decides a version, so no package can replace torch.
        options = ["--python", self.python, "--no-deps", *self.plan["uv_arguments"]]
        return self.uv("pip", "install", *options, *arguments, variables=variables)

    def create(self) -> None:
        options = ["--relocatable", "--allow-existing", *(["--system-site-packages"] * self.plan["system_packages"])]
        if not self.uv("venv", *options, "--python", self.plan["python"], str(self.root / "venv")):
            raise BuildError(f"no Python {self.plan['python']} was found. Set `environment.python` in the site")
        (self.root / "site-packages").unlink(missing_ok=True)
        (self.root / "site-packages").symlink_to(
            next(self.root.glob("venv/lib/*/site-packages")).relative_to(self.root)
        )
        self._remove_half_installed()

    def _remove_half_installed(self) -> None:
        """uv takes a package for installed once its metadata is there, even if it was killed halfway."""
        unfinished = self.root / ".installing"
        if unfinished.exists():
            packages = (self.root / "site-packages").resolve()
            for metadata in packages.glob("*.dist-info"):
                shutil.rmtree(metadata)
        unfinished.touch()

    def install_lock(self) -> None:
        say("Installing the locked packages")
        pins = self.plan["pins"]
        cpu_builds = self._requirements("cpu", [pin for pin in pins if "+cpu" in pin])
        torch_index = os.environ.pop("JUMAR_TORCH_INDEX", None)
        if not self.install(*cpu_builds):
            say("The configured indexes have no CPU build of torch" + ("; asking PyTorch's" if torch_index else ""))
            only_there = {"UV_DEFAULT_INDEX": torch_index or "", "UV_INDEX": torch_index or ""}
            arguments = ["pip", "install", "--python", self.python, "--no-deps", *cpu_builds]
            if not torch_index or not self.uv(*arguments, variables=only_there):
                raise BuildError(
                    "no CPU build of torch was found, and a CUDA build is never taken in its place. "
                    "Set `mirrors.torch` in the site, or put the wheel in pip's find-links"
                )
        if not self.install(*self._requirements("lock", [pin for pin in pins if "+cpu" not in pin])):
            raise BuildError(
                "the locked packages did not install. Check `mirrors.pypi` in the site, or `pip config list`"
            )
        if (vendor := self.plan["vendor_packages"]) and not self.install(*vendor):
            raise BuildError(f"{', '.join(vendor)} did not install. Add the vendor's index to `mirrors.extra_indexes`")

    def _requirements(self, name: str, pins: list[str]) -> list[str]:
        path = Path(tempfile.gettempdir(), f"{name}.txt")
        path.write_text("".join(f"{pin}\n" for pin in pins))
        return ["--quiet"] * (not pins) + ["-r", str(path)]

    def install_source(self, source: dict[str, Any]) -> None:
        if source["install"] == "path":
            say(f"Unpacking {source['name']}")
            _unpack(source["archive"], self.root / "sources" / source["name"])
            return
        interpreter = subprocess.check_output([self.python, "-c", "import sys; print(sys.version_info[:2])"], text=True)
        key = hashlib.sha256(f"{source['cache_key']} {interpreter}".encode()).hexdigest()[:16]
        cached = Path(self.plan["wheel_cache"], f"{source['name']}-{key}")
        if cached.is_dir():
            say(f"Reusing the wheel of {source['name']}")
        else:
            say(f"Building {source['name']}")
            self._build_into_cache(source, cached)
        if not self.install("--reinstall", *map(str, cached.glob("*.whl"))):
            raise BuildError(f"the wheel of {source['name']} did not install")

    def _build_into_cache(self, source: dict[str, Any], cached: Path) -> None:
        draft = cached.with_name(f".{uuid.uuid4().hex}")
        with tempfile.TemporaryDirectory() as scratch:
            tree = Path(scratch, "tree", source["name"])
            _unpack(source["archive"], tree)
            wheels = self._build_wheels(source, tree, Path(scratch, "built"))
            if not wheels:
                raise BuildError(f"{source['name']} did not build. Its build requirements must be in the lock")
            draft.mkdir(parents=True)
            for wheel in wheels:
                shutil.copy(wheel, draft)
        try:
            draft.rename(cached)
        except OSError:  # another stack's build got there first
            shutil.rmtree(draft)

    def _build_wheels(self, source: dict[str, Any], tree: Path, built: Path) -> list[Path]:
        if source["file"].endswith(".whl"):
            return [Path(shutil.make_archive(str(built), "zip", tree)).rename(built.with_name(source["file"]))]
        venv = self.root / "venv"
        active = {"PATH": f"{venv}/bin:{os.environ['PATH']}", "VIRTUAL_ENV": str(venv)}
        variables = {**os.environ, **active, **source["build_variables"]}
        if command := source.get("build_command"):
            built = tree / "output"
        else:
            command = [
                self.plan["uv"],
                "build",
                "--wheel",
                "--no-build-isolation",
                "--python",
                self.python,
                "--out-dir",
                str(built),
            ]
        return [] if subprocess.call(command, cwd=tree, env=variables) else list(built.glob("*.whl"))

    def finish(self) -> None:
        if (unwanted := self.plan["uninstall"]) and not self.uv("pip", "uninstall", "--python", self.python, *unwanted):
            raise BuildError(f"{', '.join(unwanted)} could not be removed")
        (self.root / ".installing").unlink()


def _unpack(archive: str, tree: Path) -> None:
    shutil.rmtree(tree, ignore_errors=True)
    with tarfile.open(archive) as opened:
        opened.extraction_filter = getattr(tarfile, "data_filter", None) and _as_our_own
        opened.extractall(tree)


def _as_our_own(member: tarfile.TarInfo, path: str) -> tarfile.TarInfo:
    """git refuses a repository that belongs to the user who packed it."""
    return tarfile.tar_filter(member, path).replace(uid=None, gid=None, uname=None, gname=None)  # type: ignore[arg-type]


def main(plan_file: str) -> None:
    builder = Builder(json.loads(Path(plan_file).read_bytes()))
    try:
        builder.create()
        builder.install_lock()
        for source in builder.plan["sources"]:
            builder.install_source(source)
        builder.finish()
    except BuildError as error:
        sys.exit(f"Error: {error}.")


if __name__ == "__main__":
    main(sys.argv[1])
