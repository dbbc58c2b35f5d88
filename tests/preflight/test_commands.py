import json
import shlex

import pytest
from support.project import ROOT
from typer.testing import CliRunner

from jumar.cli.check import app


@pytest.fixture
def jumar(monkeypatch):
    monkeypatch.chdir(ROOT)
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_what_plan_prints_can_be_pasted_into_check(jumar, models):
    place = ["--model", models / "Qwen3-30B-A3B", "--device", "A3"]
    planned = jumar("plan", *place, "--pick", 2)
    assert "The fewest hosts that can work, with 2,048 GiB each: 1." in planned.stdout
    pasted = shlex.split(planned.stdout.partition("Overrides for layout 2:")[2].replace("\\\n", ""))
    assert pasted == json.loads(jumar("plan", *place, "--json").stdout)["layouts"][1]["overrides"]
    checked = jumar("check", *place, "--waive", "no-checkpoints", "--", *pasted)
    assert (checked.exit_code, checked.stdout.splitlines()[-1]) == (0, "Passed: 0 errors, 0 warnings.")
    assert "weight sync" in checked.stdout


def test_too_few_hosts_get_the_number_that_would_do(jumar, models):
    planned = jumar("plan", "--model", models / "GLM-5", "--device", "A3", "--nodes", 1, "--json")
    answer = json.loads(planned.stdout)
    assert (planned.exit_code, answer["layouts"]) == (1, [])
    assert (
        jumar("plan", "--model", models / "GLM-5", "--device", "A3", "--nodes", answer["fewest_nodes"]).exit_code == 0
    )


def test_a_recipe_is_judged_for_another_device(jumar):
    checked = jumar("check", "glm5", "--device", "A2-32GB")
    assert checked.exit_code == 1
    assert "[engine-memory]" in checked.stdout and " over\n" in checked.stdout


def test_json_keeps_its_form_when_the_input_cannot_be_read(jumar):
    answer = json.loads(jumar("check", "glm6", "--json").stdout)
    assert not answer["ok"] and "Did you mean `glm5`?" in answer["findings"][0]["message"]


@pytest.mark.parametrize("words", ["glm5 smoke", "glm5 --nodes 2", "glm5 --device A9", "--variable X a=1"])
def test_a_wrong_call_is_a_usage_error(jumar, words):
    assert jumar("check", *words.split()).exit_code == 2
