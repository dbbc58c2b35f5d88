"""A running server: wait for it, talk to it, and always stop it."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

from jumar.cluster import process
from jumar.cluster.facts import find_network
from jumar.envs.images import ready_environment
from jumar.errors import fault
from jumar.progress import log
from jumar.serve.client import Endpoint
from jumar.serve.plan import server_commands, serving
from jumar.store.job import Job


def _wait_until_ready(endpoint: Endpoint, processes: list[process.Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    with endpoint.connect() as client:
        while time.monotonic() < deadline:
            endpoint.require_alive()
            with suppress(httpx.TransportError):
                if client.get(endpoint.url.removesuffix("/v1") + "/health", timeout=5).is_success:
                    return
            time.sleep(0.1)
    cause = f"The server was not ready after {seconds:g} s."
    raise fault(processes[0].log_file, cause, "If this log shows it still loading, raise `serve.startup_timeout`.")


@contextmanager
def running_server(job: Job) -> Iterator[Endpoint]:
    serve, key = serving(job.setup), secrets.token_hex(32)
    network = find_network(job.setup.site, serve.nodes)
    ready_environment(job, list(network.addresses))
    with process.started(job, "server", server_commands(job.setup, job.step, network, key)) as processes:

        def require_alive() -> None:
            for each in processes:
                if each.wait(0) is not None:
                    raise each.failure("The server")

        log.info("Starting the server for %s", job.step.inputs["model"].key)
        endpoint = Endpoint(f"http://{network.head}:{network.ports[0]}/v1", job.setup.recipe.name, key, require_alive)
        _wait_until_ready(endpoint, processes, serve.startup_timeout)
        yield endpoint
