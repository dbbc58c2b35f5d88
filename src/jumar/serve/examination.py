"""The checks that a running server must pass, and the figures that they measure."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import httpx

from jumar.serve.exchange import BadReply, Reply, ask
from jumar.serve.judge import Judge, passes

_SAMPLING = {
    *("temperature", "top_p", "top_k", "min_p", "seed", "vllm_xargs", "generation_config"),
    *("frequency_penalty", "presence_penalty", "repetition_penalty"),
}
_FEWEST_TOKENS_ALONE, _TOKENS_TO_THINK = 16, 1024
_NO_ANSWER = {"empty", "garbled", "crossed", "rambling"}
_MOST_QUOTED = 8


@dataclass(frozen=True)
class Exchange:
    question: str
    reply: Reply
    flaw: str | None

    def __str__(self) -> str:
        return f"{self.question} -> {self.reply.text[:100]!r} ({self.flaw or 'right'})"

    def as_json(self) -> dict[str, Any]:
        text = self.reply.text.encode(errors="replace").decode()  # half a surrogate pair cannot be written
        sizes = {
            "tokens": self.reply.tokens,
            "truncated": self.reply.truncated,
            "seconds": round(self.reply.seconds, 3),
        }
        return {"question": self.question, "text": text, **sizes, "flaw": self.flaw}


@dataclass
class Findings:
    """What check.json holds. A figure stays None if the check that measures it was not reached."""

    checks: list[dict[str, Any]] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    startup_seconds: float | None = None
    first_token_seconds: float | None = None
    tokens_per_second: float | None = None
    total_tokens_per_second: float | None = None
    concurrency: int | None = None

    def note(self, name: str, passed: bool, detail: str) -> None:
        self.checks.append({"name": name, "passed": passed, "detail": detail})

    def as_json(self) -> dict[str, Any]:
        verdict = {
            "passed": all(check["passed"] for check in self.checks),
            "good": sum(each.flaw is None for each in self.exchanges),
            "asked": len(self.exchanges),
        }
        return verdict | vars(self) | {"exchanges": [each.as_json() for each in self.exchanges]}


def _failed(cause: str, exchanges: Sequence[Exchange], fix: str = "") -> BadReply:
    quoted = list(dict.fromkeys(map(str, exchanges)))[:_MOST_QUOTED]
    return BadReply("\n".join(filter(None, [cause, *quoted, fix])))


@dataclass
class Examination:
    client: httpx.Client
    """Sends the key."""
    model: str
    judge: Judge
    request: dict[str, Any]
    """The recipe's fields, always with `max_tokens`."""
    concurrency: int
    answer_seconds: float
    chat: bool
    ignored_fields: Callable[[], set[str]] = set
    """Those that the server has said it does not know."""
    findings: Findings = field(default_factory=Findings)
    _seen: list[Exchange] = field(default_factory=list)
    _together: list[Exchange] = field(default_factory=list)

    def run(self, require_healthy: Callable[[], None] = lambda: None) -> None:
        def passed(name: str, check: Callable[[], str]) -> bool:
            try:
                self.findings.note(name, True, check())
            except BadReply as error:
                require_healthy()
                self.findings.note(name, False, str(error))
                return False
            return True

        passed("model list", self._model_list)
        passed("key", self._key)
        if not passed("chat", self._chat):  # every later check would only say the same
            return
        passed("streaming", self._streaming)
        passed("concurrent requests", self._concurrent)
        if self._together and passed("answers", self._answers) and self.request.keys() - {"max_tokens"}:
            passed("sampling", self._sampling)

    def _get(self, request: httpx.Request) -> httpx.Response:
        try:
            return self.client.send(request)
        except httpx.HTTPError as error:
            raise BadReply(f"The connection failed: {error!r}") from None

    def _model_list(self) -> str:
        response = self._get(self.client.build_request("GET", "/models", timeout=self.answer_seconds))
        try:
            names = [str(entry["id"]) for entry in response.raise_for_status().json()["data"]]
        except (httpx.HTTPStatusError, ValueError, LookupError, TypeError):
            raise BadReply(f"Status {response.status_code} and no list: {response.text[:400]}") from None
        if self.model not in names:
            raise BadReply(f"The list lacks `{self.model}`, and has: {', '.join(names) or 'nothing'}.")
        return f"The server lists `{self.model}`."

    def _key(self) -> str:
        body = {"model": self.model, "messages": [{"role": "user", "content": "Hello"}], "max_tokens": 1}
        for what, header in (("no key", {}), ("a wrong key", {"Authorization": "Bearer wrong"})):
            request = self.client.build_request("POST", "/chat/completions", json=body, timeout=self.answer_seconds)
            request.headers.pop("Authorization", None)
            request.headers.update(header)
            if (status := self._get(request).status_code) not in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
                raise BadReply(f"A request with {what} got status {status}, not 401.")
        return "Requests with no key and with a wrong one are refused."

    @property
    def _greedy(self) -> dict[str, Any]:
        return {name: value for name, value in self.request.items() if name not in _SAMPLING} | {"temperature": 0}

    def _ask(self, question: str, fields: dict[str, Any], stream: bool = False) -> Exchange:
        reply = ask(self.client, question, fields | {"model": self.model}, self.chat, stream, self.answer_seconds)
        return Exchange(question, reply, self.judge.flaw_of(question, reply.text, reply.truncated, reply.thinking))

    def _alone(self, question: str, stream: bool = False) -> Exchange:
        """Short, since nothing else runs meanwhile."""
        most = self.request["max_tokens"]
        tokens = min(most, max(_FEWEST_TOKENS_ALONE, most // 4))
        self._seen.append(exchange := self._ask(question, self._greedy | {"max_tokens": tokens}, stream))
        return exchange

    def _at_once(self, questions: Sequence[str], ask_one: Callable[[int, str], Exchange]) -> list[Exchange]:
        pool = ThreadPoolExecutor(len(questions))
        try:
            return list(pool.map(ask_one, range(len(questions)), questions))
        finally:
            pool.shutdown(wait=False)  # stopping the server frees the threads that wait for it

    def _chat(self) -> str:
        exchange = self._alone(next(iter(self.judge.questions)))
        kind = "chat request" if self.chat else "plain completion, in place of a chat,"
        return f"A {kind} was answered in {exchange.reply.seconds:.2f} s."

    def _streaming(self) -> str:
        questions = list(self.judge.questions)
        streams = [self._alone(question, stream=True) for question in [*questions[:2], *questions[2:][-1:]]]
        for streamed in (each for each in streams if each.flaw in _NO_ANSWER or each.flaw == "wrong"):
            plain = self._alone(streamed.question)
            if plain.flaw != streamed.flaw and (plain.flaw is None or streamed.flaw in {"empty", "garbled"}):
                raise _failed("The stream, shown first, differs in kind from the plain answer:", [streamed, plain])
        timed = [(each.reply, first) for each in streams if (first := each.reply.first_token_seconds) is not None]
        if timed:
            self.findings.first_token_seconds = round(statistics.median(first for _, first in timed), 3)
        if later_tokens := sum(max(0, reply.tokens - 1) for reply, _ in timed):
            self.findings.tokens_per_second = round(
                later_tokens / sum(each.seconds - first for each, first in timed), 1
            )
        tokens = sum(each.reply.tokens for each in streams)
        return f"{len(streams)} streams with {tokens} tokens were well formed, and agree with plain answers."

    def _concurrent(self) -> str:
        """Compares the answers to one question, which shows a single bad rank among many good ones."""
        questions, began = list(self.judge.questions), time.monotonic()
        asked = [questions[number % len(questions)] for number in range(max(self.concurrency, len(questions)))]
        self._together = self._at_once(asked, lambda at, question: self._ask(question, self._greedy, bool(at % 2)))
        tokens = sum(each.reply.tokens for each in self._together)
        self.findings.total_tokens_per_second = round(tokens / (time.monotonic() - began), 1)
        self.findings.concurrency = len(asked)
        for question in list({each.question: 0 for each in self._together if each.flaw == "crossed"})[:2]:
            self._alone(question)
        known = {each.question for each in [*self._seen, *self._together] if each.flaw is None}
        if lost := [each for each in self._together if each.question in known and self._is_lost(each)]:
            cause = f"{len(lost)} of {len(asked)} requests got no answer to a question that the model can answer:"
            raise _failed(cause, lost, "One rank may hold damaged weights, or the server mixes up its batches.")
        return f"{len(asked)} requests at once each got their own answer."

    def _is_lost(self, exchange: Exchange) -> bool:
        """A small model may loop on one try and not on the next, but not from its first token."""
        if exchange.flaw == "looping":
            return not self.judge.is_about(exchange.question, exchange.reply.text)
        return exchange.flaw in _NO_ANSWER

    def _with_time_to_think(self, exchanges: list[Exchange], fields: dict[str, Any]) -> list[Exchange]:
        def again(at: int, question: str) -> Exchange:
            if exchanges[at].flaw != "unfinished":
                return exchanges[at]
            try:
                return self._ask(question, fields | {"max_tokens": max(_TOKENS_TO_THINK, 4 * fields["max_tokens"])})
            except BadReply as error:
                if error.status != httpx.codes.BAD_REQUEST:
                    raise
                return self._ask(question, fields | {"max_tokens": None})  # as many as the context has room for

        if passes([each.flaw for each in exchanges]):
            return exchanges
        return self._at_once([each.question for each in exchanges], again)

    def _answers(self) -> str:
        self.findings.exchanges = first = self._together[: len(self.judge.questions)]
        self.findings.exchanges = judged = self._with_time_to_think(first, self._greedy)
        flaws, flawed = [each.flaw for each in judged], [each for each in judged if each.flaw]
        if passes(flaws):
            return f"{flaws.count(None)} of {len(flaws)} answers are right, and none is garbled."
        if passes([None if flaw == "unfinished" else flaw for flaw in flaws]):
            raise _failed("The model does not get to its answers:", flawed, "Raise `serve.request.max_tokens`.")
        fix = "Compare with the model before quantization and before training. A narrow model needs `serve.questions`."
        raise _failed("The server runs, and its answers are those of a broken model:", flawed, fix)

    def _sampling(self) -> str:
        """One right answer is enough, so that chance does not decide."""
        questions = list(self.judge.questions)
        drawn = self._at_once(questions, lambda _, question: self._ask(question, self.request))
        if ignored := sorted(self.ignored_fields() & self.request.keys()):
            raise BadReply(f"The server ignores these fields of `serve.request`: {', '.join(ignored)}.")
        flaws = [each.flaw for each in drawn]
        if not {None, "unfinished"} & set(flaws) or 2 * flaws.count("garbled") > len(flaws):
            raise _failed("The answers are broken only with the fields of `serve.request`:", drawn)
        return f"The server takes {', '.join(self.request)}; {flaws.count(None)} of {len(flaws)} answers are right."
