"""Get an answer to each of many requests, and ask for none twice, however often the work is interrupted."""

import asyncio
import json
import re
import resource
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from jumar.errors import JumarError, fault
from jumar.progress import progress
from jumar.serve.client import Answer, Endpoint, Failure
from jumar.store.files import write_json_lines
from jumar.store.step import digest

Entry = dict[str, Any]

_FAILED_PROBLEMS_IN_A_ROW = 8  # then it is the endpoint that fails, and not they
_CAUSES_SHOWN, _ROWS_SHOWN = 3, 10
_OTHER_OPEN_FILES = 256
_FIXES = {
    r"^400 .*(context|too long|too large|cache holds)": "Lower `max_tokens`, or shorten those prompts.",
    r"^400 .*(unsupported|not supported)": "Leave that field out with `request`, by setting it to null.",
    r"^401": "Check the key.",
    r"^404": "Check the model's name, and the address, which usually ends in /v1.",
    r"^429(?!.*insufficient_quota)": "Lower `concurrency`.",
    r"^No answer came": "Raise `timeout`, or lower `concurrency`.",
}


@dataclass(frozen=True)
class Request:
    name: str
    """How an error calls it, such as `row 7`."""
    messages: list[dict[str, str]]
    fields: dict[str, Any]
    samples: int = 1


@dataclass(frozen=True)
class Asker:
    endpoint: Callable[[], AbstractContextManager[Endpoint]]
    """Called only if something is left to ask: a server may take an hour to start."""
    concurrency: int
    journal: Path

    def answers(self, requests: list[Request]) -> list[list[Entry]]:
        """The samples of each request. If any is missing, this raises, after keeping all the others."""
        marks = [digest([request.messages, request.fields]) for request in requests]
        keys = [[f"{mark}-{n}" for n in range(request.samples)] for mark, request in zip(marks, requests, strict=True)]
        wanted = {key: request for own, request in zip(keys, requests, strict=True) for key in own}
        known, listed = dict(self._recorded()), self.journal.with_name("failures.jsonl")
        listed.unlink(missing_ok=True)
        if waiting := {key: request for key, request in wanted.items() if key not in known}:
            _allow_open_files(self.concurrency + _OTHER_OPEN_FILES)
            with (
                self.endpoint() as endpoint,
                progress("evaluate", len(wanted), "answer", len(wanted) - len(waiting)) as bar,
                self.journal.open("ab") as file,
            ):

                def keep(key: str, answer: Answer) -> None:
                    known[key] = vars(answer) | ({} if answer.tokens or not answer.text else {"tokens": None})
                    file.write(b"\n" + json.dumps([key, known[key]]).encode())  # ends a line that a crash cut short
                    file.flush()
                    bar.advance()

                if failures := asyncio.run(_ask_all(endpoint, waiting, self.concurrency, keep)):
                    write_json_lines(listed, list(_failed(wanted, failures)))
                    raise _explain(endpoint, wanted, failures, len(wanted.keys() & known.keys()), listed)
        return [[known[key] for key in own] for own in keys]

    def has_answers(self) -> bool:
        return any(self._recorded())

    def _recorded(self) -> Iterator[tuple[str, Entry]]:
        with suppress(FileNotFoundError), self.journal.open("rb") as file:
            for line in file:
                with suppress(ValueError, TypeError):
                    key, entry = json.loads(line)
                    yield key, entry


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < count:
        raise fault("concurrency", f"This takes {count} open files, and the limit here is {hard}.", "Lower it.")
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))


async def _watch(endpoint: Endpoint) -> NoReturn:
    """When one rank of a server dies, the others may keep their connections open for ever."""
    while True:
        endpoint.require_alive()
        await asyncio.sleep(1)


async def _ask_all(
    endpoint: Endpoint, requests: dict[str, Request], concurrency: int, keep: Callable[[str, Answer], None]
) -> dict[str, Failure]:
    """While the endpoint looks dead, nothing new is sent. One answer to a request that is under way revives it."""
    waiting, failures, failing, looks_dead = deque(requests), {}, set[str](), False
    running: dict[asyncio.Task[Answer | Failure], str] = {}
    ended = asyncio.Queue[asyncio.Task[Any]]()
    async with endpoint.session() as session:
        (watch := asyncio.create_task(_watch(endpoint))).add_done_callback(ended.put_nowait)
        try:
            while running or (waiting and not looks_dead):
                while waiting and not looks_dead and len(running) < concurrency:
                    request = requests[key := waiting.popleft()]
                    running[task := asyncio.create_task(session.chat(request.messages, request.fields))] = key
                    task.add_done_callback(ended.put_nowait)
                result = (task := await ended.get()).result()
                key = running.pop(task)
                if isinstance(result, Answer):
                    keep(key, result)
                    failing, looks_dead = set(), False
                    continue
                failures[key] = result
                if result.blame != "request":
                    failing.add(requests[key].name)
                    looks_dead |= result.blame == "endpoint" or len(failing) >= _FAILED_PROBLEMS_IN_A_ROW
        finally:
            for each in (watch, *running):
                each.cancel()
            await asyncio.gather(watch, *running, return_exceptions=True)
    return failures


def _failed(wanted: dict[str, Request], failures: dict[str, Failure]) -> Iterator[Entry]:
    for key in filter(failures.__contains__, wanted):
        yield {"request": wanted[key].name, "cause": failures[key].cause, "prompt": wanted[key].messages}


def _explain(
    endpoint: Endpoint, wanted: dict[str, Request], failures: dict[str, Failure], kept: int, listed: Path
) -> JumarError:
    """A cause often quotes a request's own numbers, so requests are grouped by status where there is one."""
    groups: dict[object, dict[str, Failure]] = defaultdict(dict)
    for key, request in wanted.items():
        if failure := failures.get(key):
            groups[failure.status or failure.cause[:30]][request.name] = failure
    unsent = len(wanted) - kept - len(failures)
    lines = [f"{len(failures):,} of {len(wanted):,} requests failed" + f", and {unsent:,} were not sent" * bool(unsent)]
    lines[0] += ". Nothing was scored."
    for group in sorted(groups.values(), key=len, reverse=True)[:_CAUSES_SHOWN]:
        names = ", ".join(list(group)[:_ROWS_SHOWN])
        names += f" and {len(group) - _ROWS_SHOWN:,} more" * (len(group) > _ROWS_SHOWN)
        lines.append(f"{names}: {next(iter(group.values())).cause}")
    causes = "\n".join(next(iter(group.values())).cause for group in groups.values())
    fixes = [fix for sign, fix in _FIXES.items() if re.search(sign, causes, re.I | re.M)]
    fixes.append(f"The prompts are in {listed}")
    fixes += [f"{kept:,} answers are kept; the same command asks only for the others."] * bool(kept)
    return fault(endpoint.url, "\n".join(lines), "\n".join(fixes))
