"""One request, sent once and held to OpenAI's protocol. Unlike evaluation's client, it forgives nothing."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx

_END_MARKER = "[DONE]"
_BASE_PROMPT = "Question: What colour is snow?\nAnswer: White.\n\nQuestion: {}\nAnswer:"


class BadReply(Exception):
    """Says what the server did in place of answering."""

    def __init__(self, problem: str, status: int | None = None) -> None:
        super().__init__(problem)
        self.status = status


@dataclass(frozen=True)
class Reply:
    text: str
    """With the reasoning, if the server sets that apart."""
    tokens: int
    truncated: bool
    thinking: bool
    seconds: float
    first_token_seconds: float | None
    """Known of a stream only."""


def request_for(question: str, chat: bool) -> tuple[str, dict[str, Any]]:
    """A path and a body. A model that cannot chat gets a text to continue."""
    if chat:
        return "/chat/completions", {"messages": [{"role": "user", "content": question}]}
    return "/completions", {"prompt": _BASE_PROMPT.format(question)}


def ask(client: httpx.Client, question: str, fields: dict[str, Any], chat: bool, stream: bool, seconds: float) -> Reply:
    path, body = request_for(question, chat)
    body = fields | body | {"stream": stream} | ({"stream_options": {"include_usage": True}} if stream else {})
    began = time.monotonic()
    try:
        with client.stream(
            "POST", path, content=json.dumps(body), headers={"Content-Type": "application/json"}, timeout=seconds
        ) as response:
            if not response.is_success:
                response.read()
                raise BadReply(f"Status {response.status_code}: {response.text[:400]}", response.status_code)
            if stream:
                return _joined(_events(response), "delta" if chat else None, began, stream)
            return _joined(iter([json.loads(response.read())]), "message" if chat else None, began, stream)
    except httpx.TimeoutException:
        raise BadReply(f"The server was silent for {seconds:g} s, which is `serve.answer_timeout`.") from None
    except httpx.HTTPError as error:
        raise BadReply(f"The connection failed: {error}") from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BadReply(f"The reply is not in OpenAI's form: {type(error).__name__} {error}") from None


def _lines(response: httpx.Response) -> Iterator[str]:
    """httpx would also end a line at U+2028 and U+0085, which JSON may hold as they are."""
    rest = b""
    for piece in response.iter_bytes():
        *lines, rest = (rest + piece).split(b"\n")
        yield from (line.decode().removesuffix("\r") for line in lines)


def _events(response: httpx.Response) -> Iterator[Any]:
    if not (kind := response.headers.get("content-type", "")).startswith("text/event-stream"):
        raise BadReply(f"The reply is `{kind}`, not a stream of events.")
    data: list[str] = []
    ended = False
    for line in _lines(response):
        field, _, value = line.partition(":")
        if field == "data":
            data.append(value.strip())
        elif field not in {"", "event", "id", "retry"}:
            raise BadReply(f"This line is no part of an event: {line[:100]!r}")
        elif not line and data:
            if ended:
                raise BadReply(f"The stream goes on after `data: {_END_MARKER}`.")
            if not (ended := data == [_END_MARKER]):
                yield json.loads("\n".join(data))
            data = []
    if not ended:
        raise BadReply(f"The stream ends without `data: {_END_MARKER}`.")


def _joined(bodies: Iterator[Any], holder: str | None, began: float, stream: bool) -> Reply:
    reasoning = text = ""
    finish = tokens = first = None
    ids = set()
    for body in bodies:
        if error := body.get("error"):
            raise BadReply(f"The server reports an error: {str(error)[:400]}")
        ids.add(body["id"])
        tokens = (body.get("usage") or {}).get("completion_tokens", tokens)
        for choice in body["choices"][:1]:
            part = choice[holder] if holder else {"content": choice["text"]}
            reasoning += part.get("reasoning_content") or part.get("reasoning") or ""
            text += part.get("content") or ""
            finish = choice.get("finish_reason") or finish
        if first is None and stream and (reasoning or text):
            first = time.monotonic() - began
    if len(ids) > 1:
        raise BadReply("The stream mixes the events of several requests.")
    if finish is None or not isinstance(tokens, int):
        raise BadReply(f"The reply has no `{'usage' if finish else 'finish_reason'}`.")
    truncated = finish == "length"
    if not holder:  # a base model goes on to make up further questions
        text, further, _ = text.lstrip().partition("\n")
        truncated = truncated and not further
    whole = "\n".join(filter(None, [reasoning, text]))
    return Reply(whole, tokens, truncated, bool(reasoning), time.monotonic() - began, first)
