"""`jumar node`: the one command that a platform starts in every pod."""

import os
import signal
import subprocess
import sys
import threading
import uuid
from pathlib import Path

from jumar.cluster.pods import GROUP_VARIABLE, group_folder
from jumar.config.project import Project
from jumar.errors import raise_all, suggest
from jumar.progress import log
from jumar.runtime.host_facts import addresses
from jumar.runtime.node_agent import serving
from jumar.store.files import read_json, write_json
from jumar.store.lock import locked
from jumar.store.step import digest
from jumar.workflow.readiness import unfilled


def run_node(project: Project, site_name: str, targets: list[str]) -> int:
    site = project.site(site_name)
    if site.value.kind != "pods":
        raise site.fault("kind", cause="`jumar node` needs a site with `kind: pods`.", fix="Name one with --site.")
    raise_all(unfilled(site))
    interface = str(site.value.interface)
    if interface not in (own := addresses()):
        raise site.fault("interface", cause=f"This pod has no address on `{interface}`.", fix=suggest(interface, own))
    if targets:  # the pods of two jobs must not take each other for their own
        os.environ.setdefault(GROUP_VARIABLE, f"{site.name}-{digest(targets)[:8]}")
    folder = group_folder(project.path(site.value.results), site)
    earlier_outcome = read_json(folder / "outcome")
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with serving(folder, own[interface], dict(os.environ)):
        log.info("This pod has joined %s", folder)
        if not targets:
            threading.Event().wait()
        # Whichever pod comes first leads. If it dies, the next one takes over.
        with locked(folder, lambda: log.info("Another pod runs Snakemake; `jumar logs` shows how far it is")):
            if (outcome := read_json(folder / "outcome")) == earlier_outcome:
                outcome = {"id": uuid.uuid4().hex, "code": _snakemake(site.name, targets)}
                write_json(folder / "outcome", outcome)
    return 1 if outcome["code"] else 0


def _snakemake(site: str, targets: list[str]) -> int:
    with subprocess.Popen([Path(sys.executable).with_name("snakemake"), *targets, "--config", f"site={site}"]) as child:
        try:
            return child.wait()
        finally:
            child.kill()  # its jobs then stop in order; on SIGTERM it would let them finish
