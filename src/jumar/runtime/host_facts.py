"""Print what a host has, as one line of JSON. Runs on a bare host's Python 3.8."""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import re
import shutil
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

_SIOCGIFADDR = 0x8915
_PROBE_SECONDS, _PROBES_AT_ONCE = 30, 16
_LIST_PACKAGES = """
from importlib.metadata import distributions
print(*{f"{each.metadata['Name']}=={each.version}" for each in distributions()})
"""


def _version_in(files: list[Path]) -> str | None:
    for path in files:
        with contextlib.suppress(OSError):
            if found := re.search(r"^version=(\S+)", path.read_text(), re.I | re.M):
                return found[1]
    return None


def addresses() -> dict[str, str]:
    found = {}
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):  # an interface without an IPv4 address
                reply = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("256s", name.encode()))
                found[name] = socket.inet_ntoa(reply[20:24])
    return found


def _free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        sockets = [held.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("", 0))
        return [each.getsockname()[1] for each in sockets]


def _loads(library: str) -> bool:
    # The loader searches for a preloaded name as it will at run time, and complains if it finds none.
    return not subprocess.run(["env", f"LD_PRELOAD={library}", "true"], capture_output=True).stderr


def _free_bytes(folder: str) -> int | None:
    try:
        return shutil.disk_usage(folder).free
    except OSError:
        return None


def _port_is_taken(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("", port))
        except OSError:
            return True
    return False


def _why_unreachable(address: str, port: int) -> str | None:
    try:
        socket.create_connection((address, port), timeout=5).close()
    except OSError as error:
        return str(error)
    return None


def _run_all(commands: list[list[str]], home: Path) -> list[tuple[int, str]]:
    """The driver does not put hccn_tool on the path."""
    path = ":".join([*os.get_exec_path(), "/usr/local/bin", "/usr/local/sbin", str(home / "driver/tools")])
    results = [(127, "not installed")] * len(commands)

    def run(numbers: range) -> None:
        for number in numbers:
            if program := shutil.which(commands[number][0], path=path):
                try:
                    done = subprocess.run([program, *commands[number][1:]], capture_output=True, timeout=_PROBE_SECONDS)
                    results[number] = done.returncode, (done.stdout + done.stderr).decode(errors="replace")
                except (OSError, subprocess.TimeoutExpired) as error:
                    results[number] = 124, str(error)

    shares = [range(first, len(commands), _PROBES_AT_ONCE) for first in range(_PROBES_AT_ONCE)]
    threads = [threading.Thread(target=run, args=[share]) for share in shares if share]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return results


def _packages(python: str | None) -> list[str]:
    if not python or not shutil.which(python):
        return []
    return subprocess.run([python, "-I", "-c", _LIST_PACKAGES], capture_output=True, text=True).stdout.split()


def facts(wanted: dict[str, Any]) -> dict[str, Any]:
    home, machine = Path(wanted["ascend_home"]), os.uname().machine
    # The toolkit moved to cann/ in 8.5.
    toolkits = [home / "ascend-toolkit/latest", home / "cann"]
    return {
        "architecture": machine,
        "addresses": addresses(),
        "ports": _free_ports(2),
        "cann": _version_in([folder / f"{machine}-linux/ascend_toolkit_install.info" for folder in toolkits]),
        "driver": _version_in([home / "driver/version.info"]),
        "packages": _packages(wanted["python"]),
        "free_bytes": {folder: _free_bytes(folder) for folder in wanted["folders"]},
        "missing_files": [path for path in wanted["files"] if not Path(path).exists()],
        "missing_programs": [name for name in wanted["programs"] if not shutil.which(name)],
        "missing_libraries": [name for name in wanted["libraries"] if not _loads(name)],
        "taken_ports": [port for port in wanted["ports"] if _port_is_taken(port)],
        "head_unreachable": _why_unreachable(*wanted["head"]) if wanted["head"] else None,
        "probes": _run_all(wanted["probes"], home),
    }


def _listen(address: str) -> None:
    """Let the other hosts try this one, until we are stopped."""
    with socket.create_server((address, 0), backlog=4096) as listener:
        print(json.dumps({"listening": listener.getsockname()}), flush=True)
        while True:
            listener.accept()[0].close()


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    if "listen_on" in request:
        _listen(addresses()[request["listen_on"]])
    print(json.dumps(facts(request)))
