import asyncio
import socket
import threading
import time
from contextlib import nullcontext
from email.utils import formatdate

import pytest

from jumar.errors import JumarError
from jumar.evaluate.asking import Asker, Request
from jumar.serve import client

QUESTION = [{"role": "user", "content": "3"}]


def chat(endpoint):
    async def alone():
        async with endpoint.session() as session:
            return await session.chat(QUESTION, {})

    return asyncio.run(alone())


def ask(endpoint, folder, rows, concurrency=8, samples=1, **fields):
    requests = [Request(f"row {n}", [{"role": "user", "content": str(n)}], fields, samples) for n in range(rows)]
    return Asker(lambda: nullcontext(endpoint), concurrency, folder / "journal").answers(requests)


@pytest.mark.parametrize(
    ("message", "ending", "text"),
    [
        ({"content": None}, "length", ""),
        ({"content": None, "reasoning_content": "Hm"}, "length", "<think>Hm"),
        ({"content": "9", "reasoning": "Hm"}, "stop", "<think>Hm</think>9"),
        ({"content": [{"type": "text", "text": "九"}, {"type": "image"}]}, None, "九"),
        ({"content": "9\ud83d"}, "stop", "9?"),
    ],
)
def test_answers_come_in_many_forms_and_without_usage(server, message, ending, text):
    server.reply = lambda _: {"choices": [{"message": message, "finish_reason": ending}]}
    answer = chat(server.endpoint())
    assert (answer.text, answer.truncated, answer.tokens) == (text, ending == "length", 0)


def test_what_is_no_answer_is_tried_again(server):
    mishaps = [(503, "busy"), None, (200, "<html>"), {"choices": []}, server.completion("The ans", "abort"), "9"]
    server.reply = lambda _: mishaps.pop(0)
    assert chat(server.endpoint()).text == "9"


@pytest.mark.parametrize("header", [lambda: "40", lambda: formatdate(time.time() + 3600, usegmt=True)])
def test_retry_after_is_waited_for(server, monkeypatch, header):
    pauses, sleep, replies = [], asyncio.sleep, [(429, "", ("Retry-After", header())), "9"]
    monkeypatch.setattr(client, "_LONGEST_RETRY_AFTER", 4000)
    monkeypatch.setattr(client.asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    server.reply = lambda _: replies.pop(0)
    assert chat(server.endpoint()).text == "9"
    assert 40 <= pauses[0] < 3601


def test_a_rate_limit_outlasts_the_usual_tries(server):
    replies = [*[(429, "slow down")] * client.TRIES, (503, ""), "9"]
    server.reply = lambda _: replies.pop(0)
    assert chat(server.endpoint()).text == "9"


def test_requests_are_under_way_together(server, tmp_path):
    together = threading.Barrier(40, timeout=60)
    server.reply = lambda request: str(request["number"] + 0 * together.wait())
    assert [own[0]["text"] for own in ask(server.endpoint(), tmp_path, 80, 40)] == list(map(str, range(80)))


def test_failed_rows_are_named_and_alone_asked_again(server, tmp_path):
    failures = dict.fromkeys(range(12), (400, "too long")) | {15: (500, "boom")}
    server.reply = lambda request: failures.get(request["number"], "ok")
    with pytest.raises(JumarError) as caught:
        ask(server.endpoint(), tmp_path, 20, concurrency=2)
    for part in (
        "13 of 20 requests failed. ",
        "row 9 and 2 more: 400 too long",
        "row 15: 500 boom",
        "7 answers are kept",
    ):
        assert part in str(caught.value)
    with (tmp_path / "journal").open("ab") as journal:
        journal.write(b'\n["cut short", {"te\0\0')
    server.requests, server.reply = [], lambda _: "later"
    for _ in range(2):
        texts = [own[0]["text"] for own in ask(server.endpoint(), tmp_path, 20)]
        assert texts == ["later" if number in failures else "ok" for number in range(20)]
        assert sorted(request["number"] for request in server.requests) == list(failures)


def test_more_samples_continue_and_other_settings_do_not(server, tmp_path):
    for samples, max_tokens, asked in [(2, 8, 6), (3, 8, 9), (3, 16, 18), (1, 8, 18)]:
        assert len(ask(server.endpoint(), tmp_path, 3, samples=samples, max_tokens=max_tokens)[0]) == samples
        assert len(server.requests) == asked


@pytest.mark.parametrize(
    ("reply", "said", "most"),
    [
        ((401, "Wrong key secret-key"), r"401 Wrong key \*\*\*\n  Check the key", 4),
        ((307, "", ("Location", "/elsewhere")), "redirects to /elsewhere", 4),
        ((429, "insufficient_quota"), "insufficient_quota", 4),
        ((429, "", ("Retry-After", 86400)), "Retry after 86400 s", 12),
        ((502, "Bad Gateway"), "502 Bad Gateway", 12 * client.TRIES),
    ],
)
def test_a_failing_endpoint_is_not_sent_every_row(server, tmp_path, reply, said, most):
    server.reply = lambda _: reply
    with pytest.raises(JumarError, match=f"(?s)were not sent.*{said}"):
        ask(server.endpoint(), tmp_path, 1000, concurrency=4)
    assert len(server.requests) <= most


def test_nobody_listens(server, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = client.Endpoint(f"http://127.0.0.1:{closed.getsockname()[1]}/v1", "m", "")
        with pytest.raises(JumarError, match=r"(?s)8 of 1,000 requests failed, and 992 were not sent.*Cannot connect"):
            ask(endpoint, tmp_path, 1000)


def test_a_server_that_hangs_or_has_died_ends_the_wait(server, tmp_path):
    def dead():
        raise JumarError("rank 3 has died")

    released = threading.Event()
    server.reply = lambda _: released.wait(60) and None
    with pytest.raises(JumarError, match="rank 3 has died"):
        ask(server.endpoint(require_alive=dead), tmp_path, 2)
    with pytest.raises(JumarError, match=r"row 0, row 1: No answer came within 0\.05 s"):
        ask(server.endpoint(timeout=0.05), tmp_path, 2)
    released.set()
