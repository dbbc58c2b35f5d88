"""Hosts from Slurm: one allocation for a job, and a job step for each command."""

import os
import subprocess
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from jumar.cluster.command import Command
from jumar.cluster.process import LOCALHOST, Process
from jumar.config.project import Loaded
from jumar.config.site import Site
from jumar.progress import log

_GRANTED = "jumar-granted"
_HOLD = f'echo {_GRANTED} "$SLURM_JOB_ID" "$SLURM_JOB_NODELIST"; exec sleep infinity'


def _ask(site: Loaded[Site], *argv: str) -> str:
    try:
        answer = subprocess.run(argv, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    except FileNotFoundError:
        raise site.fault("kind", cause=f"`{argv[0]}` is not installed here.", fix="Run on a login node.") from None
    if answer.returncode:
        raise site.fault("slurm_options", cause=f"Slurm refuses:\n{answer.stderr.strip()}")
    return answer.stdout


def _options(site: Loaded[Site], nodes: int) -> list[str]:
    # A failed node must not end the allocation before the others have given their logs.
    return ["--job-name=jumar", "--exclusive", "--no-kill", *site.value.slurm_options, f"--nodes={nodes}"]


def require_acceptance(site: Loaded[Site], nodes: int) -> None:
    """Ask whether Slurm would take the job, without queueing it."""
    if not os.environ.get("SLURM_JOB_ID"):
        _ask(site, "sbatch", "--test-only", *_options(site, nodes), "--wrap=true")


def _routes(site: Loaded[Site], job: str, node_list: str) -> dict[str, list[str]]:
    # Slurm passes our variables on, and our own environment may be built for another processor.
    own = Path(sys.executable).parent if sys.prefix != sys.base_prefix else None
    path = ":".join(folder for folder in os.get_exec_path() if Path(folder) != own)
    step = ["srun", f"--jobid={job}", "--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--export=ALL"]
    step += ["--quiet", "--nodes=1", "--ntasks=1", "--chdir=/tmp"]
    hosts = _ask(site, "scontrol", "show", "hostnames", node_list).split()
    return {host: [*step, f"--nodelist={host}", "/usr/bin/env", f"PATH={path}"] for host in hosts}


@contextmanager
def allocated(site: Loaded[Site], nodes: int, avoid: Collection[str]) -> Iterator[dict[str, list[str]]]:
    if job := os.environ.get("SLURM_JOB_ID"):  # Snakemake itself runs in an allocation
        yield _routes(site, job, os.environ["SLURM_JOB_NODELIST"])
        return
    options = _options(site, nodes)
    known = set(_ask(site, "sinfo", "--noheader", "--Node", "--format=%N").split()) if avoid else set()
    if excluded := list(avoid)[::-1][: max(0, len(known) - nodes)]:  # the worst, as far as they can be done without
        own = [option.partition("=")[2] for option in options if option.startswith("--exclude=")]
        options.append(f"--exclude={','.join([*own, *sorted(excluded)])}")
    granted: list[str] = []

    def on_line(line: str) -> None:
        if line.startswith(_GRANTED):
            granted.extend(line.split()[1:])
        elif "queued and waiting" in line:
            log.info("%s", line)

    holder = Process(Site(), Command(LOCALHOST, ["salloc", *options, "sh", "-c", _HOLD]), on_line=on_line)
    try:
        while not granted:
            if holder.wait(0.05) is not None:
                raise site.fault("slurm_options", cause="\n".join(["Slurm gave no hosts:", *holder.tail]))
        log.info("Slurm job %s has %s", *granted)
        yield _routes(site, *granted)
    finally:
        holder.stop()
