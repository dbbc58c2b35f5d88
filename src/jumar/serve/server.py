"""A running server: wait for it, talk to it, and always stop it."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import httpx

from jumar.cluster import process
from jumar.cluster.facts import find_network
from jumar.envs.images import ready_environment
from jumar.errors import fault
from jumar.progress import log
from jumar.serve.plan import server_commands, serving
from jumar.store.job import Job

_TRIES = 3
_ANSWER_SECONDS = 3600


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: int
    truncated: bool
    seconds: float


@dataclass(frozen=True)
class Server:
    client: httpx.Client
    model: str
    processes: list[process.Process]

    def require_alive(self) -> None:
        for each in self.processes:
            if each.wait(0) is not None:
                raise each.failure("The server")

    def wait_until_ready(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.require_alive()
            with suppress(httpx.TransportError):
                if self.client.get("/health", timeout=5).is_success:
                    return
            time.sleep(0.1)
        cause = f"The server was not ready after {seconds:g} s."
        raise fault(
            self.processes[0].log_file, cause, "If this log shows it still loading, raise `serve.startup_timeout`."
        )

    def chat(self, messages: list[dict[str, str]], **fields: Any) -> Answer:
        """A request that fails is an error, never an empty answer."""
        for attempt in range(_TRIES):
            time.sleep(attempt)
            self.require_alive()
            began = time.monotonic()
            try:
                reply = self.client.post(
                    "/v1/chat/completions", json={**fields, "model": self.model, "messages": messages}
                )
            except httpx.TransportError as error:
                problem = f"{type(error).__name__} {error}"
                continue
            if reply.is_success:
                return _answer(reply.json(), time.monotonic() - began)
            problem = f"{reply.status_code} {reply.text[:400]}"
            if reply.is_client_error and reply.status_code != httpx.codes.TOO_MANY_REQUESTS:
                break
        raise fault(self.processes[0].log_file, f"A chat request failed: {problem}")


def _answer(body: dict[str, Any], seconds: float) -> Answer:
    choice = body["choices"][0]
    message = choice["message"]
    # A reward function sees the reasoning in training, so it does here too.
    parts = [message.get("reasoning_content") or message.get("reasoning"), message.get("content")]
    return Answer(
        "\n".join(filter(None, parts)), body["usage"]["completion_tokens"], choice["finish_reason"] == "length", seconds
    )


@contextmanager
def running_server(job: Job) -> Iterator[Server]:
    serve, key = serving(job.setup), secrets.token_hex(32)
    network = find_network(job.setup.site, serve.nodes)
    ready_environment(job, list(network.addresses))
    client = httpx.Client(
        base_url=f"http://{network.head}:{network.ports[0]}",
        headers={"Authorization": f"Bearer {key}"},
        timeout=_ANSWER_SECONDS,
        limits=httpx.Limits(max_connections=None),
        trust_env=False,  # a proxy meant for the internet must not see these requests
    )
    with client, process.started(job, "server", server_commands(job.setup, job.step, network, key)) as processes:
        log.info("Starting the server for %s", job.step.inputs["model"].key)
        server = Server(client, job.setup.recipe.name, processes)
        server.wait_until_ready(serve.startup_timeout)
        yield server
