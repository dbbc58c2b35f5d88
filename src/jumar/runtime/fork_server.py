"""Import torch and transformers once on a host, and fork each of Ray's workers from there.

verl starts eight workers, mostly one after another, and each would spend seconds on the same imports.
Without arguments this is the server. With a script and its arguments it stands in for `python`, as Ray's
`py_executable`; where a fork would differ from a new Python, or no server answers, it becomes a new Python.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

# Neither Ray nor verl: as they load, they read variables that differ from worker to worker.
_PRELOADED = ("torch.distributed.checkpoint", "tensordict", "peft", "datasets", "hydra", "fastapi", "aiohttp")
_READ_AT_START = ("PYTHON", "LD_", "GLIBC_", "MALLOC_", "OMP_", "GOMP_", "MKL_", "TORCH", "HF_", "TRANSFORMERS_")
_STREAMS = [0, 1, 2]
_FORKED = b"!"


def _address() -> str:
    return str(Path(os.environ["JUMAR_SCRATCH"], "fork-server"))  # a folder that only this user can enter


def _start_variables(variables: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if name.startswith(_READ_AT_START) and value}


def _serve() -> None:
    own = dict(os.environ)
    listener = socket.create_server(_address(), family=socket.AF_UNIX)
    gc.disable()
    for name in _PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # or every full collection in a worker takes a second, and copies the pages that they share
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        # A worker keeps its connection open, which tells the stand-in that it lives.
        with listener.accept()[0] as connection:
            streams, request = [], None
            with suppress(OSError, ValueError), connection.makefile("rb") as file:  # a stand-in may die at any time
                streams = socket.recv_fds(connection, 1, len(_STREAMS))[1]
                request = json.load(file)
            if request and _start_variables(request["variables"]) == _start_variables(own) and not os.fork():
                listener.close()
                connection.sendall(_FORKED)
                for number, stream in enumerate(streams):
                    os.dup2(stream, number)
                    os.close(stream)
                return _become(request, own)
            for stream in streams:
                os.close(stream)


def _become(request: dict[str, Any], servers_variables: dict[str, str]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    os.setpgid(0, 0)  # Ray ends a worker's whole group
    os.chdir(request["folder"])
    # Only the differences: Ray finds the place for a process's title by the variables that it started with.
    for name in servers_variables.keys() - request["variables"].keys():
        del os.environ[name]
    os.environ.update(request["variables"].items() - servers_variables.items())
    sys.modules["numpy"].random.seed()
    sys.modules["torch"].seed()
    sys.argv = request["argv"]
    sys.path[0] = str(Path(sys.argv[0]).parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


def _stand_in(argv: list[str]) -> None:
    script = argv[argv[0] == "-s" :]  # Ray's way of passing on PYTHONNOUSERSITE, which the server has too
    request = {"argv": script, "folder": str(Path.cwd()), "variables": dict(os.environ)}
    with socket.socket(socket.AF_UNIX) as connection, suppress(ConnectionError, FileNotFoundError):
        if not script[0].startswith("-"):
            connection.connect(_address())
            socket.send_fds(connection, [b"\0"], _STREAMS)
            connection.sendall(json.dumps(request).encode())
            connection.shutdown(socket.SHUT_WR)
            if connection.recv(1) == _FORKED:
                connection.recv(1)
                return
    os.execv(sys.executable, [sys.executable, *argv])


if __name__ == "__main__":
    if sys.argv[1:]:
        _stand_in(sys.argv[1:])
    else:
        _serve()
