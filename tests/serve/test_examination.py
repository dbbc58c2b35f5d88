"""Every check passes on a sound server, and fails on the fault that it is for."""

import itertools
import threading

import httpx
import pytest

from jumar.serve.examination import Examination
from jumar.serve.exchange import Reply
from jumar.serve.judge import QUESTIONS, Judge

from .stand_in import Refusal, Server, fact_for, question_in

PANGU = {"max_tokens": 64, "temperature": 0.7, "top_k": -1, "vllm_xargs": {"top_n_sigma": 0.05}}
THOUGHT = "Let me see what is being asked here. " + " ".join(f"{number**3:x}" for number in range(150))


def examine(request=PANGU, questions=QUESTIONS, seconds=60, ignored=set, **faults):
    with Server(**faults) as server:
        threading.Thread(target=server.serve_forever, args=[0.001], daemon=True).start()
        url, key = f"http://127.0.0.1:{server.server_port}/v1", {"Authorization": "Bearer key"}
        with httpx.Client(base_url=url, headers=key, trust_env=False, verify=False) as client:
            examination = Examination(client, "m", Judge(questions), request, 16, seconds, True, ignored)
            examination.run()
        server.shutdown()
    return examination.findings.as_json() | {"bodies": server.bodies}


def failures(result):
    return {check["name"]: check["detail"] for check in result["checks"] if not check["passed"]}


def nth(number, text):
    """Gives one request, counted from 0, another answer."""
    numbers = itertools.count()
    return lambda body: text(body) if next(numbers) == number else fact_for(body)


def refuse(body):
    raise Refusal("top_k must be at least 1")


def test_a_sound_server_passes_and_is_measured():
    result = examine()
    names = ["model list", "key", "chat", "streaming", "concurrent requests", "answers", "sampling"]
    assert [(check["name"], check["passed"]) for check in result["checks"]] == [(name, True) for name in names]
    assert (result["passed"], result["good"], result["asked"], result["concurrency"]) == (True, 7, 7, 16)
    assert None not in [result["first_token_seconds"], result["tokens_per_second"], result["total_tokens_per_second"]]
    assert set(result["exchanges"][0]) == {"question", "text", "tokens", "truncated", "seconds", "flaw"}
    sampled = [body for body in result["bodies"] if body["temperature"]]
    assert len(sampled) == 7
    assert all(PANGU.items() <= body.items() for body in sampled)


@pytest.mark.parametrize(
    ("name", "said", "faults"),
    [
        ("model list", "lacks `m`, and has: other", {"model": "other"}),
        ("key", "with no key got status", {"key": None}),
        ("chat", "Status 400", {"answer": refuse}),
        ("chat", "The connection failed", {"answer": lambda body: 1 / 0}),
        ("streaming", "ends without `data: [DONE]`", {"edit": lambda events: events[:-1]}),
        ("streaming", "goes on after", {"edit": lambda events: events + events[:1]}),
        ("streaming", "no `finish_reason`", {"edit": lambda events: events[:-3] + events[-2:]}),
        ("streaming", "no `usage`", {"edit": lambda events: events[:-2] + events[-1:]}),
        ("streaming", "no part of an event", {"edit": lambda events: [each[6:] for each in events]}),
        ("streaming", "not in OpenAI's form", {"edit": lambda events: [each[:-1] for each in events] + ["\n"]}),
        ("streaming", "several requests", {"edit": lambda events: [events[0].replace('"1"', '"2"'), *events[1:]]}),
        ("streaming", "reports an error: dead", {"edit": lambda events: ['data: {"error": "dead"}\n\n', *events]}),
        ("streaming", "differs in kind", {"edit": lambda events: events[-3:]}),
        ("streaming", "(garbled)", {"edit": lambda events: [each.replace("北", "\ufffd" * 6) for each in events]}),
        ("concurrent requests", "Status 400", {"answer": nth(9, refuse)}),
        ("concurrent requests", "(looping)", {"answer": nth(9, lambda body: "!" * 999)}),
        ("concurrent requests", "(garbled)", {"answer": nth(9, lambda body: "的 стол ค่า pip 한")}),
        ("concurrent requests", "(crossed)", {"answer": nth(9, lambda b: "Rome" if "France" in str(b) else "Paris")}),
        ("answers", "those of a broken model", {"answer": lambda body: THOUGHT}),
        ("answers", "those of a broken model", {"answer": lambda body: fact_for(body) * 99}),
        ("answers", "(garbled)", {"answer": lambda body: fact_for(body).replace("是北京", "æ˜¯åŒ—äº¬")}),
        ("answers", "Raise `serve.request.max_tokens`", {"answer": lambda body: THOUGHT * 9, "reasoning": True}),
        ("sampling", "top_k must be", {"answer": lambda body: refuse(body) if "top_k" in body else fact_for(body)}),
        ("sampling", "broken only with", {"answer": lambda body: "" if "vllm_xargs" in body else fact_for(body)}),
        ("sampling", "ignores these fields of `serve.request`: top_k", {"ignored": lambda: {"top_k", "user"}}),
    ],
)
def test_a_fault_fails_its_check(name, said, faults):
    result = examine(**faults)
    assert not result["passed"]
    assert next(iter(failures(result))) == name
    assert said in failures(result)[name]


