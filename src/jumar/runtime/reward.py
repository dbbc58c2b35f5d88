"""The default reward: verl's scorer for the sources that verl knows, and math-verify for all others.

A run keeps a copy of this file, which verl loads as a custom reward function. So it imports nothing of Jumar's.

verl calls rewards from threads, where math-verify's alarm signal cannot be used, and no signal handler interrupts
`9^{9^{9^9}}` anyway. So math-verify runs in child processes, which the kernel ends when an answer takes too long.
"""

import json
import logging
import os
import queue
import re
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal
from typing import Any

GSM8K, DAPO = "openai/gsm8k", "math_dapo"
# As in verl.utils.reward_score.default_compute_score, from 0.6 to 0.10.
_OTHERS_OF_VERL = re.compile(
    r"lighteval/MATH|DigitalLearningGmbH/MATH-lighteval|HuggingFaceH4/MATH-500|hiyouga/geometry3k"
    r"|numina_(aops_forum|synthetic_math|amc_aime|synthetic_amc|cn_k12|olympiads)|codecontests|apps|codeforces|taco"
    r"|searchR1_(nq|triviaqa|popqa|hotpotqa|2wikimultihopqa|musique|bamboogle)"
)

CPU_SECONDS = 5.0  # not the clock's, so that a busy host scores like an idle one
_MEMORY_BYTES = 2 << 30
_CHECKERS = 4
_TAIL_CHARACTERS = 2000

_BOX = re.compile(r"\\(?:boxed|fbox)\s*\{")
_BRACE = re.compile(r"\\.|[{}]", re.S)
_STATED = re.compile(r"(?:answer\**\s*(?:is\b\s*:?|:)|答案\**\s*(?:[是为]\s*:?|:)|####)\**", re.I)
_WRAPPER = re.compile(r"\\(?:text|textbf|mathrm|mathbf|mbox)\s*\{([^{}]*)\}")
_NUMBER = re.compile(r"[-+]?(?:(?:[1-9][0-9]{0,2}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,3})?")
# math-verify reads `listen` as a product of letters that equals `silent`, and a date as a subtraction.
_NOT_MATHS = re.compile(r"[^\W\d_](?:[^\W\d_]|[ '.,])+|\d{4}([-/])\d\d?\1\d\d?(?: .*)?|\d\d?:\d\d:\d\d")
# A word after a number is its unit, unless it multiplies it.
_UNIT = re.compile(
    r"(.*[0-9}]) *((?![万亿百十]|千(?![克米瓦]))[\u4e00-\u9fff]{1,4}|(?<= )(?!hundred|thousand|\w+illion)[a-z]{3,20})"
)
_CHOICES = re.compile(r"[A-H](?:[ ,、]*[A-H])+")
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans("−。\u3000\xa0", "-.  ")


def scored_like_dapo(data_source: str) -> bool:
    return data_source in (DAPO, "math", "math_dapo_reasoning") or data_source.startswith("aime")


def scored_by_verl(data_source: str) -> bool:
    return data_source == GSM8K or scored_like_dapo(data_source) or bool(_OTHERS_OF_VERL.fullmatch(data_source))


def compute_score(
    data_source: str, solution_str: str, ground_truth: Any, extra_info: Any = None, **_: Any
) -> dict[str, float]:
    """Every source gives the same keys: verl takes those of a batch's first row for all its rows."""
    if scored_by_verl(data_source):
        from verl.utils.reward_score import default_compute_score

        result = default_compute_score(data_source, solution_str, ground_truth, extra_info)
    else:
        result = is_right(solution_str, ground_truth)
    values: dict[str, Any] = result if isinstance(result, dict) else {"score": result}
    return {"score": float(values["score"]), "acc": float(values.get("acc", values["score"]))}


def is_right(response: str, ground_truth: Any) -> bool:
    """Whether the response's final answer equals the truth, or one of a list of truths."""
    response = response.rpartition("</think>")[2].translate(_NARROW)
    response = response.replace("<answer>", "Answer: ").replace("</answer>", "\n")
    return any(_agrees(response, str(truth).translate(_NARROW)) for truth in _alternatives(ground_truth))


def _alternatives(truth: Any) -> list[Any]:
    if isinstance(truth, str) and truth.startswith('["'):
        with suppress(ValueError):
            truth = json.loads(truth)
    return [truth] if isinstance(truth, str | int | float) else [] if truth is None else list(truth)


