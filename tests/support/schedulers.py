"""A real Slurm, a real Ray cluster and pods, on test hosts. Each yields the site settings that use it."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.hosts import LOGIN_ADDRESS, require, start_sshd
from support.waiting import wait_for

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# With statistics off, Ray's job server still asks the cloud metadata services where it runs.
NO_METADATA_PROBE = """
import sys
if any("dashboard" in word for word in sys.orig_argv):
    from ray._common.usage import usage_lib
    assert usage_lib.get_cloud_from_metadata_requests
    usage_lib.get_cloud_from_metadata_requests = lambda: "unknown"
"""


@contextmanager
def ssh(workspace, folder, hosts, python):
    require("sshd", "ssh")
    yield start_sshd(folder, hosts)


@contextmanager
def slurm(workspace, folder, hosts, python):
    require("slurmctld", "slurmd", "salloc", "munged")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    (folder / "state").mkdir()
    nodes = "".join(f"NodeName={host.name} NodeAddr={host.address} CPUs=1\n" for host in hosts)
    with ExitStack() as cleanup:
        sockets = cleanup.enter_context(tempfile.TemporaryDirectory(dir="/run"))  # its path must be short
        (folder / "slurm.conf").write_text(f"""
ClusterName=test
SlurmctldHost={socket.gethostname().partition(".")[0]}({LOGIN_ADDRESS})
AuthInfo=socket={sockets}/munge
SlurmUser=root
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdPidFile=/tmp/slurmd.pid
SlurmdSpoolDir=/tmp/slurmd
SlurmdLogFile={folder}/%n/slurmd.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
ReturnToService=2
{nodes}PartitionName=all Nodes=ALL Default=YES State=UP
""")
        workspace.variables |= {"SLURM_CONF": str(folder / "slurm.conf")}
        munged = ["--foreground", "--force", f"--key-file={folder}/munge.key", f"--socket={sockets}/munge"]
        munged += [f"--pid-file={folder}/munged.pid", f"--seed-file={folder}/seed", f"--origin={LOGIN_ADDRESS}"]
        for program, arguments in {"munged": munged, "slurmctld": ["-D"]}.items():
            daemon = cleanup.enter_context(workspace.start(shutil.which(program), *arguments, **QUIET))
            cleanup.callback(daemon.terminate)
            wait_for(Path(sockets, "munge").exists)
        for host in hosts:
            host.start("slurmd", "-D", env=os.environ | workspace.variables, **QUIET)
        wait_for(lambda: slurm_says(workspace, "sinfo", "--Node", "--format=%t") == ["idle"] * len(hosts))
        yield {"kind": "slurm", "slurm_options": ["--partition=all"]}
        wait_for(lambda: not slurm_says(workspace, "squeue"))


def slurm_says(workspace, program, *arguments):
    return workspace.run(shutil.which(program), "--noheader", *arguments).stdout.split()


@contextmanager
def ray(workspace, folder, hosts, python):
    (folder / "sitecustomize.py").write_text(NO_METADATA_PROBE)
    (environment := folder / "env").symlink_to(python.parents[1])  # Ray cannot start from a path with a space
    secret = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "of-the-cluster"}
    variables = secret | {"PATH": f"{environment}/bin:{os.defpath}", "PYTHONPATH": str(folder), "HOME": str(folder)}
    variables["RAY_USAGE_STATS_ENABLED"] = "0"
    head = hosts[0].address
    for host in hosts:
        role = ["--head", f"--dashboard-host={head}"] if host is hosts[0] else [f"--address={head}:6379"]
        options = [f"--node-ip-address={host.address}", "--num-cpus=1", "--object-store-memory=100000000"]
        start = ["python", "-m", "ray.scripts.scripts", "start", "--disable-usage-stats", *role, *options]
        assert host.start(*start, env=variables, **QUIET).wait() == 0
    workspace.variables |= {"RAY_AUTH_TOKEN": secret["RAY_AUTH_TOKEN"]}
    yield {"kind": "ray", "ray_address": f"http://{head}:8265"}
    wait_for(lambda: not any(host.processes("ray::_hold") for host in hosts))
    assert all(host.processes("raylet") for host in hosts)


def start_pods(workspace, hosts, *targets):
    argv = [Path(sys.executable).with_name("jumar"), "node", "--site", "cluster", *targets]
    return [host.start(*argv, cwd=workspace.root) for host in hosts]


@contextmanager
def pods(workspace, folder, hosts, python):
    workspace.site("cluster", kind="pods")
    start_pods(workspace, hosts)
    yield {"kind": "pods"}
