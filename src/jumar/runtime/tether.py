"""Run one command, and end every process it started once it exits or the controller is gone.

The command arrives as one line of JSON on standard input, so no secret is in an argument list. That pipe closes when
the controller dies; a cut link closes nothing, so both sides also send a sign of life each second.
Runs on a bare host's Python 3.8.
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
import time
from pathlib import Path
from typing import Any

HEARTBEAT, FAREWELL = b"\x06\n", b"\x03\n"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_GRACE_SECONDS = 3
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_SOURCE_SCRIPTS = 'scripts=("$@"); set --; for s in "${scripts[@]}"; do source "$s" >&2; done; exec env -0'


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, value, 0, 0, 0)


def _environment(command: dict[str, Any]) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if name not in command["unset"]}
    if scripts := command["scripts"]:
        if missing := [script for script in scripts if not Path(script).is_file()]:
            raise FileNotFoundError(f"there is no {missing[0]} to source")
        argv = ["bash", "-c", _SOURCE_SCRIPTS, "-", *scripts]
        listing = subprocess.check_output(argv, stdin=subprocess.DEVNULL, env=variables)
        variables = dict(os.fsdecode(entry).split("=", 1) for entry in listing.split(b"\0") if b"=" in entry)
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


def _supervise(command: dict[str, Any], scratch: Path) -> int:
    stop: list[int] = []
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda received, _: stop.append(received))
    if command["open_files"]:
        _raise_open_files(command["open_files"])
    child = subprocess.Popen(
        command["argv"],
        cwd=command["cwd"] or scratch,
        env={"TMPDIR": str(scratch), **_environment(command), "JUMAR_SCRATCH": str(scratch)},
        stdin=subprocess.DEVNULL,
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )
    heard = time.monotonic()
    while not stop:
        if select.select([0], [], [], 0.02)[0]:
            heard = time.monotonic()
            if not _controller_spoke():
                break
        elif command["patience"] and time.monotonic() - heard > command["patience"]:
            break
        pid, status = os.waitpid(-1, os.WNOHANG)  # also reaps the orphans that were handed to us
        if pid == child.pid:
            return _exit_code(status)
    return 128 + signal.SIGTERM


def _controller_spoke() -> bool:
    try:
        return bool(os.read(0, 4096))
    except OSError:
        return False


def _exit_code(status: int) -> int:
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


def _tell(sign: bytes) -> None:
    with contextlib.suppress(OSError):
        os.write(1, sign)


def _guard(twin: int, beating: bool) -> int:
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: os.kill(twin, signal.SIGTERM))
    if beating:
        signal.signal(signal.SIGALRM, lambda *_: _tell(HEARTBEAT))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 1)
    status = os.waitpid(twin, 0)[1]
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    return _exit_code(status)


def _keep_logs(scratch: Path, wanted: dict[str, str]) -> None:
    for pattern, destination in wanted.items():
        for folder in sorted(scratch.glob(pattern))[:1]:
            with contextlib.suppress(OSError):
                shutil.copytree(folder, destination, dirs_exist_ok=True)


def main() -> int:
    if not (line := sys.stdin.buffer.readline()):
        return 1
    command, code = json.loads(line), 127
    # Ray's socket paths must fit in 107 bytes, which a user's TMPDIR may not allow.
    scratch = Path("/tmp", f"jumar-{command['scratch'] or os.urandom(6).hex()}")
    scratch.mkdir(mode=0o700)
    try:
        twin = os.fork()  # if either of the two is killed, the other cleans up
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # a process that detaches itself stays our descendant
        if not twin:
            _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        code = _guard(twin, bool(command["patience"])) if twin else _supervise(command, scratch)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"Error: the command could not start: {error}", file=sys.stderr)
    finally:
        _end_descendants()
        _keep_logs(scratch, command["logs"] if code else {})
        shutil.rmtree(scratch, ignore_errors=True)
    signal.setitimer(signal.ITIMER_REAL, 0)
    _tell(FAREWELL)
    return code


if __name__ == "__main__":
    sys.exit(main())