def _agrees(response: str, truth: str) -> bool:
    boxed, tail = _last_box(response), response[-_TAIL_CHARACTERS:]
    given, expected = _without_unit(
        _plain(_stated(tail) if boxed is None else boxed), _plain(_last_box(truth) or truth)
    )
    if not given or not expected:
        return False
    if "".join(given.casefold().split()) == "".join(expected.casefold().split()) and not _digits_apart(given, expected):
        return True
    if given.endswith("%") != expected.endswith("%") and given.rstrip(" %") == expected.rstrip(" %"):
        return True  # "what percent" is answered by 50 as well as by 50%
    if _NUMBER.fullmatch(given) and _NUMBER.fullmatch(expected):  # exactly: math-verify rounds to six places
        return Decimal(given.replace(",", "")) == Decimal(expected.replace(",", ""))
    if _NOT_MATHS.fullmatch(expected) and expected != "pi":
        return False
    candidates = [] if boxed is None else [_as_latex(given)]
    if boxed is None or ("," in expected and len(_BOX.findall(tail)) > 1):  # the parts of a set, each in its own box
        candidates.append(re.sub(r"[\u4e00-\u9fff]+", " ", tail))
    return _ask_math_verify(_as_latex(expected), candidates)


def _stated(tail: str) -> str:
    *earlier, last = _STATED.split(tail)
    return last.strip().partition("\n")[0] if earlier else tail


def _digits_apart(one: str, other: str) -> bool:
    """`1 1/2` is not `11/2`."""
    return re.findall(r"\d+", one) != re.findall(r"\d+", other)


def _last_box(text: str) -> str | None:
    start = max((found.end() for found in _BOX.finditer(text)), default=None)
    depth = 1
    for brace in _BRACE.finditer(text, start) if start else ():
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if not depth:
            return text[start : brace.start()]
    return None


def _plain(answer: str) -> str:
    answer = _WRAPPER.sub(r"\1", answer[:_TAIL_CHARACTERS]).replace("\\%", "%").replace("{,}", ",")
    answer = re.sub(r"(?<!\\)\\[$,!]", "", answer).strip().removesuffix(".").strip("*$¥￥€£ \n")
    return re.sub(r"[ ,、]", "", answer) if _CHOICES.fullmatch(answer) else answer


def _without_unit(given: str, expected: str) -> tuple[str, str]:
    """`5个` is `5`, but `5米` is not `5千米`."""
    found = [_UNIT.fullmatch(text) for text in (given, expected)]
    if len({each[2] for each in found if each}) > 1:
        return given, expected
    return found[0][1] if found[0] else given, found[1][1] if found[1] else expected


def _as_latex(answer: str) -> str:
    if _NUMBER.fullmatch(answer):
        answer = format(Decimal(answer.replace(",", "")), "f")
    answer = re.sub(r"^(-?)(\d+) (\d+)/(\d+)$", r"\1(\2+\\frac{\3}{\4})", answer)
    answer = re.sub(r"√\s*(?:\(([^()]*)\)|([0-9.]+|\w))", r"\\sqrt{\1\2}", answer)
    for sign, latex in {"%": "/100", "²": "^2", "³": "^3", "×": r"\times ", "÷": r"\div ", "°": r"^\circ"}.items():
        answer = answer.replace(sign, latex)
    return f"\\boxed{{{answer}}}"


_idle: "queue.LifoQueue[subprocess.Popen[bytes] | None]"


def _forget_checkers() -> None:
    """A checker starts when first needed, and the last one used is asked first, so a light load needs only one."""
    global _idle
    _idle = queue.LifoQueue()
    for _ in range(_CHECKERS):
        _idle.put(None)


_forget_checkers()
os.register_at_fork(after_in_child=_forget_checkers)


def _start_checker() -> "subprocess.Popen[bytes]":
    checker = subprocess.Popen([sys.executable, __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert checker.stdout
    if (greeting := checker.stdout.readline().decode().strip()) != "ready":
        checker.communicate()
        raise RuntimeError(f"math-verify does not start in {sys.executable}: {greeting}")
    return checker


def _ask_math_verify(truth: str, candidates: list[str]) -> bool:
    checker, reply = _idle.get(), b""
    try:
        if checker is None or checker.poll() is not None:
            checker = _start_checker()
        assert checker.stdin and checker.stdout
        with suppress(BrokenPipeError):
            checker.stdin.write(json.dumps([CPU_SECONDS, truth, candidates]).encode() + b"\n")
            checker.stdin.flush()
            reply = checker.stdout.readline()
        if not reply:
            logging.getLogger(__name__).warning("math-verify gave up, so this is wrong: %.200r", candidates[0][-200:])
    finally:
        if checker and not reply:
            checker.kill()
            checker.communicate()
        _idle.put(checker if reply else None)
    return reply == b"1\n"


def _check_answers() -> None:
    """Ends with its input, and so with the process that started it."""
    replies, sys.stdout = sys.stdout, sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    logging.disable()
    try:
        from math_verify import parse, verify  # type: ignore[import-untyped,import-not-found,unused-ignore]
    except ImportError as error:
        print(error, file=replies)
        return
    with suppress(ValueError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        seconds, truth, candidates = json.loads(line)
        signal.setitimer(signal.ITIMER_PROF, seconds)
        expected = parse(truth, parsing_timeout=0)
        right = any(verify(expected, parse(text, parsing_timeout=0), timeout_seconds=0) for text in candidates)
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(int(right), file=replies, flush=True)


if __name__ == "__main__":
    _check_answers()
