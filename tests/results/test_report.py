from html.parser import HTMLParser

from jumar.evaluate.summary import problem_line, summary_of
from jumar.store.files import write_json_lines
from jumar.store.job import Job, Outcome, execute
from jumar.workflow.dispatch import run_job

HOSTILE = "<script>alert('中')</script><img src=//example.invalid/x>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in {"src", "href"}]

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_model_output_stays_text(workspace):
    workspace.recipe("mine", "extend: smoke\nquantize: false\nserve: false\n")
    plan = workspace.plan("mine")

    def trained(job):
        write_json_lines(
            job.folder / "metrics.jsonl", [{"step": n, "critic/score/mean": n / 9 or None} for n in range(9)]
        )
        return Outcome({"steps": 8})

    def scored(score):
        def work(job):
            row = {"data_source": "mine", "prompt": [{"content": HOSTILE}], "reward_model": {"ground_truth": "1"}}
            answer = {"text": HOSTILE, "scores": {"score": score}, "tokens": 3, "truncated": False}
            lines = [problem_line(number, row, [answer, answer]) for number in range(10)]
            write_json_lines(job.folder / "answers.jsonl", lines)
            return Outcome(summary_of(lines))

        return work

    for label, work in {"train": trained, "eval-base": scored(1), "eval-trained": scored(0)}.items():
        execute(Job(plan.steps[label], plan.setup), work)
    run_job(job := Job(plan.steps["report"], plan.setup))

    page = Page((job.folder / "report.html").read_text())
    assert ("script" in page.tags, page.tags.count("svg"), page.links) == (False, 1, ["data:,"])
    assert HOSTILE in page.text
    assert "pass@2" in page.text
    assert "0 of 20" in page.text
    assert "Training lowered the reward\n1.000 → 0.000" in page.text