def test_the_speed_of_one_stream_leaves_out_the_wait_for_its_first_token(monkeypatch):
    waits = dict(zip(QUESTIONS, [0.5, 0.25, 0, 0, 0, 0, 9], strict=True))

    def ask(client, question, *_):
        return Reply(QUESTIONS[question][0], 41, False, False, waits[question] + 2, waits[question])

    monkeypatch.setattr("jumar.serve.examination.ask", ask)
    result = examine()
    assert (result["first_token_seconds"], result["tokens_per_second"]) == (0.5, 20)


def test_a_silent_server_fails():
    released = threading.Event()
    result = examine(seconds=0.05, answer=lambda body: released.wait() and "")
    released.set()
    assert "silent for 0.05 s" in failures(result)["chat"]


@pytest.mark.parametrize(
    "model",
    [
        pytest.param({"answer": lambda body: f"<think>{THOUGHT}</think>{fact_for(body)}"}, id="thinks in its text"),
        pytest.param({"answer": lambda body: f"{THOUGHT} {fact_for(body)}", "reasoning": True}, id="thinks apart"),
        pytest.param({"answer": lambda body: f"{question_in(body)} {THOUGHT} {fact_for(body)}"}, id="long-winded"),
        pytest.param({"answer": lambda body: QUESTIONS[question_in(body)][0]}, id="terse"),
        pytest.param({"answer": lambda body: QUESTIONS[question_in(body)][1]}, id="answers in another language"),
        pytest.param({"answer": lambda body: fact_for(body).replace("Rome", "Milan")}, id="gets a fact wrong"),
        pytest.param({"answer": lambda body: "Paris" if "Italy" in str(body) else fact_for(body)}, id="mixes up facts"),
        pytest.param({"answer": lambda body: fact_for(body) + "\u2028\x85"}, id="other line ends in its text"),
        pytest.param({"edit": lambda events: [": ping\n\n", *(e.replace("\n", "\r\n") for e in events)]}, id="CRLF"),
    ],
)
def test_a_working_model_is_not_failed(model):
    assert failures(examine(**model)) == {}


def test_a_thinking_model_gets_what_a_short_context_has_room_for():
    def answer(body):
        return refuse(body) if (body["max_tokens"] or 0) > 500 else f"<think>{THOUGHT}</think>{fact_for(body)}"

    assert examine(answer=answer)["good"] == 7


def test_a_narrow_model_passes_on_its_own_questions():
    def add(body):
        return str(sum(int(word) for word in question_in(body).split() if word.isdigit()))

    assert not examine(answer=add)["passed"]
    assert examine(answer=add, questions={"7 + 5": ["12"], "2 + 2": ["4"]})["passed"]
    assert not examine(answer=add, questions={"70 + 50": ["12"]})["passed"]
