"""Keep Ray on one address. Its servers listen on all of a host's, and no setting changes that.

So each of its listening sockets gets a kernel filter that drops what is sent to any other address. The sockets of
the programs that Ray runs are left alone: those may well use another network on purpose.
"""

import ctypes
import errno
import os
import socket
import struct
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

NOT_FENCED = "Ray answers on every address of this host, not only on the cluster's."
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438  # the same on every architecture
_SO_ATTACH_FILTER = 26
_LISTENING = "0A"
_SERVICES = (b"/raylet\0", b"/gcs_server\0", b"DashboardAgent", b"/agent.py")
_PARENTS_OF_WORKERS = (b"/raylet\0", b"jumar.runtime.fork_server\0")


def _program(address: str) -> bytes:
    """Classic BPF: accept what came over loopback, and IPv4 packets for the address."""
    load, jump_if_equal, finish = 0x20, 0x15, 0x06
    protocol, interface, destination = -0x1000, -0x1000 + 8, -0x100000 + 16
    steps = [
        (load, 0, 0, interface),
        (jump_if_equal, 4, 0, socket.if_nametoindex("lo")),
        (load, 0, 0, protocol),
        (jump_if_equal, 0, 3, 0x0800),
        (load, 0, 0, destination),
        (jump_if_equal, 0, 1, int.from_bytes(socket.inet_aton(address), "big")),
        (finish, 0, 0, -1),
        (finish, 0, 0, 0),
    ]
    return b"".join(struct.pack("HBBI", code, yes, no, value & 0xFFFFFFFF) for code, yes, no, value in steps)


def _system_call(*arguments: int) -> int:
    if (result := ctypes.CDLL(None, use_errno=True).syscall(*arguments)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)


def _attach(pid: int, descriptor: int, address: str) -> None:
    process = _system_call(_PIDFD_OPEN, pid, 0)
    try:
        with socket.socket(fileno=_system_call(_PIDFD_GETFD, process, descriptor, 0)) as listener:
            code = ctypes.create_string_buffer(program := _program(address))
            listener.setsockopt(
                socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", len(program) // 8, ctypes.addressof(code))
            )
    finally:
        os.close(process)


def _open_listeners() -> set[str]:
    """As /proc/PID/fd names them. The tables start with the listeners, and may go on for 100,000 connections."""
    found = set()
    for table in ("/proc/net/tcp", "/proc/net/tcp6"):
        with suppress(FileNotFoundError), Path(table).open() as lines:
            rows = takewhile(lambda row: row[3] == _LISTENING, map(str.split, islice(lines, 1, None)))
            found |= {f"socket:[{row[9]}]" for row in rows if not row[1].partition(":")[0].strip("0")}
    return found


def _children(pid: int) -> Iterator[int]:
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            yield from map(int, listing.read_text().split())


def _rays_processes() -> Iterator[int]:
    for child in _children(os.getpid()):
        yield child
        with suppress(OSError):
            if any(name in Path(f"/proc/{child}/cmdline").read_bytes() for name in _PARENTS_OF_WORKERS):
                yield from _children(child)


def _rays_sockets(pid: int, listeners: set[str]) -> list[int]:
    """A worker opens Ray's server before it runs anything else."""
    descriptors = []
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            descriptors += [int(entry.name)] * (str(entry.readlink()) in listeners)
    is_service = any(name in Path(f"/proc/{pid}/cmdline").read_bytes() for name in _SERVICES)
    return sorted(descriptors)[: None if is_service else 1]


def keep_fenced(address: str) -> None:
    """Never returns, unless this host does not allow it."""
    known: set[str] = set()
    while True:
        if (listeners := _open_listeners()) - known:
            for pid in _rays_processes():
                try:
                    for descriptor in _rays_sockets(pid, listeners):
                        _attach(pid, descriptor, address)
                except OSError as error:  # any other means that the process or the socket is gone
                    if error.errno in (errno.EPERM, errno.ENOSYS):
                        print(f"{NOT_FENCED} That needs Linux 5.6, and ptrace in a container.", file=sys.stderr)
                        return
        known = listeners
        time.sleep(0.2)
