"""Checking and starting 2 and 32 ssh hosts. As root: `python benchmarks/hosts.py`.

The hosts are namespaces of this machine, so they share its cores. `--ray PYTHON` also starts a real Ray on them.
"""

import argparse
import os
import shlex
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.hosts import bare_hosts, start_sshd  # noqa: E402
from support.npu import write_npu_tools  # noqa: E402
from support.project import Workspace  # noqa: E402

from jumar.cluster import npu  # noqa: E402
from jumar.cluster.command import Command  # noqa: E402
from jumar.cluster.process import Process  # noqa: E402
from jumar.config.project import Project  # noqa: E402

DEVICES = 8


def timed(label, work):
    began, busy = time.perf_counter(), sum(psutil.cpu_times()[:3])
    work()
    print(f"  {label:44} {time.perf_counter() - began:6.2f} s  ({sum(psutil.cpu_times()[:3]) - busy:.1f} CPU s)")


def start_on_hosts(python):
    """Runs on the login node. Ends when every host runs its command, or when all have joined Ray."""
    site = Project(Path.cwd()).site("cluster").value
    commands = [Command(host, ["sh", "-c", "echo up; exec sleep 600"]) for host in site.hosts]
    if python:
        node = [python, "-m", "jumar.runtime.ray_node", "--head=192.0.2.1:6379", "--resource=NPU", "--devices=1"]
        node += [f"--nodes={len(commands)}", "--object-store-bytes=80000000"]
        variables = {
            "PYTHONPATH": str(ROOT / "src"),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_TOKEN": os.urandom(8).hex(),
        }
        commands = [
            Command(host, [*node, f"--address=192.0.2.{n}", *["--", "echo", "up"] * (n == 1)], variables)
            for n, host in enumerate(site.hosts, 1)
        ]
    processes = []

    def start():
        processes.extend(Process(site, command) for command in commands)
        for process in processes[: 1 if python else None]:
            while "up" not in list(process.tail):
                ended = next((each for each in processes if each.wait(0) is not None), None)
                assert not ended or "up" in list(process.tail), ended.failure("The start")
                time.sleep(0.02)

    timed("start Ray, until all have joined" if python else "start a command on each", start)
    for process in processes:
        process.ask_to_stop()
    for process in processes:
        process.stop()


def measure(count, tool_seconds, ray):
    print(f"{count} hosts, with an npu-smi that takes {tool_seconds} s", flush=True)
    with tempfile.TemporaryDirectory() as scratch, bare_hosts(Path(scratch, "hosts"), count) as (login, hosts):

        def path_of(host):
            tools = write_npu_tools(Path(scratch, host.name), DEVICES, host=int(host.name[3:]))
            smi = tools / "npu-smi"
            smi.write_text(smi.read_text().replace("\n", f"\nsleep {tool_seconds}\n", 1))
            return f"{tools}:{os.defpath}"

        workspace, site = (
            Workspace.copy_to(Path(scratch, "project")),
            start_sshd(Path(scratch, "hosts"), hosts, path_of),
        )
        workspace.prefix = login
        workspace.site("cluster", **site, device="A2", devices_per_node=DEVICES)
        probes = "; ".join(map(shlex.join, npu.probes(DEVICES)))
        loop = "; ".join(shlex.join(["ssh", *site["ssh_options"], host.name, probes]) for host in hosts)
        timed("jumar doctor", lambda: workspace.run("jumar", "doctor", "--site=cluster"))
        Path(scratch, "loop").write_text(loop)
        timed("serial ssh loop over the same device probes", lambda: workspace.run("/bin/sh", Path(scratch, "loop")))
        for python in ["", *filter(None, [ray])]:
            print(workspace.run("python", __file__, f"--start={python}").stdout, end="", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ray", help="a Python with Ray, such as results/smoke/env/venv/bin/python")
    parser.add_argument("--start", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.start is not None:
        sys.exit(start_on_hosts(options.start))
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    for tool_seconds, ray in ((0, options.ray and str(Path(options.ray).absolute())), (2, None)):
        for count in (2, 32):
            measure(count, tool_seconds, ray)
