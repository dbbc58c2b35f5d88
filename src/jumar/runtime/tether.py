"""Run one command, and end every process it started once it exits or our standard input closes.

The command arrives as one line of JSON on standard input, so no secret is in an argument list. The pipe closes
however the controller dies, on this machine or through ssh. Runs on a bare host's Python 3.8.
"""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_GRACE_SECONDS = 3
_SOURCE_SCRIPTS = 'scripts=("$@"); set --; for s in "${scripts[@]}"; do source "$s" >&2; done; exec env -0'


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _environment(command: dict[str, Any]) -> dict[str, str]:
    variables = dict(os.environ)
    if scripts := command["scripts"]:
        if missing := [script for script in scripts if not Path(script).is_file()]:
            raise FileNotFoundError(f"there is no {missing[0]} to source")
        listing = subprocess.check_output(["bash", "-c", _SOURCE_SCRIPTS, "-", *scripts], stdin=subprocess.DEVNULL)
        variables = dict(os.fsdecode(entry).split("=", 1) for entry in listing.split(b"\0") if b"=" in entry)
    for name in command["unset"]:
        variables.pop(name, None)
    variables.update(command["variables"])
    for name, folders in command["search_paths"].items():
        variables[name] = ":".join(filter(None, [*folders, variables.get(name)]))
    return variables


def _raise_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < wanted:
        print(f"The open-file limit stays at this host's hard limit of {hard}, below {wanted}.", file=sys.stderr)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(wanted, hard)), hard))


def _descendants() -> list[int]:
    children: dict[int, list[int]] = {}
    for status in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            parent = (status / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(status.name))
    found = [os.getpid()]
    for pid in found:
        found += children.get(pid, [])
    return found[1:]


def _end_descendants() -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    asked: set[int] = set()
    while pids := _descendants():
        overdue = time.monotonic() > deadline
        for pid in pids if overdue else set(pids) - asked:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        asked.update(pids)
        time.sleep(0.02)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _supervise(command: dict[str, Any], scratch: str) -> int:
    stop: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: stop.append(received))
    if command["open_files"]:
        _raise_open_files(command["open_files"])
    child = subprocess.Popen(
        command["argv"],
        cwd=command["cwd"] or scratch,
        env={"TMPDIR": scratch, **_environment(command), "JUMAR_SCRATCH": scratch},
        stdin=subprocess.DEVNULL,
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    while not stop and not select.select([sys.stdin], [], [], 0.02)[0]:
        pid, status = os.waitpid(-1, os.WNOHANG)  # also reaps the orphans that were handed to us
        if pid == child.pid:
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)
    return 128 + signal.SIGTERM


def main() -> int:
    if not (line := sys.stdin.buffer.readline()):
        return 1
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a process that detaches itself stays our descendant
    # Ray's socket paths must fit in 107 bytes, which a user's TMPDIR may not allow.
    scratch = tempfile.mkdtemp(prefix="jumar-", dir="/tmp")
    try:
        return _supervise(json.loads(line), scratch)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Error: the command could not start: {error}", file=sys.stderr)
        return 127
    finally:
        _end_descendants()
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
