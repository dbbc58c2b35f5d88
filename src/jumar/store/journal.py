"""What a running step says, kept in its folder, so that any shell can follow the step or ask it to stop."""

import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from jumar.errors import fault
from jumar.store.files import read_json, write_json
from jumar.store.lock import is_locked
from jumar.store.survey import FAILURE

log = logging.getLogger("jumar")

LOGS = "logs"
MESSAGES = f"{LOGS}/jumar.log"
_TAIL_BYTES = 1 << 18


@contextmanager
def messages_kept(folder: Path) -> Iterator[None]:
    (folder / LOGS).mkdir(exist_ok=True)
    log.addHandler(handler := logging.FileHandler(folder / MESSAGES, encoding="utf-8"))
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    try:
        yield
    except BaseException as error:
        ending = read_json(folder / FAILURE) or ("Stopped." if isinstance(error, KeyboardInterrupt) else str(error))
        handler.handle(logging.makeLogRecord({"msg": ending}))  # the caller shows it, once this file is closed
        raise
    finally:
        log.removeHandler(handler)
        with suppress(OSError):  # a full disk
            handler.close()


def last_lines(path: Path, count: int) -> tuple[list[str], int]:
    """The file's last whole lines, and the offset behind them."""
    if not path.exists():
        return [], 0
    with path.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        text = b"".join(file.read().rpartition(b"\n")[:2])
    return text.decode(errors="replace").splitlines()[bool(start) :][-count:], start + len(text)


def follow(path: Path, folder: Path, count: int) -> Iterator[str]:
    """The last lines of a log, then each new one for as long as the step runs."""
    lines, offset = last_lines(path, count)
    yield from lines
    running = True
    while running:
        if running := is_locked(folder):
            time.sleep(0.2)
        with suppress(FileNotFoundError), path.open("rb") as file:  # opened anew, for NFS to show what was added
            file.seek(offset)
            offset += len(text := b"".join(file.read().rpartition(b"\n")[:2]))
            yield from text.decode(errors="replace").splitlines()


def attach(folder: Path) -> None:
    """Share the fate of the process that works on the folder. If that is interrupted, the caller takes over."""
    failed_before = (folder / FAILURE).exists()
    log.info("This is running already, in %s. Following it; Ctrl-C here leaves it running.", folder)
    for line in follow(folder / MESSAGES, folder, 3):
        log.info("%s", line)
    if not failed_before and (folder / FAILURE).exists():
        raise fault(folder, "The run that was followed has failed, for the reason above.")


def stop_file(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.stop")


def request_stop(folder: Path) -> None:
    write_json(stop_file(folder), uuid.uuid4().hex)


def last_stop_request(folder: Path) -> str | None:
    """A worker stops when this changes, so no request ever needs clearing."""
    request: str | None = read_json(stop_file(folder))
    return request
