"""The real lm-evaluation-harness, in the environment that Jumar builds for it."""

import json
from itertools import count

import pytest
from support.project import Workspace, manifest

from jumar.errors import JumarError
from jumar.evaluate import tasks
from jumar.evaluate.statistics import summarize
from jumar.store.job import Job, execute

ROWS = "dataset_path: json\ndataset_kwargs: {data_files: {test: rows.jsonl}}\ntest_split: test\n"
SQUARES = """
task: squares
output_type: generate_until
doc_to_text: "What is {{n}} times {{n}}?"
doc_to_target: "{{square}}"
generation_kwargs: {until: ["."], max_gen_toks: 24}
filter_list:
  - {name: last, filter: [{function: regex, regex_pattern: '(\\d+)', group_select: -1}, {function: take_first}]}
metric_list: [{metric: exact_match}]
"""
VOTES = """
task: votes
output_type: generate_until
doc_to_text: "Guess {{n}}"
doc_to_target: "{{n}}"
repeats: 3
generation_kwargs: {until: ["."], do_sample: true, temperature: 0.7}
filter_list: [{name: most, filter: [{function: majority_vote}, {function: take_first}]}]
metric_list: [{metric: exact_match}]
"""
CHOICE = "task: choice\noutput_type: multiple_choice\ndoc_to_text: n\ndoc_to_target: 0\ndoc_to_choice: [a, b]"


def with_tasks(workspace, names):
    for name, text in {"squares": SQUARES, "votes": VOTES, "choice": CHOICE}.items():
        workspace.write(f"tasks/{name}.yaml", ROWS + text)
    workspace.write("tasks/rows.jsonl", "".join(json.dumps({"n": n, "square": n * n}) + "\n" for n in range(10)))
    workspace.recipe("harness", f"extend: smoke\nevaluate: {{tasks: {names}, harness: {{folder: tasks}}}}")
    return workspace


@pytest.fixture(scope="module")
def run_tasks(tmp_path_factory):
    workspace = with_tasks(Workspace.copy_to(tmp_path_factory.mktemp("harness") / "项目 a,b"), "[squares]")
    workspace.build("harness", "env-harness")

    def run(names):
        plan = with_tasks(workspace, names).plan("harness")
        execute(job := Job(plan.steps["eval-tasks-base"], plan.setup), tasks.run)
        return job.folder

    return run


@pytest.mark.slow
def test_tasks_are_asked_by_jumar_and_scored_by_the_harness(run_tasks, server):
    guesses = {n: count() for n in range(10)}

    def reply(request):
        n = request["number"]
        if request["text"].startswith("Guess"):
            return str(n if next(guesses[n]) else -1)
        return server.completion(f"{n * n + (n > 6)}. Next: 5", "length", reasoning="So. 1")

    server.reply = reply
    folder = run_tasks("[squares, votes]")
    details = manifest(folder)["details"]
    assert details["tasks"] == {
        "squares": {"exact_match,last": summarize([1] * 7 + [0] * 3)},
        "votes": {"exact_match,most": summarize([1] * 10)},
    }
    assert (details["answers"], details["truncated"], details["rows"]) == (40, 0, {"squares": 10, "votes": 10})
    assert {(request["max_tokens"], request["temperature"]) for request in server.requests} == {(24, 0), (256, 0.7)}
    assert not any(b"secret-key" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("names", "said"),
    [
        pytest.param("[squares, choice]", "`choice` is scored by log-likelihoods", marks=pytest.mark.slow),
        pytest.param("[hellaswag]", "`hellaswag` is scored by log-likelihoods", marks=pytest.mark.full),
        pytest.param("[sqares]", "no task `sqares`.\n  Did you mean `squares`", marks=pytest.mark.full),
    ],
)
def test_a_task_that_cannot_run_costs_no_request(run_tasks, server, names, said):
    with pytest.raises(JumarError, match=said):
        run_tasks(names)
    assert not server.requests


@pytest.mark.full
def test_a_real_model_takes_a_task(real_workspace):
    folder = with_tasks(real_workspace, "[squares]").build("harness", "eval-tasks-base")
    samples = [json.loads(line) for line in (folder / "samples.jsonl").read_text().splitlines()]
    right = sum(sample["filtered_resps"] == [str(sample["doc_id"] ** 2)] for sample in samples)
    assert manifest(folder)["details"]["tasks"]["squares"]["exact_match,last"]["mean"] == right / 10 > 0
