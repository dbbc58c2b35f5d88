import runpy

import pytest
from support.project import ROOT

from jumar.evaluate.statistics import compare, summarize
from jumar.serve.judge import flaw_of, passes


@pytest.mark.parametrize(
    ("answer", "flaw"),
    [
        ("It is Paris.", None),
        ("巴黎 (Paris)\ufffd", None),
        ("Lyon.", "wrong"),
        (" \n", "empty"),
        ("Paris \ufffd\x00\ufffd", "garbled"),
        ("Paris " * 80, "looping"),
    ],
)
def test_answers_are_judged(answer, flaw):
    assert flaw_of("What is the capital of France?", answer) == flaw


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
