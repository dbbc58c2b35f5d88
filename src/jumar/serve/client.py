"""Chat with an OpenAI-compatible endpoint."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import httpx

from jumar.errors import fault

_TRIES = 3
_ANSWER_SECONDS = 3600


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: int
    truncated: bool
    seconds: float


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Ends before `/chat/completions`."""
    model: str
    key: str
    require_alive: Callable[[], None] = lambda: None

    def connect(self) -> httpx.Client:
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.key}"},
            timeout=_ANSWER_SECONDS,
            trust_env=False,  # a proxy meant for the internet must not see these requests
        )

    def chat(self, messages: list[dict[str, str]], **fields: Any) -> Answer:
        """A request that fails is an error, never an empty answer."""
        for attempt in range(_TRIES):
            time.sleep(attempt)
            self.require_alive()
            began = time.monotonic()
            try:
                with self.connect() as client:
                    reply = client.post("/chat/completions", json={**fields, "model": self.model, "messages": messages})
            except httpx.TransportError as error:
                problem = f"{type(error).__name__} {error}"
                continue
            if reply.is_success:
                return _answer(reply.json(), time.monotonic() - began)
            problem = f"{reply.status_code} {reply.text[:400]}"
            if reply.is_client_error and reply.status_code != httpx.codes.TOO_MANY_REQUESTS:
                break
        raise fault(self.url, f"A chat request failed: {problem}")


def _answer(body: dict[str, Any], seconds: float) -> Answer:
    choice = body["choices"][0]
    message = choice["message"]
    # A reward function sees the reasoning in training, so it does here too.
    parts = [message.get("reasoning_content") or message.get("reasoning"), message.get("content")]
    return Answer(
        "\n".join(filter(None, parts)), body["usage"]["completion_tokens"], choice["finish_reason"] == "length", seconds
    )
