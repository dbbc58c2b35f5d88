import json
import sys
from contextlib import nullcontext
from itertools import count

import pytest
from support.samples import dapo_rows, parquet

from jumar.errors import JumarError
from jumar.evaluate import own_server
from jumar.evaluate import run as evaluation
from jumar.evaluate.statistics import pass_at, share_interval, summarize
from jumar.rewards import scoring
from jumar.rewards.trial import try_reward
from jumar.serve.client import Answer, Endpoint, Session
from jumar.store.job import Job

RECIPE = """
extend: smoke
data: {file: own.csv, test_file: held.parquet, keep: duplicates}
reward: {file: mine.py}
evaluate: {samples: 4}
"""


@pytest.fixture
def job_with(workspace):
    """This Python stands in for the stack's."""

    def make(code, label="train"):
        workspace.write("config/sites/local.yaml", f"environment: {{kind: existing, python: {sys.executable}}}")
        workspace.write("own.csv", "question,answer,level\na,1,easy\nb,2,hard\n")
        (workspace.root / "held.parquet").write_bytes(parquet(dapo_rows(3) * 2))
        workspace.write("mine.py", code)
        workspace.recipe("mine", RECIPE)
        workspace.build("mine", "data")
        job = Job((plan := workspace.plan("mine")).steps[label], plan.setup)
        job.folder.mkdir(parents=True)
        return job

    return make


HEAD = "import signal, time\ndef compute_score(data_source, solution_str, ground_truth, extra_info):\n    "
MISTAKES = {
    "only in the held-out source": (
        HEAD + "return len(extra_info['level'])",
        "mine.py:3\n  KeyError: 'level'\n  This was a row of `math_dapo`, with the answer '0'",
    ),
    "import": (
        "import re\nimport beside_it\n" + HEAD + "pass",
        "mine.py:2\n  ModuleNotFoundError.*\n  A reward is one file",
    ),
    "no number": (HEAD + "return 'yes'", "mine.py:2\n  TypeError: the reward must be a finite number"),
    "signal": (HEAD + "signal.signal(signal.SIGALRM, print)", "(?s)mine.py:3.*verl calls rewards from threads"),
    "keys": (HEAD + "return {'score': 1, 'x': 1} if solution_str else 0", "Always return the same keys"),
    "hang": (HEAD + "time.sleep(60)", "mine.py:3\n  The reward gave no score within"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_the_trial_names_file_line_and_cause(job_with, monkeypatch, name):
    if name == "hang":
        monkeypatch.setattr(scoring, "SECONDS_FOR_ONE", 0.5)
    with pytest.raises(JumarError, match=MISTAKES[name][1]):
        try_reward(job_with(MISTAKES[name][0]))


def test_evaluation_samples_each_distinct_problem(job_with, monkeypatch, caplog):
    draws, temperatures = {str(n): count() for n in range(3)}, set()

    async def chat(_, messages, fields):
        """Problem n is answered rightly 2n times in four."""
        temperatures.add(fields["temperature"])
        number = messages[0]["content"].split()[1]
        return Answer(str(int(number) ** 2) if next(draws[number]) < 2 * int(number) else "no", 2, False, 0.1)

    monkeypatch.setattr(Session, "chat", chat)
    monkeypatch.setattr(own_server, "running_server", lambda _: nullcontext(Endpoint("", "", "")))
    code = """
        async def compute_score(data_source, solution_str, ground_truth, **_):
            right = solution_str == ground_truth and data_source != "custom"
            return {"score": 2 * right - 1, "acc": right, "pred": solution_str}
    """
    monkeypatch.setattr(evaluation.log, "propagate", True)
    summary = evaluation.run(job := job_with(code, "eval-base")).details
    assert "gave -1 to every trial response for `custom`" in caplog.text
    assert (summary["rows"], summary["answers"], temperatures) == (3, 12, {1})
    assert {
        name: figure["mean"] for name, figure in (summary["scores"] | summary["sampling"]).items()
    } == pytest.approx({"score": 0, "acc": 1 / 2, "avg@4": 1 / 2, "pass@1": 1 / 2, "pass@2": 11 / 18, "pass@4": 2 / 3})
    lines = map(json.loads, (job.folder / "answers.jsonl").read_text().splitlines())
    assert [(line["scores"]["acc"], len(line["samples"])) for line in lines] == [(0, 4), (0.5, 4), (1, 4)]


def test_more_samples_of_the_same_problems_are_not_more_problems():
    always_or_never = [1] * 9 + [0] * 21
    assert share_interval(always_or_never) == pytest.approx(summarize(always_or_never))
    alike = share_interval([0.25, 0.35] * 15)
    assert summarize(always_or_never)["low"] < alike["low"] < 0.3 < alike["high"]
    assert [pass_at(k, 2, 5) for k in (1, 2, 4)] == pytest.approx([0.4, 0.7, 1])
