"""A finished workflow against a one-rule one: `python benchmarks/noop.py`, in a project where `make run` has ended."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = Path(sys.executable).parent
RUNS = 15


def seconds(argv, folder):
    began = time.perf_counter()
    done = subprocess.run([PROGRAMS / argv[0], *argv[1:]], cwd=folder, capture_output=True, text=True, check=True)
    assert argv[0] == "jumar" or "Nothing to be done" in done.stdout + done.stderr, "run `make run` first"
    return time.perf_counter() - began


with tempfile.TemporaryDirectory() as peer:
    Path(peer, "Snakefile").write_text('rule one:\n    output: "done"\n    shell: "touch done"\n')
    subprocess.run([PROGRAMS / "snakemake", "--cores=1"], cwd=peer, capture_output=True, check=True)
    commands = {
        "one-rule workflow": (["snakemake", "--cores=1"], peer),
        "snakemake all_smoke": (["snakemake", "all_smoke"], "."),
        "jumar status smoke": (["jumar", "status", "smoke"], "."),
        "jumar show glm5": (["jumar", "show", "glm5", "--site=ascend-cluster"], "."),
        "jumar --help": (["jumar", "--help"], "."),
    }
    rounds = [[seconds(*command) for command in commands.values()] for _ in range(RUNS)]
medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
for name, median in zip(commands, medians, strict=True):
    print(f"{name:22} {median:.2f} s  {median / medians[0]:.2f}x")
