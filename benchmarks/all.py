"""Run the benchmarks one after another, and end with each figure beside its goal. `make bench` runs this.

Peers come from the `cpu` and `lm-eval` stacks. Those that need other installs or data are options of their own scripts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import GATHER_IN

HERE, PROGRAMS = Path(__file__).parent, Path(sys.executable).parent
STACK, MODEL = Path("results/smoke/env/venv/bin/python").absolute(), Path("results/smoke/model").resolve()


def harness_python(project):
    subprocess.run([PROGRAMS / "jumar", "init", project], check=True, capture_output=True)
    (project / "config/recipes/peer.yaml").write_text("stack: lm-eval\nmodel: {hub: any/model}\n")
    subprocess.run([PROGRAMS / "snakemake", "env_peer"], cwd=project, check=True, capture_output=True)
    python = project / "results/peer/env/venv/bin/python"
    subprocess.run([PROGRAMS / "pip", "--python", python, "install", "--quiet", "lm-eval[api]", "openai"], check=True)
    return python


ARGUMENTS = {
    "commands": lambda _: [],
    "environment": lambda _: [],
    "grpo": lambda _: [],
    "check": lambda _: ["speed", "--python", STACK],
    "prepare": lambda _: ["--runs=1", "dapo"],
    "quantize": lambda _: ["smol", "medium", "--cache=warm", "--smol", MODEL, "--torch", STACK],
    "diagnose": lambda _: ["ranks", "errors"],
    "evaluate": lambda scratch: ["--peers", harness_python(scratch / "harness")],
    "report": lambda _: [],
    "store": lambda _: [],
    "limits": lambda _: [],
    "hosts": lambda _: [],
    "supervision": lambda _: [],
}
NEED_ROOT = {"hosts", "supervision"}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(ARGUMENTS)}; all if unset")
names = parser.parse_args().names or [name for name in ARGUMENTS if name not in NEED_ROOT or os.geteuid() == 0]
if unknown := set(names) - ARGUMENTS.keys():
    parser.error(f"there is no benchmark {min(unknown)}")
failed = []
with tempfile.TemporaryDirectory() as scratch:
    (gathered := Path(scratch, "figures")).touch()
    for name in names:
        print(f"\n## {name}, at a load of {os.getloadavg()[0]:.1f}", flush=True)
        argv = [sys.executable, HERE / f"{name}.py", *ARGUMENTS[name](Path(scratch))]
        if subprocess.run(argv, env=os.environ | {GATHER_IN: str(gathered)}).returncode:
            failed.append(name)
    print("\n## All figures", *map(json.loads, gathered.read_text().splitlines()), sep="\n")
sys.exit(f"These did not finish: {', '.join(failed)}" if failed else 0)
