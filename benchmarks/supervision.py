"""What supervision costs a step, and how soon it notices a death. As root, after `snakemake env_smoke model_smoke`.

`smoke` trains on one ssh host, which is a namespace of this machine: first bare, as `jumar show` prints it.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.hosts import bare_hosts, start_sshd  # noqa: E402
from support.project import Workspace  # noqa: E402
from support.waiting import wait_for  # noqa: E402

from jumar.cluster.facts import Network  # noqa: E402
from jumar.cluster.runtime_copy import publish_runtime  # noqa: E402
from jumar.rewards.file import freeze_reward  # noqa: E402
from jumar.store.job import Job  # noqa: E402
from jumar.train.launch import train_commands  # noqa: E402
from jumar.train.metrics import STEP_SECONDS, LiveMetrics  # noqa: E402

STEPS = 7


def steps_of(run):
    return [row[STEP_SECONDS] for row in LiveMetrics(run).new_rows()]


def bare_steps(plan, host):
    job = Job(plan.steps["train"], plan.setup)
    job.folder.mkdir(parents=True)
    freeze_reward(job)
    publish_runtime(plan.setup.results)
    [command] = train_commands(plan.setup, job.step, Network({host.name: host.address}, ["6379"]), 0, "token", "bare")
    variables = command.variables | {name: ":".join(paths) for name, paths in command.search_paths.items()}
    variables |= {"JUMAR_SCRATCH": "/tmp", "PATH": f"{variables['PATH']}:{os.defpath}"}
    host.start(*command.argv, cwd="/tmp", env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_for(lambda: len(steps_of(job.folder)) >= STEPS, 900)
    host.power_off()
    return steps_of(job.folder)


def seconds_until_logged(run, words, strike):
    strike()
    began = time.perf_counter()
    wait_for(lambda: words in (run / "logs/jumar.log").read_text(), 120)
    return time.perf_counter() - began


def cpu_seconds(processes):
    return sum(sum(process.cpu_times()[:2]) for process in processes)


with tempfile.TemporaryDirectory() as scratch, bare_hosts(Path(scratch, "hosts"), 2) as (login, hosts):
    workspace = Workspace.copy_to(Path(scratch, "project"))
    workspace.prefix = login
    for stage in ("env", "model"):
        (workspace.root / "results/store").mkdir(parents=True, exist_ok=True)
        (workspace.root / "results/store" / stage).symlink_to(Path.cwd() / "results/store" / stage)
    workspace.site("cluster", **start_sshd(Path(scratch, "hosts"), hosts) | {"hosts": ["npu2"]})
    workspace.edit("config/recipes/smoke.yaml", "save_freq: 5", "save_freq: 99")
    workspace.snakemake("data_smoke")
    plan = workspace.plan("smoke", "cluster")
    run = plan.steps["train"].folder(plan.setup.results)
    bare = bare_steps(plan, hosts[0])
    run.rename(run.with_name("bare"))

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with workspace.start("snakemake", "--profile=cluster", "train_smoke", **quiet) as snakemake:
        wait_for(lambda: steps_of(run), 900)
        controller = psutil.Process(snakemake.pid)
        ours = [controller, *controller.children(recursive=True), *hosts[1].processes("HEARTBEAT")]
        began, used = time.perf_counter(), cpu_seconds(ours)
        wait_for(lambda: len(steps_of(run)) >= STEPS, 900)
        share = (cpu_seconds(ours) - used) / (time.perf_counter() - began)
        supervised = steps_of(run)
        worker = seconds_until_logged(run, "Taking the run down", hosts[1].processes("ray::WorkerDict")[0].kill)
        wait_for(lambda: hosts[1].processes("/raylet ") and len(list(run.glob("logs/*/npu2/training.log"))) > 1, 120)
        host = seconds_until_logged(run, "has fallen silent", hosts[1].power_off)
        snakemake.kill()

print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
for name, steps in (("bare", bare), ("supervised", supervised)):
    print(f"{name:10} {statistics.mean(steps[1:STEPS]):.2f} s a step: {[round(each, 1) for each in steps[1:STEPS]]}")
print(f"Supervision uses {share:.1%} of one core")
print(f"A killed worker is noticed after {worker:.1f} s, a dead host after {host:.1f} s")
