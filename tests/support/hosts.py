"""Test hosts: network namespaces on a private bridge, each with a real sshd and no route out."""

import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from support.waiting import wait_for

INTERFACE = "cluster0"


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


@contextmanager
def ssh_hosts(folder, count):
    """Yields the command prefix of the login node, and the ssh configuration that reaches npu1, npu2, ..."""
    folder.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True)
    Path("/run/sshd").mkdir(exist_ok=True)
    config = f"IdentityFile {folder}/key\nStrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nLogLevel ERROR\n"
    with ExitStack() as cleanup:
        login = cleanup.enter_context(namespace())
        _ip(f"-n {login} link add bridge0 up type bridge")
        _ip(f"-n {login} address add 192.0.2.254/24 dev bridge0")
        for number in range(1, count + 1):
            host, address = cleanup.enter_context(namespace()), f"192.0.2.{number}"
            _ip(f"-n {login} link add host{number} up master bridge0 type veth peer name {INTERFACE} netns {host}")
            _ip(f"-n {host} address add {address}/24 dev {INTERFACE}")
            _ip(f"-n {host} link set {INTERFACE} up")
            options = [
                f"ListenAddress={address}",
                f"AuthorizedKeysFile={folder}/key.pub",
                "StrictModes=no",
                f"PidFile={folder}/{host}",
            ]
            argv = [
                shutil.which("sshd"),
                "-D",
                "-f",
                "/dev/null",
                "-h",
                folder / "key",
                *(f"-o{option}" for option in options),
            ]
            cleanup.callback(cleanup.enter_context(subprocess.Popen([*inside(host), *argv])).terminate)
            wait_for((folder / host).exists)
            config += f"Host npu{number}\n  HostName {address}\n"
        (folder / "config").write_text(config)
        yield inside(login), folder / "config"
