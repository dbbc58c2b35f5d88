"""Print what a host has, as one line of JSON. Runs on a bare host's Python 3.8."""

from __future__ import annotations

import contextlib
import fcntl
import json
import platform
import re
import shutil
import socket
import struct
import subprocess
import sys
from pathlib import Path
from typing import Any

_SIOCGIFADDR = 0x8915


def _version_in(files: list[Path]) -> str | None:
    for path in files:
        with contextlib.suppress(OSError):
            if found := re.search(r"^version=(\S+)", path.read_text(), re.I | re.M):
                return found[1]
    return None


def _addresses() -> dict[str, str]:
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


def facts(wanted: dict[str, Any]) -> dict[str, Any]:
    home, machine = Path(wanted["ascend_home"]), platform.machine()
    # The toolkit moved to cann/ in 8.5.
    toolkits = [home / "ascend-toolkit/latest", home / "cann"]
    return {
        "architecture": machine,
        "addresses": _addresses(),
        "ports": _free_ports(2),
        "cann": _version_in([folder / f"{machine}-linux/ascend_toolkit_install.info" for folder in toolkits]),
        "driver": _version_in([home / "driver/version.info"]),
        "missing_files": [path for path in wanted["files"] if not Path(path).exists()],
        "missing_programs": [name for name in wanted["programs"] if not shutil.which(name)],
        "missing_libraries": [name for name in wanted["libraries"] if not _loads(name)],
    }


if __name__ == "__main__":
    print(json.dumps(facts(json.loads(sys.argv[1]))))
