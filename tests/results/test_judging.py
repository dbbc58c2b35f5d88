import runpy

import pytest
from support.project import ROOT

from jumar.evaluate.statistics import compare, summarize
from jumar.serve.judge import QUESTIONS, Judge, general_questions, passes


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        ("It is Paris.", None),
        ("巴黎 (Paris)\ufffd", None),
        ("Lyon.", "wrong"),
        (" \n", "empty"),
        ("Paris \ufffd\x00\ufffd", "garbled"),
        ("Paris " * 80, "looping"),
        ("法国的首都是巴黎。", None),
        ("PARIS（パリ，파리），也写作巴黎", None),
        ("Paris: « déjà vu », c’est l’été à Noël — voilà…", None),
        ("A comparison.", "wrong"),
        ("Tokyo.", "crossed"),
        ("The capital of France is Tokyo.", "wrong"),
        ("巴黎 стол ค่า pip 한", "garbled"),
        ("巴黎是法国的首都".encode().decode("latin-1"), "garbled"),
        ("Paris: æ³•å›½çš„é¦–éƒ½", "garbled"),
        ("巴黎锟斤拷锟斤拷", "garbled"),
        ("ItĠisĠParis", "garbled"),
        ("巴黎" + "的" * 40, "looping"),
        ("法国的首都是巴黎，它位于塞纳河畔。" * 3 + "法国的首", "looping"),
        (
            "".join(f"{number}. The capital of France is Paris, which is in France.\n" for number in range(30)),
            "looping",
        ),
    ],
)
def test_answers_are_judged(answer, flaw):
    assert Judge(QUESTIONS).flaw_of("What is the capital of France?", answer) == flaw


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        ("<think>Okay, the user", "unfinished"),
        ("[unused16]嗯，用户问的是", "unfinished"),
        ("用户想知道中国的\ufffd\ufffd", "unfinished"),
        ("首都是北京\ufffd\ufffd", None),
        ("ofthe amp in a", "rambling"),
        ("\ufffd" * 16, "garbled"),
    ],
)
def test_an_answer_that_was_cut_off_is_told_from_nonsense(answer, flaw):
    assert Judge(QUESTIONS).flaw_of("中国的首都是哪里？", answer, truncated=True) == flaw


def test_only_a_vocabulary_with_room_for_chinese_is_asked_in_chinese():
    asked = ["中国的首都是哪里？" in general_questions(size) for size in (49152, 153600, None)]
    assert asked == [False, True, True]


def test_half_must_be_right_and_none_garbled():
    assert [passes(flaws) for flaws in ([None, "wrong"], [None, "wrong", "looping"], [None, None, "garbled"])] == [
        True,
        False,
        False,
    ]


def test_wilsons_interval_matches_the_textbook():
    assert summarize([1] * 8 + [0] * 2) == pytest.approx({"mean": 0.8, "low": 0.4902, "high": 0.9433}, abs=1e-4)
    assert summarize([0] * 10)["high"] == pytest.approx(0.2775, abs=1e-4)


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        ([0] * 8, [1] * 8, "better"),
        ([1] * 8, [0] * 8, "worse"),
        ([0] * 3, [1] * 3, "unclear"),
        ([0, 1] * 8, [1, 0] * 8, "unclear"),
    ],
)
def test_a_change_is_claimed_only_with_evidence(before, after, verdict):
    assert compare(before, after)["verdict"] == verdict


@pytest.mark.parametrize(
    ("answer", "correct", "form"),
    [
        ("7 + 5 = 12.", 1, 1),
        ("12", 1, 1),
        ("7 + 5 is 13.", 0, 1),
        ("I think 12.", 1, 0),
        ("7 + 5 = 12.5", 0, 0),
        ("-12", 0, 1),
        ("", 0, 0),
    ],
)
def test_the_smoke_reward_separates_form_from_result(answer, correct, form):
    score = runpy.run_path(ROOT / "config/rewards/arithmetic.py")["compute_score"]("arithmetic", answer, "12")
    assert score == {"score": (correct + form) / 2, "correct": correct, "format": form}
