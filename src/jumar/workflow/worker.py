"""One Snakemake job: `python -m jumar.workflow.worker ORDER STAGE/NAME LOG`."""

import logging
import os
import pickle
import signal
import sys
import threading
import time
from pathlib import Path

import psutil

from jumar.errors import JumarError, explained
from jumar.progress import log, show_messages
from jumar.store.job import Job
from jumar.store.links import refresh_links
from jumar.workflow.dispatch import run_job
from jumar.workflow.order import Order


def _stop_with(snakemake_pid: int) -> None:
    try:
        snakemake = psutil.Process(snakemake_pid)
        while snakemake.is_running() and snakemake.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.3)
    except psutil.NoSuchProcess:
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main(order_file: str, key: str, log_file: str) -> int:
    order: Order = pickle.loads(Path(order_file).read_bytes())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_stop_with, args=[order.snakemake_pid], daemon=True).start()
    show_messages()
    log.addHandler(to_file := logging.FileHandler(log_file, encoding="utf-8"))
    to_file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    users = [(plan, step) for plan in order.plans for step in plan.steps.values() if step.key == key]
    try:
        for plan, _ in users:
            refresh_links(plan.setup.results, plan.setup.recipe.name, plan.steps, starting=key)
        run_job(Job(users[0][1], users[0][0].setup, forced=key in order.forced))
    except (JumarError, OSError) as error:
        log.error("\n%s\n", explained(error))
    except KeyboardInterrupt:
        log.error("Stopped. The same command continues from here.")
    else:
        return 0
    return 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
