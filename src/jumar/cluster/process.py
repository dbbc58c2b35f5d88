"""A command that runs on this machine or through ssh, and can never outlive the controller."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from jumar.cluster.command import Command
from jumar.config.site import Site
from jumar.errors import JumarError, fault
from jumar.secrets import redact
from jumar.store.job import Job

LOCALHOST = "localhost"
_SSH = ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", "-o", "ServerAliveInterval=15"]
_STOP_SECONDS = 20
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FRAME = re.compile(r'^\s+(File "|\^+$|[~^]+$)|^Traceback|^Set the environment variable HYDRA')


def host_python(site: Site, in_container: bool = False) -> str:
    return sys.executable if site.kind == "local" and not in_container else "python3"


def script_argv(python: str, module: str) -> list[str]:
    """Run one of the stand-alone runtime modules on a host that may not see any of our files."""
    return [python, "-I", "-c", files("jumar.runtime").joinpath(f"{module}.py").read_text()]


def _launcher(site: Site, command: Command) -> list[str]:
    argv = [*command.container, *script_argv(host_python(site, bool(command.container)), "tether")]
    if site.kind == "ssh":
        return ["ssh", *site.ssh_options, *_SSH, command.host, shlex.join(["exec", *argv])]
    return argv


class Process:
    def __init__(
        self,
        site: Site,
        command: Command,
        log_file: Path | None = None,
        lock: int | None = None,
        on_line: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.host, self.log_file = command.host, log_file
        self.tail: deque[str] = deque(maxlen=200)
        launcher = _launcher(site, command)
        try:
            self._child = subprocess.Popen(
                launcher,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                start_new_session=True,  # Ctrl-C reaches the controller, which then stops things in order
                pass_fds=[lock] if lock is not None and not command.container else [],
            )
        except FileNotFoundError:
            raise fault(launcher[0], "This program is not installed here, and the site needs it.") from None
        assert self._child.stdin
        self._reader = threading.Thread(target=self._copy_output, args=[on_line], daemon=True)
        self._reader.start()
        with suppress(BrokenPipeError):  # its exit code and output say why
            self._child.stdin.write(json.dumps(vars(command)).encode() + b"\n")
            self._child.stdin.flush()

    def wait(self, seconds: float | None = None) -> int | None:
        """The exit code, or None if it still runs after that long."""
        try:
            code = self._child.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        self._reader.join(1)
        return code

    def ask_to_stop(self) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError):
            self._child.stdin.close()

    def stop(self) -> None:
        self.ask_to_stop()
        if self.wait(_STOP_SECONDS) in (None, -signal.SIGKILL):  # the tether could not clean up
            with suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self.wait()

    def failure(self, what: str) -> JumarError:
        code = self._child.returncode
        killed = " (killed: perhaps out of memory)" if code in (-signal.SIGKILL, 128 + signal.SIGKILL) else ""
        lines = [line[:400] for line in self.tail if line.strip() and not _FRAME.search(line)][-12:]
        fix = f"The whole log is {self.log_file}" if self.log_file else ""
        return fault(f"{what} failed on {self.host} with exit code {code}{killed}:", "\n".join(lines), fix)

    def _copy_output(self, on_line: Callable[[str], None]) -> None:
        assert self._child.stdout
        with self._child.stdout, Path(self.log_file or os.devnull).open("ab", buffering=0) as log:
            for raw in self._child.stdout:
                line = redact(_COLOURS.sub("", raw.decode(errors="replace"))).rstrip("\r\n")
                self.tail.append(line)
                on_line(line)
                with suppress(OSError):  # on a full disk, keep draining the pipe so that the command can fail
                    log.write(line.encode() + b"\n")


@contextmanager
def started(
    job: Job, name: str, commands: list[Command], on_line: Callable[[str], None] = lambda _: None
) -> Iterator[list[Process]]:
    """Start a job's commands, record them for its manifest, and stop them all on the way out."""
    job.commands += [command.shown() for command in commands]
    with ExitStack() as cleanup:
        processes = []
        for command in commands:
            log_file = job.log_file(name if command.host == LOCALHOST else f"{name}-{command.host}")
            processes.append(Process(job.setup.site.value, command, log_file, job.lock, on_line))
            cleanup.callback(processes[-1].stop)
        try:
            yield processes
        finally:
            for process in processes:
                process.ask_to_stop()


def run(job: Job, name: str, commands: list[Command], on_line: Callable[[str], None] = lambda _: None) -> None:
    with started(job, name, commands, on_line) as processes:
        for process in processes:
            if process.wait():
                raise process.failure(name.capitalize())
