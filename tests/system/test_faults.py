"""One real run on two ssh hosts, struck by one fault after another."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest
from support.hosts import INTERFACE, bare_hosts, require, start_sshd
from support.project import Workspace, manifest
from support.waiting import alive, wait_for

from jumar.store.files import read_json_lines
from jumar.train.checkpoints import last_complete
from jumar.train.metrics import LiveMetrics

pytestmark = pytest.mark.slow

COMMAND = ("--profile", "cluster", "train_struck")
RUNTIME = Path(__file__).parents[2] / "src"
KNOCK = """
import socket, sys
def answers(address, port):
    with socket.socket() as probe:
        probe.settimeout(0.1 if address == sys.argv[2] else 5)
        return probe.connect_ex((address, int(port))) == 0
print([sum(answers(address, port) for port in sys.argv[3:]) for address in sys.argv[1:3]])
"""


@dataclass
class Scene:
    login: Workspace
    hosts: list
    run: Path
    snakemake: subprocess.Popen = None

    def launch(self):
        self.snakemake = self.login.start("snakemake", *COMMAND)

    def ours(self, word, hosts=None):
        found = [process for host in hosts or self.hosts for process in host.processes(word)]
        return [process for process in found if alive([process]) and "RUN" in variables_of(process)]

    def head(self):
        return next(host for host in self.hosts if host.processes("verl.trainer.main_ppo"))

    def follower(self):
        return next(h for h in self.hosts if h is not self.head() and h.processes("ray::WorkerDict"))

    def attempts(self):
        return read_json_lines(self.run / "attempts.jsonl")

    def wait_until(self, condition):
        wait_for(lambda: condition() or self.snakemake.poll() is not None, 600)
        assert condition(), "the run has ended"

    def wait_for_progress(self):
        """Until there is a new checkpoint, and a step after it that a fault will undo."""
        before = last_complete(self.run)
        self.wait_until(lambda: before < last_complete(self.run) < self.latest_step())

    def latest_step(self):
        return max((row["step"] for row in LiveMetrics(self.run).new_rows()), default=0)

    @contextmanager
    def setback(self, kind):
        before = len(self.attempts())
        yield
        self.wait_until(lambda: len(self.attempts()) > before)
        assert self.attempts()[before]["failure"]["kind"] == kind


def variables_of(process):
    try:
        return process.environ()
    except psutil.Error:
        return {}


def kill_worker(scene):
    with scene.setback("ray_cluster"):
        scene.follower().processes("ray::WorkerDict")[0].kill()


def kill_helper(scene):
    with scene.setback("ray_cluster"):
        next(p for host in scene.hosts for p in host.processes("ray::AgentLoopWorker")).kill()


def kill_head(scene):
    with scene.setback("ray_cluster"):
        scene.ours("/gcs_server ")[0].kill()


def freeze_worker(scene):
    with scene.setback("hang"):
        scene.follower().processes("ray::WorkerDict")[0].suspend()


def kill_while_saving(scene):
    whole, worker = last_complete(scene.run), scene.follower().processes("ray::WorkerDict")[0]
    with scene.setback("ray_cluster"):
        while not any(scene.run.glob(f"checkpoints/global_step_{whole + 2}/actor/*")):
            time.sleep(0.001)
        worker.kill()
    scene.wait_until((scene.run / f"checkpoints/incomplete_{whole + 2}").exists)
    assert last_complete(scene.run) == whole


def cut_link(scene):
    host = scene.follower()
    with scene.setback("network"):
        host.link("down")
    wait_for(lambda: not scene.ours("raylet", [host]), 5)
    host.link("up")


def knock_on_another_address(scene, host):
    other = "192.0.2.99"
    host.start("/usr/sbin/ip", "address", "add", f"{other}/24", "dev", INTERFACE).wait()
    listing = subprocess.check_output([*host.prefix, "ss", "-Hltn"], text=True)
    time.sleep(1)  # a socket is fenced a moment after it opens
    ports = re.findall(r"(?:\*|0\.0\.0\.0):(\d+)", listing)
    answering = json.loads(scene.login.run("python", "-c", KNOCK, host.address, other, *ports).stdout)
    assert answering == [len(ports), 0]
    assert len(ports) > 3


def lose_host(scene):
    host = scene.follower()
    with scene.setback("network"):
        host.power_off()
    scene.wait_until(lambda: scene.ours("ray::WorkerDict", scene.hosts[2:]))
    knock_on_another_address(scene, scene.hosts[2])


def kill_supervisor(scene):
    started = scene.ours("")
    psutil.Process(scene.snakemake.pid).children()[0].kill()
    assert scene.snakemake.wait() == 1
    wait_for(lambda: not alive(started), 15)
    scene.launch()


def close_terminal_and_attach(scene):
    first, before = scene.snakemake, scene.attempts()
    for process in [psutil.Process(first.pid), *psutil.Process(first.pid).children()]:
        process.send_signal(signal.SIGHUP)
    with scene.login.start("snakemake", *COMMAND, stderr=subprocess.PIPE) as second:
        assert any("Following it" in line for line in second.stderr)
        assert any("  reward " in line for line in second.stderr)
        assert "  reward " in scene.login.status("struck", "--site=cluster")["train"]["reason"]
        assert "  reward " in scene.login.run("jumar", "logs", "struck", "--site=cluster").stdout
        assert (first.poll(), scene.attempts()) == (None, before)
        scene.login.run("jumar", "stop", "struck", "--site=cluster")
        second.communicate()
    assert (first.wait(), second.returncode, scene.ours("")) == (1, 1, [])
    scene.launch()


def poison_reward(scene):
    (poison := scene.login.root / "poison").touch()
    assert scene.snakemake.wait(300) == 1
    assert read_json_lines(scene.login.root / "events")[-1]["kind"] == "numerics"
    assert list(scene.run.glob("checkpoints/suspect_*"))
    poison.unlink()
    scene.launch()


def fill_disk(scene):
    subprocess.run(["cp", "/dev/zero", filler := scene.run / "filler"], capture_output=True)
    assert scene.snakemake.wait(300) == 1
    assert read_json_lines(scene.login.root / "events")[-1]["kind"] == "disk"
    assert scene.ours("") == []
    filler.unlink()
    scene.launch()


@contextmanager
def small_disk(folder):
    folder.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=400m", "small", folder], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def start_bystanders(host, python):
    """Somebody else's Python, and somebody else's Ray."""
    variables = {
        "PYTHONPATH": str(RUNTIME),
        "JUMAR_SCRATCH": "/tmp",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_TOKEN": "not-ours",
        "PATH": os.defpath,
    }
    sleep = [sys.executable, "-c", "import time; time.sleep(9999)"]
    options = [f"--address={host.address}", f"--head={host.address}:6379", "--resource=GPU", "--devices=1", "--nodes=1"]
    host.start(
        python, "-m", "jumar.runtime.ray_node", *options, "--object-store-bytes=100000000", "--", *sleep, env=variables
    )
    wait_for(lambda: any(process.info["cmdline"] == sleep for process in host.processes()))
    return host.processes("time.sleep") + host.processes("/raylet ") + host.processes("/gcs_server ")


def prompts_by_step(run):
    return {int(path.stem): sorted(row["input"] for row in read_json_lines(path)) for path in run.glob("rollouts/*")}


EVERY_FAULT = [
    kill_worker,
    kill_helper,
    kill_head,
    freeze_worker,
    kill_while_saving,
    cut_link,
    kill_supervisor,
    fill_disk,
]


@pytest.mark.parametrize(
    "faults",
    [
        pytest.param([lose_host], id="lost host"),
        pytest.param(EVERY_FAULT[:4], id="processes", marks=pytest.mark.full),
        pytest.param(EVERY_FAULT[4:], id="saving, link, supervisor, disk", marks=pytest.mark.full),
        pytest.param([close_terminal_and_attach, poison_reward], id="terminal, NaN", marks=pytest.mark.full),
    ],
)
def test_a_run_survives(login, two_host_recipe, stack_python, tmp_path, faults):
    require("sshd", "ssh")
    steps = 2 + (9 if close_terminal_and_attach in faults else 4) * len(faults)
    run = two_host_recipe("struck", steps)
    (login.root / "events").unlink(missing_ok=True)
    supervision = {"lost_seconds": 10, "hang_seconds": 20, "notify": ["sh", "-c", "cat >> events; echo >> events"]}
    with ExitStack() as cleanup:
        cleanup.enter_context(small_disk(run))
        login.prefix, hosts = cleanup.enter_context(bare_hosts(tmp_path / "hosts", 2 + (lose_host in faults)))
        login.site("cluster", **start_sshd(tmp_path / "hosts", hosts), supervision=supervision)
        bystanders = start_bystanders(hosts[0], stack_python)
        scene = Scene(login, hosts, run)
        scene.launch()
        cleanup.callback(lambda: scene.snakemake.kill())
        first_seen = {}
        for fault in faults:
            scene.wait_for_progress()
            saved, first_seen = last_complete(run), prompts_by_step(run) | first_seen
            fault(scene)
            assert last_complete(run) >= saved
        assert scene.snakemake.wait(600) == 0

        assert scene.ours("") == []
        assert alive(bystanders) == bystanders
        assert [row["step"] for row in read_json_lines(run / "metrics.jsonl")] == list(range(1, steps + 1))
        assert all(attempt["from_step"] for attempt in scene.attempts()[1:])
        assert read_json_lines(login.root / "events")[-1]["event"] == "finished"
        # A step that was trained again saw the same prompts, and no prompt came twice.
        final = prompts_by_step(run)
        assert first_seen.items() <= final.items()
        assert len({prompt for prompts in final.values() for prompt in prompts}) == 4 * steps
        if lose_host in faults:
            assert [command["host"] for command in manifest(run)["commands"]] == ["npu1", "npu3"]
