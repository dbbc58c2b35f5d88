import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.samples import dapo_rows, parquet, save_files

from jumar.errors import JumarError
from jumar.rewards.default import default_code
from jumar.rewards.file import reward_settings
from jumar.runtime import reward

RIGHT = [
    ("007", r"\boxed{7}"),
    ("1,000", r"\boxed{1000.0}"),
    ("1/2", r"so \boxed{\frac{2}{4}}."),
    ("NA", r"\boxed{\text{NA}}"),
    ("北京", "答案是：北京。"),
    ("5", "一共有5个苹果"),
    ("5个", r"\boxed{5}"),
    ("１２", "The answer is 12 apples."),
    ("18", "2 * 9\n#### 18"),
    ("50%", r"\boxed{0.5}"),
    ("50", r"\boxed{50\%}"),
    ("1 1/2", "<answer>1.5</answer>"),
    ("AC", r"\boxed{A, C}"),
    ("1000", r"\boxed{1\,000 \text{ dogs}}"),
    ("B", r"\boxed{(B)}"),
    ("√2", r"\boxed{\sqrt{2}}"),
    ("x²+1", r"\boxed{1 + x^2}"),
    ("1e-07", r"\boxed{10^{-7}}"),
    ("1,2", r"\boxed{2} and \boxed{1}"),
    ("12", r"\boxed{11}, no, \boxed{12}"),
    (r"It follows that $\boxed{\{3\}}$.", r"\boxed{\{3\}}"),
    ('["four", "4"]', r"\boxed{4}"),
    (3, r"\boxed{3}"),
]
WRONG = [
    ("12", ""),
    ("12", r"\boxed{}"),
    ("12", r"\boxed{12}, no, \boxed{11}"),
    ("12", r"\boxed{11, 12}"),
    ("12", r"<think>\boxed{12}</think>I give up."),
    ("12", r"\boxed{-12}"),
    ("listen", r"\boxed{silent}"),
    ("2024-01-02", r"\boxed{2021}"),
    ("0.0000001", r"\boxed{0.0000002}"),
    ("11/2", r"\boxed{1 1/2}"),
    ("5米", r"\boxed{5千米}"),
    ("0.5%", r"\boxed{50\%}"),
    ("5", r"\boxed{5 \text{ million}}"),
    ("5万", r"\boxed{5}"),
    ("", r"\boxed{}"),
    (None, "None"),
]


def test_answers_are_judged_from_a_thread_as_verl_calls_it():
    def judge(case):
        return reward.compute_score(data_source="custom", ground_truth=case[0], solution_str=case[1], extra_info={})

    with ThreadPoolExecutor(1) as pool:
        scores = dict(zip(RIGHT + WRONG, pool.map(judge, RIGHT + WRONG), strict=True))
    assert scores == {case: dict.fromkeys(("score", "acc"), case in RIGHT) for case in scores}


@pytest.mark.slow
def test_an_answer_that_never_finishes_is_wrong_and_the_next_is_judged(monkeypatch, caplog):
    monkeypatch.setattr(reward, "CPU_SECONDS", 1)
    with ThreadPoolExecutor(2) as pool:
        answers = [r"\boxed{9^{9^{9^9}}}", r"\boxed{\frac12}", r"\boxed{\frac13}"]
        assert list(pool.map(reward.is_right, answers, ["0.5"] * 3)) == [False, True, False]
    assert "math-verify gave up" in caplog.text


def settings_for(workspace, data, more=""):
    files = {"own.csv": b"q,a\nx,1", "dapo.parquet": parquet(dapo_rows(2)), "math.csv": b"q,a\nx,1"}
    save_files(workspace.root, files)
    workspace.recipe("mine", f"extend: smoke\nreward: null\ndata: {data}\n{more}")
    return reward_settings(workspace.plan("mine").setup)


@pytest.mark.parametrize(
    ("data", "is_verls_own"),
    [
        ("{dataset: dapo_math, test: {dataset: aime_2024}}", True),
        ("{file: dapo.parquet}", True),
        ("{file: own.csv, data_source: openai/gsm8k}", True),
        ("{mix: [{dataset: gsm8k}, {dataset: dapo_math}]}", False),
        ("{file: dapo.parquet, test_file: own.csv}", False),
        ("{mix: [{file: math.csv}]}", False),
    ],
)
def test_verls_scorer_is_used_wherever_it_can_do_it_all(workspace, data, is_verls_own):
    assert (settings_for(workspace, data) is None) == is_verls_own


def test_a_stack_without_math_verify_is_told_when_planning(workspace):
    workspace.edit("envs/cpu.lock", "math-verify==", "other==")
    workspace.edit("envs/cpu.yaml", "- math-verify", "- other")
    with pytest.raises(JumarError, match=r"math-verify, which the stack `cpu` lacks.\n.*`jumar lock cpu`"):
        settings_for(workspace, "{file: own.csv}")
    assert settings_for(workspace, "{file: dapo.parquet}") is None
    assert settings_for(workspace, "{file: own.csv}", "train: {overrides: {reward.reward_model.enable: true}}") is None


AGAINST_VERL = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from verl.utils.import_utils import load_extern_object
from verl.utils.reward_score import default_compute_score as verls
ours, knows = (load_extern_object(sys.argv[1], name) for name in ("compute_score", "scored_by_verl"))
with ThreadPoolExecutor(1) as pool:
    scores = pool.map(lambda call: [ours(*call), knows(call[0]) and verls(*call)], json.load(sys.stdin))
    print(json.dumps(list(scores)))
"""


@pytest.mark.slow
def test_a_mixture_is_scored_as_verl_scores_each_source(stack_python, tmp_path):
    (frozen := tmp_path / "reward.py").write_bytes(default_code())
    responses = ["#### 1,200", "#### 12", "Answer: 1200", r"\boxed{1200}", r"\boxed{2400/2}", ""]
    sources = ["openai/gsm8k", "math_dapo", "aime25", "lighteval/MATH", "custom"]
    calls = json.dumps([[source, response, "1200"] for source in sources for response in responses])
    printed = subprocess.check_output([stack_python, "-c", AGAINST_VERL, frozen], input=calls, text=True)
    pairs = json.loads(printed.splitlines()[-1])
    assert [ours["acc"] for ours, _ in pairs[:6] + pairs[-6:]] == [1, 0, 0, 0, 0, 0, 1, 0, 1, 1, 1, 0]
    for ours, verls in pairs[:-6]:
        verls = verls if isinstance(verls, dict) else {"score": verls, "acc": verls}
        assert ours == {"score": verls["score"], "acc": verls["acc"]}
