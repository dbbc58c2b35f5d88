"""A record of each launch of training, even of one whose controller was killed."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from jumar.errors import JumarError, explained
from jumar.secrets import redact
from jumar.store.files import read_json, read_json_lines, write_json, write_json_lines

ATTEMPTS = "attempts.jsonl"
UNDER_WAY = ".attempt"
KILLED = {"kind": "killed", "cause": "The controller ended without a word: it was killed, or its machine went down."}
_STOPPED = {"kind": "stopped", "cause": "The run was stopped on request."}
_SECONDS_BETWEEN_NOTES = 5

Record = dict[str, Any]


@contextmanager
def recorded(run: Path, **facts: Any) -> Iterator[Record]:
    """Keeps a note of the attempt up to date for `settle`. The caller sets `failure` to what it has found."""
    began, over = time.time(), threading.Event()
    started = datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds")
    record = facts | {"started": started, "failure": KILLED}

    def note() -> None:
        with suppress(OSError):  # a full disk must not hide the error that it caused
            write_json(run / UNDER_WAY, record | {"seconds": round(time.time() - began, 1)})

    def keep_noting() -> None:
        while not over.wait(_SECONDS_BETWEEN_NOTES):
            note()

    note()
    (clerk := threading.Thread(target=keep_noting, daemon=True)).start()
    try:
        yield record
    except KeyboardInterrupt:
        record["failure"] = _STOPPED
        raise
    except Exception as error:
        cause = explained(error) if isinstance(error, JumarError | OSError) else repr(error)
        record["failure"] = {"kind": "unknown", "cause": redact(str(cause))}
        raise
    finally:
        over.set()
        clerk.join()
        note()


def unsettled(run: Path, ended: list[Record]) -> Record | None:
    """The attempt that runs now, or whose controller was killed."""
    record: Record | None = read_json(run / UNDER_WAY)
    return None if record and ended and record.items() <= ended[-1].items() else record


def settle(run: Path, last_step: int, kept_step: int) -> None:
    """Enter the attempt that has ended, with the last step that it logged and the checkpoint that it left."""
    with suppress(OSError):
        if record := unsettled(run, ended := read_json_lines(run / ATTEMPTS)):
            steps = {"last_step": max(last_step, kept_step), "kept_step": kept_step}
            write_json_lines(run / ATTEMPTS, [*ended, record | steps])
        (run / UNDER_WAY).unlink(missing_ok=True)
