"""The host layer, on real ssh hosts."""

import json
import os
import subprocess
import sys

import pytest
from support.hosts import bare_hosts, require, start_sshd
from support.npu import HOLDER_PID, write_npu_tools
from support.waiting import alive, wait_for

pytestmark = pytest.mark.slow

FAULTS = {"npu2": "busy", "npu3": "link_down"}
CONTROLLER = """
from pathlib import Path
from jumar.cluster.command import Command
from jumar.cluster.process import Process
from jumar.config.project import Project
process = Process(Project(Path.cwd()).site("cluster").value, Command("npu1", ["sh", "-c", "setsid sleep 777 & wait"]))
print(process.wait(), process.is_unreachable)
"""
PLACING = """
from pathlib import Path
from jumar.config.project import Project
from jumar.config.setup import load_setup
from jumar.envs.placement import Placement
project = Project(Path.cwd())
with Placement(load_setup(project, "smoke", project.site("cluster")), 2, 0) as placement:
    print(*placement.place().addresses)
"""


@pytest.fixture
def cluster(workspace, tmp_path):
    require("sshd", "ssh")

    def path_of(host):
        tools = write_npu_tools(tmp_path / host.name, 8, FAULTS.get(host.name), host=int(host.name[3:]))
        return f"{tools}:{os.defpath}"

    with bare_hosts(tmp_path / "hosts", 6) as (workspace.prefix, hosts):
        yield hosts, start_sshd(tmp_path / "hosts", hosts, path_of)


def test_doctor_names_every_fault_at_once(workspace, cluster):
    hosts, site = cluster
    workspace.site("cluster", **site, device="A2", devices_per_node=8, ascend_home="/tmp/Ascend")
    for host in hosts:
        version = "24.1.0" if host.name == "npu4" else "25.2.0"
        host.start("mkdir", "-p", "/tmp/Ascend/driver").wait()
        host.start("sh", "-c", f"echo Version={version} > /tmp/Ascend/driver/version.info").wait()
    (workspace.root / "results").mkdir()
    hosts[4].start("mount", "-t", "tmpfs", "own", workspace.root / "results").wait()
    hosts[4].start("mount", "-t", "tmpfs", "-o", "size=1m", "small", "/dev/shm").wait()
    hosts[5].processes("sshd")[0].kill()

    report = json.loads(workspace.run("jumar", "doctor", "--site=cluster", "--json", code=1).stdout)
    said = {host.name: " ".join(p["cause"] for p in report["problems"] if p["host"] == host.name) for host in hosts}
    assert said["npu1"] == ""
    assert f"pid {HOLDER_PID}" in said["npu2"]
    assert "The link is down on device 7" in said["npu3"]
    assert "the NPU driver is 24.1.0, and on the other hosts 25.2.0" in said["npu4"]
    assert "is not shared" in said["npu5"]
    assert "/dev/shm has 1 MB free" in said["npu5"]
    assert "Connection refused" in said["npu6"]


def test_a_host_that_cannot_reach_the_head_is_named(workspace, cluster):
    hosts, site = cluster
    workspace.site("cluster", **site)
    hosts[2].start("/usr/sbin/ip", "route", "add", "unreachable", hosts[0].address).wait()
    said = workspace.run("jumar", "doctor", "--site=cluster", code=1).stdout
    assert "On npu3: npu1 cannot be reached" in said
    assert "5 of 6 hosts are fit" in said


def test_a_head_that_none_can_reach_gives_way_to_a_spare(workspace, cluster):
    hosts, site = cluster
    workspace.site("cluster", **site | {"hosts": ["npu[1-3]"]})
    for host in hosts[1:3]:
        host.start("/usr/sbin/ip", "route", "add", "unreachable", hosts[0].address).wait()
    assert workspace.run(sys.executable, "-c", PLACING).stdout == "npu2 npu3\n"


def test_both_sides_of_a_cut_link_give_up(workspace, cluster):
    [host, *_], site = cluster
    workspace.site("cluster", **site, supervision={"lost_seconds": 2})
    with workspace.start(sys.executable, "-c", CONTROLLER, stdout=subprocess.PIPE) as controller:
        sleeper = wait_for(lambda: [p for p in host.processes() if p.info["cmdline"] == ["sleep", "777"]])
        host.link("down")
        assert controller.communicate()[0] == "255 True\n"
    assert not alive(sleeper)
