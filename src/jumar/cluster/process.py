"""A command that runs on a host, says when the host falls silent, and can never outlive the controller."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.resources import files
from pathlib import Path

from jumar.cluster.command import Command
from jumar.config.site import Site
from jumar.errors import JumarError, fault
from jumar.runtime.tether import FAREWELL, HEARTBEAT
from jumar.secrets import redact
from jumar.store.job import Job

LOCALHOST = "localhost"
_UNREACHABLE = 255  # ssh's exit code for its own failures
_SSH = ["-T", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10"]
_STOP_SECONDS = 20
_CLEAN_UP_SECONDS = 5
_FIRST_SIGN_SECONDS = 600  # a container may take minutes to start
_LONGEST_LINE = 1 << 20
_COLOURS = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_FRAME = re.compile(r'^\s+(File "|\^+$|[~^]+$)|^Traceback|^Set the environment variable HYDRA')


class RoutedSite(Site):
    """A site whose hosts were handed out for one job."""

    routes: dict[str, list[str]]
    """For each host, the words that run a command there."""


def host_python(site: Site, in_container: bool = False) -> str:
    return sys.executable if site.kind == "local" and not in_container else "python3"


@cache
def _source(module: str) -> str:
    return files("jumar.runtime").joinpath(f"{module}.py").read_text()


def script_argv(python: str, module: str) -> list[str]:
    """Run one of the stand-alone runtime modules on a host that may not see any of our files."""
    return [python, "-I", "-S", "-c", _source(module)]


def _launcher(site: Site, command: Command) -> list[str]:
    argv = [*command.container, *script_argv(host_python(site, bool(command.container)), "tether")]
    if site.kind == "local":
        return argv
    if site.kind == "ssh":
        return ["ssh", *site.ssh_options, *_SSH, command.host, shlex.join(["exec", *argv])]
    assert isinstance(site, RoutedSite), "the hosts must be held first"
    return [*site.routes[command.host], *argv]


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
        self._given_up = self._signed_off = False
        self.log_error: OSError | None = None
        self._patience = None if site.kind == "local" else site.supervision.lost_seconds
        self._listening_since: float | None = time.monotonic() + _FIRST_SIGN_SECONDS
        self._stopping = threading.Event()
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
        self._reader = threading.Thread(target=self._copy_output, args=[on_line], daemon=True)
        self._reader.start()
        threading.Thread(target=self._send, args=[command], daemon=True).start()

    @property
    def silence(self) -> float:
        """Seconds since the host last gave a sign of life. Time that we spend on a slow disk does not count."""
        since = self._listening_since
        return max(0, time.monotonic() - since) if self._patience and since else 0

    def wait(self, seconds: float | None = None) -> int | None:
        """The exit code, or None if it still runs after that long."""
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        while self._child.poll() is None:
            # By then the host has heard nothing either, and has ended the command: nothing writes behind our back.
            if self._patience and self.silence > self._patience + _CLEAN_UP_SECONDS:
                self._given_up = True
                self._kill()
            elif (left := deadline - time.monotonic()) <= 0:
                return None
            else:
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(min(left, 0.1))
        self._reader.join(1)
        return _UNREACHABLE if self._given_up else self._child.returncode

    @property
    def is_unreachable(self) -> bool:
        """Whether it ended because the way to its host did. The host's own side announces every other end."""
        return self._patience is not None and self.wait(0) is not None and not self._signed_off

    def how_lost(self) -> str:
        if self._given_up:
            return f"{self.host} was silent for {self._patience:g} s."
        last_words = f" Its last line: {self.tail[-1][:300]}" if self.tail else ""
        return f"The connection to {self.host} ended with exit code {self._child.returncode}.{last_words}"

    def ask_to_stop(self) -> None:
        self._stopping.set()

    def stop(self, wait_for_silent_host: bool = False) -> None:
        self.ask_to_stop()
        extra = (self._patience or 0) if wait_for_silent_host else 0
        if self.wait(_STOP_SECONDS + extra) in (None, -signal.SIGKILL):  # the tether could not clean up
            self._kill()

    def _kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self._child.wait()

    def failure(self, what: str) -> JumarError:
        if self._given_up:
            return fault(f"{what} failed:", self.how_lost())
        code = self._child.returncode
        killed = " (killed: perhaps out of memory)" if code in (-signal.SIGKILL, 128 + signal.SIGKILL) else ""
        lines = [line[:400] for line in self.tail if line.strip() and not _FRAME.search(line)][-12:]
        fix = f"The whole log is {self.log_file}" if self.log_file else ""
        return fault(f"{what} failed on {self.host} with exit code {code}{killed}:", "\n".join(lines), fix)

    def _send(self, command: Command) -> None:
        assert self._child.stdin
        with suppress(BrokenPipeError), self._child.stdin as pipe:  # its exit code and output say why it broke
            pipe.write(json.dumps(vars(command) | {"patience": self._patience}).encode() + b"\n")
            pipe.flush()
            while not self._stopping.wait(1):
                pipe.write(HEARTBEAT)
                pipe.flush()

    def _lines(self) -> Iterator[bytes]:
        """A heartbeat may arrive in the middle of a line."""
        assert self._child.stdout
        line = b""
        with self._child.stdout as pipe:
            while piece := pipe.readline(_LONGEST_LINE):
                self._listening_since = None
                self._signed_off |= piece.endswith(FAREWELL)
                line += piece.removesuffix(HEARTBEAT).removesuffix(FAREWELL)
                if line.endswith(b"\n") or len(line) >= _LONGEST_LINE:
                    yield line
                    line = b""
                self._listening_since = time.monotonic()
        yield from filter(None, [line])

    def _copy_output(self, on_line: Callable[[str], None]) -> None:
        """Being stopped makes programs report errors, which would pass for the cause, so those are kept apart."""
        with ExitStack() as files:
            opened = cache(lambda path: files.enter_context(path.open("ab", buffering=0)))
            for raw in self._lines():
                line = redact(_COLOURS.sub("", raw.decode(errors="replace"))).rstrip("\r\n")
                try:
                    if not (stopping := self._stopping.is_set()):
                        self.tail.append(line)
                        on_line(line)
                    if self.log_file:
                        path = self.log_file.with_suffix(".stopping") if stopping else self.log_file
                        opened(path).write(line.encode() + b"\n")
                except OSError as error:  # on a full disk, keep draining the pipe so that the command can fail
                    self.log_error = error


@contextmanager
def started(
    job: Job, name: str, commands: list[Command], on_line: Callable[[str], None] = lambda _: None
) -> Iterator[list[Process]]:
    """Start a job's commands, record them for its manifest, and stop them all on the way out."""
    job.commands += [command.shown() for command in commands]
    with ExitStack() as cleanup:
        processes = []
        for command in commands:
            log_file = job.log_folder(command.host) / f"{name}.log"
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
