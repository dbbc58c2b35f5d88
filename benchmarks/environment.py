"""Build the `cpu` environment with Jumar and with pip, both with warm caches. Run it where `make run` has ended.

Both install the same lock into a new virtual environment, and then import what the stack lists.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

from jumar.config.project import Project

PROGRAMS = Path(sys.executable).parent


def seconds(*commands, folder):
    began = time.perf_counter()
    for argv in commands:
        done = subprocess.run(argv, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    return time.perf_counter() - began


with tempfile.TemporaryDirectory(dir="results") as scratch:  # on the disk of the real one
    folder, project = Path(scratch).resolve(), Project(Path.cwd())
    pins = ["--no-deps", "--requirement", project.path("envs/cpu.lock")]
    seconds([PROGRAMS / "jumar", "init", "."], [PROGRAMS / "pip", "wheel", "--wheel-dir=wheels", *pins], folder=folder)
    ours = seconds([PROGRAMS / "snakemake", "env_smoke"], folder=folder)
    pip = seconds(
        [sys.executable, "-m", "venv", "venv"],
        ["venv/bin/pip", "install", "--no-index", "--find-links=wheels", *pins],
        ["venv/bin/python", "-c", f"import {', '.join(project.stack('cpu').value.imports)}"],
        folder=folder,
    )
figure("snakemake env_smoke", ours, "s")
figure("pip, from wheels on disk / snakemake env_smoke", pip / ours, "x", at_least=3)
