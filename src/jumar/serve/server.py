"""A running server: wait for it, talk to it, and always stop it."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from jumar.cluster import process
from jumar.cluster.facts import Network, find_network
from jumar.envs.images import ready_environment
from jumar.errors import fault
from jumar.progress import log
from jumar.serve.client import Endpoint
from jumar.serve.plan import server_commands, serving
from jumar.serve.watch import Watch
from jumar.store.job import Job

SERVER_LOG = "server"
EVERY_ADDRESS = "0.0.0.0"


def new_key() -> str:
    return secrets.token_hex(32)


def _wait_until_ready(endpoint: Endpoint, watch: Watch, seconds: float, log_file: Path | None) -> None:
    deadline, health = time.monotonic() + seconds, endpoint.url.removesuffix("/v1") + "/health"
    with endpoint.connect() as client:
        while time.monotonic() < deadline:
            watch.require_alive()
            with suppress(httpx.TransportError):
                if client.get(health, timeout=5).is_success:
                    watch.loading = False
                    return
            watch.show_progress()
            time.sleep(0.05)
    fix = (
        "If this log shows it still loading, raise `serve.startup_timeout`.\n"
        f"If it shows it ready, something keeps this machine from reaching {health}."
    )
    raise fault(log_file, f"The server was not ready after {seconds:g} s.", fix)


@contextmanager
def server_on(job: Job, network: Network, key: str | None, host: str | None = None) -> Iterator[Endpoint]:
    ready_environment(job, list(network.addresses))
    commands, watch = server_commands(job.setup, job.step, network, key, host), Watch()
    address = network.head if host in (None, EVERY_ADDRESS) else host
    url = f"http://{address}:{network.ports[0]}/v1"
    endpoint = Endpoint(url, job.setup.recipe.name, key or "none", watch.require_alive)
    log.info("Starting the server for %s", job.step.inputs["model"].key)
    with process.started(job, SERVER_LOG, commands, watch.read) as processes, watch.over(processes):
        _wait_until_ready(endpoint, watch, serving(job.setup).startup_timeout, processes[0].log_file)
        yield endpoint


@contextmanager
def running_server(job: Job) -> Iterator[Endpoint]:
    """For one stage's own use: on a free port, with a key that is kept nowhere."""
    with server_on(job, find_network(job.setup.site, serving(job.setup).nodes), new_key()) as endpoint:
        yield endpoint
