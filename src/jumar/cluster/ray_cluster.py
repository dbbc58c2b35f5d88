"""Hosts from a running Ray cluster, reserved by a job that goes to its job server."""

import os
import shlex
import shutil
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from jumar.cluster.pods import agent_routes
from jumar.cluster.runtime_copy import publish_runtime, runtime_folder
from jumar.config.project import Loaded
from jumar.config.site import Site
from jumar.errors import JumarError
from jumar.progress import log
from jumar.secrets import redact
from jumar.store.files import read_json, write_json, write_text

_RESOURCES = {"npu": "NPU", "cuda": "GPU"}


def _call(site: Loaded[Site], path: str, body: dict[str, Any] | None = None) -> Any:
    token = os.environ.get("RAY_AUTH_TOKEN")
    try:
        reply = httpx.request(
            "GET" if body is None else "POST",
            f"{str(site.value.ray_address).rstrip('/')}/api/{path}",
            json=body,
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=60,
            trust_env=False,  # a proxy meant for the internet must not see the token
        )
        if reply.is_success:
            return reply.json()
        said = f"{reply.status_code} {reply.text[-300:]}"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        said = str(error)
    fix = "Give the dashboard's address, such as `http://head:8265`, and set RAY_AUTH_TOKEN if it needs one."
    raise site.fault("ray_address", cause=f"Ray's job server does not answer as it should: {redact(said)}", fix=fix)


def require_job_server(site: Loaded[Site]) -> None:
    _call(site, "version")


def _renew(lease: Path, released: threading.Event) -> None:
    """If the controller dies, the job sees this stop, and frees the nodes."""
    while not released.wait(1):
        with suppress(OSError), lease.open("r+") as file:  # in place, which works on a full disk
            file.write(uuid.uuid4().hex)


@contextmanager
def reserved(
    site: Loaded[Site], results: Path, nodes: int, devices: int, avoid: Collection[str]
) -> Iterator[dict[str, list[str]]]:
    name, settings = f"jumar-{uuid.uuid4().hex[:12]}", site.value
    folder, runtime = results / "cache" / "nodes" / name, runtime_folder(results)
    resource = _RESOURCES.get(settings.accelerator)
    wanted = {
        "nodes": nodes,
        "bundle": {"CPU": 1} | ({resource: settings.devices_per_node or devices} if resource else {}),
        "avoid": sorted(avoid),
        "interface": settings.interface,
        "patience": settings.supervision.lost_seconds,
        "runtime": str(runtime),
    }

    def release() -> None:
        with suppress(JumarError):  # the lease runs out anyway
            _call(site, f"jobs/{name}/stop", {})

    with ExitStack() as cleanup:
        publish_runtime(results)
        write_json(folder / "wanted", wanted)
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        write_text(folder / "lease", "")
        cleanup.callback((released := threading.Event()).set)
        threading.Thread(target=_renew, args=[folder / "lease", released], daemon=True).start()
        entrypoint = shlex.join(["python3", str(runtime / "jumar/runtime/ray_reserve.py"), str(folder)])
        _call(site, "jobs/", {"submission_id": name, "entrypoint": entrypoint})
        cleanup.callback(release)
        log.info("Waiting for %d nodes of the Ray cluster, as its job %s", nodes, name)
        yield _wait_for_agents(site, name, folder, nodes)


def _wait_for_agents(site: Loaded[Site], job: str, folder: Path, nodes: int) -> dict[str, list[str]]:
    deadline = time.monotonic() + site.value.supervision.wait_seconds
    census = None
    while len(routes := agent_routes(folder)) < nodes:
        if not census and (census := read_json(folder / "census")):
            log.info("%s", census)
        status = _call(site, f"jobs/{job}")["status"]
        if status not in ("PENDING", "RUNNING") or time.monotonic() > deadline:
            said = _call(site, f"jobs/{job}/logs")["logs"].strip().splitlines()[-4:]
            cause = "\n".join([f"The job {job} is {status}, with {len(routes)} of {nodes} nodes:", *said])
            fix = f"Every node must see {folder.parents[2]}, and enough of them must be free."
            raise site.fault("ray_address", cause=redact(cause), fix=fix)
        time.sleep(0.5)
    return routes
