"""Create .venv from requirements.lock, with nothing but the standard library to start from."""

import compileall
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"


def main() -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("Jumar needs Python 3.11 or newer. Name one: make PYTHON=python3.11")
    sys.path.insert(0, str(ROOT / "src"))
    from jumar.runtime.pip_settings import read_pip_config, uv_settings

    if (wheels := ROOT / "bundle" / "wheels").is_dir():
        os.environ.update(PIP_NO_INDEX="true", PIP_FIND_LINKS=wheels.as_uri())
    python = VENV / "bin" / "python"
    if not (VENV / "bin" / "pip").exists():
        venv.create(VENV, with_pip=True, symlinks=True)
    lock = ROOT / "requirements.lock"
    uv_pin = next(line for line in lock.read_text().splitlines() if line.startswith("uv=="))
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", uv_pin], check=True)

    settings = uv_settings(read_pip_config(str(python)))

    def uv(*arguments: str | Path) -> None:
        subprocess.run([VENV / "bin" / "uv", *arguments], check=True, cwd=ROOT, env=os.environ | settings.variables)

    # Relocatable scripts and a relative path to the source let the project folder be moved.
    uv("venv", "--quiet", "--relocatable", "--allow-existing", "--python", os.path.realpath(sys.executable), VENV)
    install = ["pip", "install", "--quiet", "--no-deps", "--python", str(python), *settings.arguments]
    uv(*install, "--compile-bytecode", "-r", lock.name)
    uv(*install, "--no-build-isolation", "-e", ".")
    compileall.compile_dir(ROOT / "src", quiet=1)
    for link in VENV.glob("lib/python*/site-packages/*jumar.pth"):
        link.write_text(os.path.relpath(ROOT / "src", link.parent) + "\n")
    (VENV / "ready").touch()


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError:
        sys.exit("Setup failed, for the reason above. Packages come from where `pip config list` says.")
