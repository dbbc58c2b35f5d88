"""A running server: wait for it, talk to it, and always stop it."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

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
_SECONDS_TO_DIE = 60


def new_key() -> str:
    return secrets.token_hex(32)


def _is_healthy_within(seconds: float, endpoint: Endpoint, meanwhile: Callable[[], None] = lambda: None) -> bool:
    deadline = time.monotonic() + seconds
    with endpoint.connect() as client:
        while time.monotonic() < deadline:
            endpoint.require_alive()
            with suppress(httpx.TransportError):
                if client.get(endpoint.url.removesuffix("/v1") + "/health", timeout=5).is_success:
                    return True
            meanwhile()
            time.sleep(0.05)
    return False


def require_healthy(endpoint: Endpoint) -> None:
    """A dying server drops its requests before its process ends, and only the end brings the diagnosis."""
    if not _is_healthy_within(_SECONDS_TO_DIE, endpoint):
        raise fault(endpoint.url, "The server still runs, and no longer says that it is healthy.", "Read its log.")


@contextmanager
def server_on(job: Job, network: Network, key: str | None, host: str | None = None) -> Iterator[Endpoint]:
    ready_environment(job, list(network.addresses))
    commands, watch = server_commands(job.setup, job.step, network, key, host), Watch()
    address = network.head if host in (None, EVERY_ADDRESS) else host
    url = f"http://{address}:{network.ports[0]}/v1"
    endpoint = Endpoint(url, job.setup.recipe.name, key or "none", watch.require_alive)
    log.info("Starting the server for %s", job.step.inputs["model"].key)
    with process.started(job, SERVER_LOG, commands, watch.read) as processes, watch.over(processes):
        if not _is_healthy_within(seconds := serving(job.setup).startup_timeout, endpoint, watch.show_progress):
            fix = (
                "If this log shows it still loading, raise `serve.startup_timeout`.\n"
                f"If it shows it ready, something keeps this machine from reaching {url}."
            )
            raise fault(processes[0].log_file, f"The server was not ready after {seconds:g} s.", fix)
        watch.loading = False
        yield endpoint


@contextmanager
def running_server(job: Job) -> Iterator[Endpoint]:
    """For one stage's own use: on a free port, with a key that is kept nowhere."""
    with server_on(job, find_network(job.setup.site, serving(job.setup).nodes), new_key()) as endpoint:
        yield endpoint
