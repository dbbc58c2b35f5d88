"""Hosts that a platform has started, each with `jumar node`."""

import os
import socket
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from jumar.cluster.process import script_argv
from jumar.config.project import Loaded
from jumar.config.site import Site
from jumar.progress import log
from jumar.store.files import read_json

GROUP_VARIABLE = "JUMAR_GROUP"


def group_folder(results: Path, site: Loaded[Site]) -> Path:
    return results / "cache" / "nodes" / (os.environ.get(GROUP_VARIABLE) or site.name)


def _answers(announcement: Path) -> bool:
    try:
        socket.create_connection(tuple(read_json(announcement)["address"]), timeout=2).close()
    except (OSError, TypeError):
        return False
    return True


def agent_routes(folder: Path) -> dict[str, list[str]]:
    """A pod that was killed leaves its announcement behind."""
    announcements = sorted(folder.glob("*.json"))
    with ThreadPoolExecutor(64) as pool:
        live = [path for path, answers in zip(announcements, pool.map(_answers, announcements), strict=True) if answers]
    return {path.stem: [*script_argv(sys.executable, "node_agent"), str(path)] for path in live}


@contextmanager
def joined(site: Loaded[Site], results: Path, nodes: int) -> Iterator[dict[str, list[str]]]:
    folder, told = group_folder(results, site), None
    deadline = time.monotonic() + site.value.supervision.wait_seconds
    while len(routes := agent_routes(folder)) < nodes:
        if time.monotonic() > deadline:
            cause = f"This needs {nodes} pods, and {len(routes)} have announced themselves in {folder}."
            raise site.fault("kind", cause=cause, fix=f"Start `jumar node --site {site.name}` in every pod.")
        if told != len(routes):
            log.info("Waiting for pods that run `jumar node`: %d of %d are here", told := len(routes), nodes)
        time.sleep(0.5)
    yield routes
