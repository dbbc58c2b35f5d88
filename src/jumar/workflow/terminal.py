"""Keep running when the terminal goes away."""

import os
import select
import signal
import threading


def _discard_once_closed(descriptor: int) -> None:
    watcher = select.poll()
    watcher.register(descriptor, 0)  # a hang-up and a broken pipe are reported unasked
    watcher.poll()
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def outlive_terminal() -> None:
    """As under nohup, but with output to the terminal for as long as there is one. The logs have it all."""
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    for descriptor in (1, 2):
        threading.Thread(target=_discard_once_closed, args=[descriptor], daemon=True).start()
