"""Run the controller's commands on a host that has no sshd. As a program, this is the other end, and acts like ssh.

An agent announces itself in a file on the shared disk, which only its user can read: that file holds its key.
"""

from __future__ import annotations

import contextlib
import hmac
import json
import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

_EXIT = b"\x04exit "
_UNREACHABLE = 255
_GREETING_SECONDS = 10
_LONGEST_REQUEST = 1 << 20


@contextlib.contextmanager
def serving(folder: Path, address: str, variables: dict[str, str]) -> Iterator[None]:
    key = secrets.token_hex(32)
    folder.mkdir(parents=True, exist_ok=True)
    announcement = folder / f"{socket.gethostname()}.json"
    with socket.create_server((address, 0)) as listener:
        draft = folder / f".{secrets.token_hex(8)}"
        draft.touch(mode=0o600)
        draft.write_text(json.dumps({"address": listener.getsockname(), "key": key}))
        draft.replace(announcement)
        threading.Thread(target=_accept, args=[listener, key, variables], daemon=True).start()
        try:
            yield
        finally:
            announcement.unlink(missing_ok=True)


def _accept(listener: socket.socket, key: str, variables: dict[str, str]) -> None:
    while listener.fileno() >= 0:
        with contextlib.suppress(OSError):
            threading.Thread(target=_answer, args=[listener.accept()[0], key, variables], daemon=True).start()


def _answer(connection: socket.socket, key: str, variables: dict[str, str]) -> None:
    with contextlib.suppress(OSError), connection, connection.makefile("rb") as request:
        connection.settimeout(_GREETING_SECONDS)
        if not hmac.compare_digest(request.readline(len(key) + 1).strip(), key.encode()):
            return
        argv = json.loads(request.readline(_LONGEST_REQUEST))
        connection.settimeout(None)
        connection.sendall(b"ready\n")  # only now does the command's input follow, so none is left in our buffer
        try:
            pipe = connection.fileno()
            code = subprocess.call(argv, stdin=pipe, stdout=pipe, stderr=pipe, env=variables, start_new_session=True)
        except OSError as error:
            connection.sendall(f"{error}\n".encode())
            code = 127
        connection.sendall(b"%s%d\n" % (_EXIT, code if code >= 0 else 128 - code))
        connection.shutdown(socket.SHUT_WR)
        connection.settimeout(_GREETING_SECONDS)
        while connection.recv(4096):  # closing with unread input would reset the connection, and lose output
            pass


def _forward_input(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := os.read(0, 1 << 16):
            connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)


def _run_there(announcement: str, argv: list[str]) -> int:
    agent = json.loads(Path(announcement).read_bytes())
    connection = socket.create_connection(tuple(agent["address"]), _GREETING_SECONDS)
    connection.sendall(f"{agent['key']}\n{json.dumps(argv)}\n".encode())
    replies = connection.makefile("rb")
    if replies.readline() != b"ready\n":
        raise ConnectionError("it refused the key")
    connection.settimeout(None)
    threading.Thread(target=_forward_input, args=[connection], daemon=True).start()
    for line in replies:
        text, ended, code = line.partition(_EXIT)
        sys.stdout.buffer.write(text)
        sys.stdout.flush()
        if ended:
            return int(code)
    raise ConnectionError("the connection closed")


if __name__ == "__main__":
    try:
        sys.exit(_run_there(sys.argv[1], sys.argv[2:]))
    except OSError as error:
        print(f"The node's agent is out of reach: {error}", file=sys.stderr)
        sys.exit(_UNREACHABLE)
