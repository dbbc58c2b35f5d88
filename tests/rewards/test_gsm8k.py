"""GSM8K is scored as verl scores it, with verl and without.

gsm8k_responses.jsonl has SmolLM2-135M-Instruct's greedy responses to the first 96 test problems of GSM8K (OpenAI, MIT
licence), after two examples, each with the dataset's answer.
"""

import json
import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import pytest

from jumar.rewards.alone import local_scorer
from jumar.runtime.reward import GSM8K

REAL = [json.loads(line) for line in Path(__file__).with_name("gsm8k_responses.jsonl").read_text().splitlines()]
BEFORE = ["#### ", "####", "####  ", "#### $", "#### -", "#### 3\n#### ", "### ", "\\boxed{", ""]
NUMBERS = ["1200", "1,200", "1200.0", "01200", "１２００", "12", ""]
AFTER = ["", ".", ",", " eggs", "}", "\n#### 7", "\n####", " " * 291, " " * 292]


@pytest.mark.slow
def test_every_response_gets_verls_score(stack_python, tmp_path):
    """The model is rarely right, so each response is also scored against the last number in it."""
    cases = [(row["truth"], row["response"]) for row in REAL]
    cases += [(re.findall(r"\d+", row["response"])[-1], row["response"]) for row in REAL]
    cases += [(truth, "".join(parts)) for truth in ("1200", "-1200") for parts in product(BEFORE, NUMBERS, AFTER)]
    answered = [({"data_source": GSM8K, "reward_model": {"ground_truth": truth}}, text) for truth, text in cases]
    with_verl, without = (local_scorer(None, python, [GSM8K], tmp_path) for python in (str(stack_python), None))
    verl_alone = replace(with_verl, reward=None)  # as in a recipe: `default_compute_score`, with nothing around it
    verls, ours = ([each.numbers["score"] for each in scorer.score("s", answered)] for scorer in (verl_alone, without))
    assert dict(zip(cases, ours, strict=True)) == dict(zip(cases, verls, strict=True))
    assert sum(verls[: len(REAL)]) == 2
    assert 100 < sum(verls) < len(cases) / 2
