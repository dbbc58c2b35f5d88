"""Chat with an OpenAI-compatible endpoint.

Chats go through aiohttp: httpx's pool looks at every connection for every request, and cannot feed hundreds of slots.
"""

import asyncio
import json
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp

from jumar.progress import log
from jumar.secrets import redact

if TYPE_CHECKING:
    import httpx

TRIES, FIRST_PAUSE = 6, 0.5
_TRIES_WITHOUT_A_SIGN_OF_LIFE = 2
_LONGEST_PAUSE, _LONGEST_RETRY_AFTER = 8, 300
_RATE_LIMIT_SECONDS = 60  # without any answer; while other requests get through, a limited one waits its turn
_CONNECT_SECONDS = 10
_WORTH_A_RETRY = {408, 409, 425, 429}
_ABOUT_THE_REQUEST = {400, 413, 422}
_ABOUT_THE_ENDPOINT = {401, 402, 404, 405, 407}


@dataclass(frozen=True)
class Answer:
    text: str
    tokens: int
    """0 where the endpoint does not count them."""
    truncated: bool
    seconds: float


@dataclass(frozen=True)
class Failure:
    cause: str
    blame: Literal["request", "endpoint", "either"] = "either"
    retry: bool = True
    status: int | None = None
    retry_after: float = 0


@dataclass(frozen=True)
class Endpoint:
    url: str
    """Ends before `/chat/completions`."""
    model: str
    key: str = field(repr=False)
    require_alive: Callable[[], None] = lambda: None
    timeout: float = 3600
    """Seconds for one answer."""

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    def connect(self) -> "httpx.Client":
        """For requests that are sent once, so none may meet a kept connection just as the server closes it."""
        import httpx

        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        # A proxy meant for the internet must not see these requests.
        return httpx.Client(
            base_url=self.url, headers=self.headers, timeout=self.timeout, limits=limits, trust_env=False
        )

    @asynccontextmanager
    async def session(self) -> AsyncIterator["Session"]:
        """For any number of chats at once, which share their connections."""
        limits = aiohttp.ClientTimeout(total=self.timeout, sock_connect=_CONNECT_SECONDS)
        address = urlsplit(self.url)
        # Plain HTTP is a server of one's own, which a proxy meant for the internet cannot reach.
        outside = address.scheme == "https" and not proxy_bypass(address.netloc)
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=limits, cookie_jar=aiohttp.DummyCookieJar()
        ) as http:
            yield Session(self, http, getproxies().get("https") if outside else None)


class Session:
    def __init__(self, endpoint: Endpoint, http: aiohttp.ClientSession, proxy: str | None) -> None:
        self._endpoint, self._http, self._proxy = endpoint, http, proxy
        self._headers = endpoint.headers | {"Content-Type": "application/json"}
        self._last_answer = time.monotonic()
        self._has_replied = self._has_warned = False

    async def chat(self, messages: list[dict[str, str]], fields: dict[str, Any]) -> Answer | Failure:
        body = json.dumps({**fields, "model": self._endpoint.model, "messages": messages}).encode()
        tries = Counter[bool]()  # being limited uses up none of the tries for other failures
        while isinstance(result := await self._post(body), Failure):
            self._endpoint.require_alive()
            tries[limited := result.status == 429] += 1
            if not self._may_retry(result, tried := tries[limited]):
                return result
            if self._has_replied and not self._has_warned:
                self._has_warned = True
                log.warning("A request failed, and is tried again: %s", result.cause)
            pause = min(_LONGEST_PAUSE, FIRST_PAUSE * 2 ** min(tried - 1, TRIES))
            await asyncio.sleep(result.retry_after + pause * random.uniform(0.5, 1))  # or all would return at once
        self._last_answer = time.monotonic()
        return result

    def _may_retry(self, failure: Failure, tried: int) -> bool:
        if not failure.retry or failure.retry_after > _LONGEST_RETRY_AFTER:
            return False
        if failure.status == 429 and time.monotonic() - self._last_answer < _RATE_LIMIT_SECONDS:
            return True
        return tried < (TRIES if self._has_replied or failure.blame != "endpoint" else _TRIES_WITHOUT_A_SIGN_OF_LIFE)

    async def _post(self, body: bytes) -> Answer | Failure:
        url, began = f"{self._endpoint.url}/chat/completions", time.monotonic()
        try:
            async with self._http.post(
                url, data=body, headers=self._headers, proxy=self._proxy, allow_redirects=False
            ) as reply:
                content = await reply.read()
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.ClientHttpProxyError) as error:
            return Failure(self._shown(str(error).replace(" ssl:default", "")), "endpoint")
        except TimeoutError:
            return Failure(f"No answer came within {self._endpoint.timeout:g} s", retry=False)
        except aiohttp.ClientError as error:  # its repr would show the headers
            return Failure(self._shown(f"The connection broke: {getattr(error, 'message', None) or error}"))
        self._has_replied = True
        if reply.status // 100 != 2:
            return self._refusal(reply.status, reply.headers, content.decode(errors="replace"))
        try:
            return _answer(json.loads(content), time.monotonic() - began)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return Failure(f"The reply is no chat completion: {self._shown(content.decode(errors='replace'))}")

    def _refusal(self, status: int, headers: Mapping[str, str], text: str) -> Failure:
        if status // 100 == 3:
            text = f"It redirects to {headers.get('Location')}"
        if seconds := _retry_after(headers.get("Retry-After", "")):
            text = f"Retry after {seconds:.0f} s. {text}"
        cause = f"{status} {self._shown(text)}".strip()
        if status // 100 == 3 or status in _ABOUT_THE_ENDPOINT or "insufficient_quota" in text:
            return Failure(cause, "endpoint", False, status)
        retry = status >= 500 or status in _WORTH_A_RETRY
        return Failure(cause, "request" if status in _ABOUT_THE_REQUEST else "either", retry, status, seconds)

    def _shown(self, text: str) -> str:
        """Some servers quote the key that they refuse."""
        text = text.replace(self._endpoint.key, "***") if self._endpoint.key else text
        return "".join(filter(str.isprintable, " ".join(redact(text[:4000]).split())))[:400]


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return max(0, float(header))
    with suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0


def _answer(body: dict[str, Any], seconds: float) -> Answer | Failure:
    choice = body["choices"][0]
    message, ending = choice["message"], choice.get("finish_reason")
    if ending in ("abort", "error", "insufficient_system_resource"):
        return Failure(f"The server broke the answer off (`{ending}`)")
    if ending == "content_filter":
        return Failure("The endpoint's content filter withheld the answer", "request", retry=False)
    text = message.get("content") or message.get("refusal") or ""
    if isinstance(text, list):
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    # A server that parses the reasoning takes its tags out. A reward sees them in training, so it does here too.
    if reasoning := message.get("reasoning_content") or message.get("reasoning"):
        text = f"<think>{reasoning}" + (f"</think>{text}" if text or ending != "length" else "")
    tokens = int((body.get("usage") or {}).get("completion_tokens") or 0)
    return Answer(text.encode(errors="replace").decode(), tokens, ending == "length", seconds)  # half a surrogate pair
