"""Test hosts on a private bridge with no route out. Each has its own network, name, processes and /tmp."""

import os
import shlex
import shutil
import subprocess
import sys
import uuid
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from support.waiting import alive, wait_for

INTERFACE = "cluster0"
LOGIN_ADDRESS = "192.0.2.254"


def require(*programs):
    """CI must run these tests; elsewhere they may be out of reach."""
    lacking = [name for name in ("ip", *programs) if not shutil.which(name)] + ["root"] * (os.geteuid() != 0)
    if not lacking and subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        lacking.append("network namespaces")
    if lacking:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {', '.join(lacking)}")


def _ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextmanager
def namespace():
    name = f"jumar-{uuid.uuid4().hex[:8]}"
    _ip(f"netns add {name}")
    try:
        _ip(f"-n {name} link set lo up")
        yield name
    finally:
        _ip(f"netns delete {name}")


def inside(name):
    # Unlike `ip netns exec`, this leaves /sys as it is, which a container engine needs.
    return ["nsenter", f"--net=/run/netns/{name}"]


@dataclass
class Host:
    name: str
    address: str
    init: psutil.Process
    login: str

    @property
    def prefix(self):
        return ["nsenter", f"--target={self.init.pid}", "--net", "--mount", "--uts", "--pid"]

    def start(self, *argv, cwd="/", **options):
        """It ends with the host."""
        return subprocess.Popen([*self.prefix, "env", f"--chdir={cwd}", *argv], **options)

    def processes(self, word=""):
        if not alive([self.init]):
            return []
        own = Path(f"/proc/{self.init.pid}/ns/pid").readlink()
        found = []
        for process in alive(psutil.process_iter(["cmdline"])):
            with suppress(OSError):
                if Path(f"/proc/{process.pid}/ns/pid").readlink() == own and word in " ".join(process.info["cmdline"]):
                    found.append(process)
        return found

    def link(self, state):
        _ip(f"-n {self.login} link set to-{self.name} {state}")

    def power_off(self):
        self.link("down")  # first, so that no connection is closed politely
        self.init.kill()


def _boot(folder, name):
    """What is in /tmp now stays shared, since the tests' own files are there."""
    (own := folder / name / "tmp").mkdir(parents=True)
    lines = ["set -e", f"echo {name} > /proc/sys/kernel/hostname", f"mount --bind {folder}/hosts /etc/hosts"]
    for path in {Path(*each.parts[:3]) for each in map(Path, [folder, __file__, sys.prefix]) if each.parts[1] == "tmp"}:
        (own / path.name).mkdir()
        lines.append(shlex.join(["mount", "--rbind", str(path), str(own / path.name)]))
    lines += [f"mount --rbind {own} /tmp", f"touch {folder}/{name}/up", "while true; do sleep 1000 & wait; done"]
    return ["unshare", "--mount", "--uts", "--pid", "--mount-proc", "--kill-child", "bash", "-c", "\n".join(lines)]


@contextmanager
def bare_hosts(folder, count):
    """Yields the command prefix of the login node, and the hosts npu1, npu2, ..."""
    folder.mkdir()
    addresses = {f"npu{number}": f"192.0.2.{number}" for number in range(1, count + 1)}
    (folder / "hosts").write_text("127.0.0.1 localhost\n" + "".join(f"{a} {name}\n" for name, a in addresses.items()))
    with ExitStack() as cleanup:
        login, hosts = cleanup.enter_context(namespace()), []
        _ip(f"-n {login} link add bridge0 up type bridge")
        _ip(f"-n {login} address add {LOGIN_ADDRESS}/24 dev bridge0")
        for name, address in addresses.items():
            net = cleanup.enter_context(namespace())
            _ip(f"-n {login} link add to-{name} up master bridge0 type veth peer name {INTERFACE} netns {net}")
            _ip(f"-n {net} address add {address}/24 dev {INTERFACE}")
            _ip(f"-n {net} link set {INTERFACE} up")
            machine = cleanup.enter_context(subprocess.Popen([*inside(net), *_boot(folder, name)]))
            cleanup.callback(machine.kill)
            wait_for((folder / name / "up").exists)
            hosts.append(Host(name, address, psutil.Process(machine.pid).children()[0], login))
        yield inside(login), hosts


def start_sshd(folder, hosts, path_of=lambda host: os.defpath):
    """Returns the site settings that reach the hosts."""
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    config = f"IdentityFile {folder}/key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
    for host in hosts:
        options = [f"ListenAddress={host.address}", f"AuthorizedKeysFile={folder}/key.pub", "StrictModes=no"]
        # An empty home keeps this machine's shell start-up files out of it.
        options += [f"PidFile={folder}/{host.name}/sshd", f"SetEnv=PATH={path_of(host)} HOME={folder}/{host.name}"]
        host.start(shutil.which("sshd"), "-f", "/dev/null", "-h", folder / "key", *(f"-o{o}" for o in options)).wait()
        wait_for((folder / host.name / "sshd").exists)
        config += f"Host {host.name}\n  HostName {host.address}\n"
    (folder / "config").write_text(config)
    return {"kind": "ssh", "hosts": [f"npu[1-{len(hosts)}]"], "ssh_options": ["-F", str(folder / "config")]}
