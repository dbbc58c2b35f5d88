import json
import sys

import pytest
from typer.testing import CliRunner

from jumar.cli import evaluate as command
from jumar.errors import JumarError
from jumar.progress import log


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(command, "show_progress", lambda: None)
    monkeypatch.setattr(log, "propagate", True)
    (tmp_path / "own.csv").write_text("题目;答案\n" + "".join(f"求 {n} 的平方;{n * n}\n" for n in range(20)))

    def run(*arguments, url=server.url, out="out"):
        argv = ["evaluate", f"--url={url}", "--model=m", f"--out={out}", *arguments]
        result = CliRunner().invoke(command.app, argv, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    return run


def test_two_models_are_compared_on_the_same_problems(run, server, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "sk-private\n")
    monkeypatch.setenv("OPENAI_API_KEY", "not for this host")
    summary = run("own.csv", "--json", "--key-variable=MY_KEY", url=server.url.removesuffix("v1"))
    assert (summary["rows"], summary["scores"]["acc"]["mean"], summary["mean_tokens"]) == (20, 1, 3)
    assert {(each["key"], each["path"]) for each in server.requests} == {("Bearer sk-private", "/v1/chat/completions")}
    assert not any(b"sk-private" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    def halfway(request):
        return {"choices": [{"message": {"content": server.square(request) if request["number"] % 2 else None}}]}

    server.reply = halfway
    fields = '{"max_tokens": null, "top_k": 5}'
    said = run("own.csv", "--rows=16", "--against=out", f"--request={fields}", out="other")
    assert "16 answers of 5 characters" in said
    assert "on 16 shared problems: acc -0.500" in said
    assert said.endswith("worse\n")
    assert (server.requests[-1]["key"], server.requests[-1]["top_k"], "max_tokens" in server.requests[-1]) == (
        None,
        5,
        False,
    )


def test_a_failure_scores_nothing_and_a_new_reward_asks_nothing(run, server, tmp_path):
    (tmp_path / "mine.py").write_text("def length(solution_str, **_):\n    return len(solution_str)")
    server.reply = lambda request: (400, "no") if request["number"] == 7 else "abc"
    with pytest.raises(JumarError, match="row 7: 400 no"):
        run("own.csv")
    assert not (tmp_path / "out/summary.json").exists()
    server.reply = lambda _: "abc"
    moved = server.url.replace("/v1", "/v2")
    with pytest.raises(JumarError, match="holds answers of `m` at"):
        run("own.csv", url=moved)
    summary = run(
        "own.csv", "--json", "--reward=mine.py:length", "--same-model", f"--python={sys.executable}", url=moved
    )
    assert (summary["scores"]["score"]["mean"], len(server.requests)) == (3, 21)


def test_a_recipe_gives_problems_reward_and_sampling(run, server, workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    server.reply = lambda _: "-999"
    summary = run("--recipe=smoke", "--rows=5", "--json")
    assert {name: each["mean"] for name, each in summary["scores"].items()} == {"score": 0.5, "correct": 0, "format": 1}
    assert [request["max_tokens"] for request in server.requests] == [16] * 5


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--url=localhost:8000"], "not an address"),
        (["--url=http://me:sk-private@127.0.0.1/v1"], "could put a secret"),
        (["--key-variable=sk-private"], "not the key itself"),
        (["--samples=0"], "--samples"),
        (["--samples=4", "--temperature=0"], "all samples are the same"),
        (['--request={"stream": true}'], "Jumar sets `stream` itself"),
        (["--reward=none.py"], "no such file"),
        (["--python=none"], "no program `none`"),
        (["--against=."], "no answers.jsonl"),
        (["--out=own.csv"], "This is a file"),
        (["--out=."], "did not write it"),
        (["--question=题"], "题目"),
    ],
)
def test_mistakes_are_told_before_any_request(run, server, tmp_path, arguments, said):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(JumarError, match=said) as caught:
        run("own.csv", *arguments)
    assert (server.requests, "sk-private" in str(caught.value)) == ([], False)
    assert (tmp_path / "summary.json").read_text() == "mine"
