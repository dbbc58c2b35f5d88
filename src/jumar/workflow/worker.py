"""The process of one Snakemake job. Its order comes on standard input, and it stops when that closes."""

import logging
import os
import pickle
import select
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from jumar.errors import JumarError, explained
from jumar.progress import log, show_messages
from jumar.store.job import Job
from jumar.store.journal import last_stop_request
from jumar.workflow.dispatch import run_job
from jumar.workflow.order import Order
from jumar.workflow.terminal import outlive_terminal


def _stop_when_told(folder: Path, earlier_request: str | None) -> None:
    while not select.select([0], [], [], 0.3)[0] and last_stop_request(folder) == earlier_request:
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _interrupt_once(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # another one would cut the cleaning up short
    raise KeyboardInterrupt


def main() -> int:
    order: Order = pickle.load(sys.stdin.buffer)
    job = Job(order.step, order.setup, order.forced, order.snapshot)
    outlive_terminal()
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)  # hosts would take Ctrl-Z for a dead controller
    show_messages()
    log.addHandler(logging.FileHandler(order.log_file, encoding="utf-8"))
    logging.raiseExceptions = False  # a full disk is reported once, as what it is
    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, _interrupt_once)
        threading.Thread(target=_stop_when_told, args=[job.folder, last_stop_request(job.folder)], daemon=True).start()
        run_job(job)
    except (JumarError, OSError) as error:
        log.error("\n%s\n", explained(error))
    except KeyboardInterrupt:
        log.error("Stopped. The same command continues from here.")
    else:
        return 0
    return 1


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # before the job has begun
        sys.exit(main())
    sys.exit(1)
