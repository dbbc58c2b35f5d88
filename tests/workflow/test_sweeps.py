import json

import pytest
from support.samples import model_files, save_files

from jumar.config.project import Project
from jumar.errors import JumarError
from jumar.workflow.check import examine_recipe
from jumar.workflow.sweep import plans_of

LR = "actor_rollout_ref.actor.optim.lr"


def plans(workspace, text):
    workspace.recipe("mine", text)
    project = Project(workspace.root)
    return {plan.setup.recipe.name: plan for plan in plans_of(project, "mine", project.site("local"))}


def test_points_share_all_that_comes_before_training(workspace):
    found = plans(workspace, f"extend: smoke\nsweep:\n  overrides:\n    {LR}: [1e-5, 2e-5]\n  seeds: [1, 2]\n")
    *points, whole = found.values()
    assert list(found) == [*(f"mine.lr-{lr}.seed-{seed}" for lr in ("1e-5", "2e-5") for seed in (1, 2)), "mine"]
    for label, count in {"env": 1, "model": 1, "data": 1, "eval-base": 1, "train": 4, "eval-trained": 4}.items():
        assert len({plan.steps[label].key for plan in points}) == count
    overrides = found["mine.lr-1e-5.seed-2"].steps["train"].settings["overrides"]
    assert (overrides[LR], overrides["data.seed"], overrides["actor_rollout_ref.rollout.seed"]) == (1e-5, 2, 2)
    assert list(whole.steps["report"].inputs) == list(found)[:-1]


def test_a_point_is_the_run_that_a_plain_recipe_would_give(workspace):
    found = plans(workspace, "extend: smoke\nsweep: {overrides: {actor_rollout_ref: {actor.optim.lr: [3e-6, 4e-6]}}}\n")
    workspace.recipe("plain", f"extend: smoke\ntrain: {{overrides: {{{LR}: 0.000003}}}}\n")
    workspace.recipe("winner", "extend: mine.lr-3e-6\n")
    workspace.recipe("unswept", "extend: mine\nsweep: false\n")
    assert (
        found["mine.lr-3e-6"].steps["train"].key
        == workspace.keys("plain")["train"]
        == workspace.keys("winner")["train"]
    )
    assert workspace.keys("unswept")["train"] == workspace.keys("smoke")["train"]


def test_seeds_differ_on_every_release_of_verl(workspace):
    for recipe in ("qwen3_30b_vllm011", "deepseek_v32", "glm5"):
        *points, _ = plans(workspace, f"extend: {recipe}\nsweep: {{seeds: [7, 8]}}\n").values()
        assert [plan.steps["train"].settings["overrides"]["data.seed"] for plan in points] == [7, 8]


@pytest.mark.parametrize(
    ("sweep", "names"),
    [
        ("settings: {reward.kwargs.a: ['$(x) y', '中/文'], evaluate.rows: [5]}", ["a-_x_y.rows-5", "a-中_文.rows-5"]),
        ("settings: {reward.kwargs.a: ['a b', 'a,b', [1]]}", ["a-no1", "a-no2", "a-no3"]),
        (
            "settings: {reward.kwargs.max_tokens: [1], evaluate.max_tokens: [2]}",
            ["kwargs_max_tokens-1.evaluate_max_tokens-2"],
        ),
        (f"settings: {{reward.kwargs.{'k' * 200}: [1, 2]}}", ["1", "2"]),
    ],
)
def test_names_are_safe_and_distinct(workspace, sweep, names):
    assert list(plans(workspace, f"extend: smoke\nsweep:\n  {sweep}\n"))[:-1] == [f"mine.{name}" for name in names]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        (f"overrides:\n    {LR}: 1e-5", f"mine.yaml:4  sweep.overrides.{LR}\n  Input should be a valid list"),
        (f"overrides:\n    {LR}: [1e-5, 0.00001]", "`0.00001` is listed twice"),
        (f"overrides:\n    {LR}:\n    - 1e-5\n    - fast", f"mine.yaml:6  {LR}\n  Wrong type"),
        (f"overrides:\n    {LR}r: [1, 2]", f"Did you mean `{LR}`?"),
        ("overrides: {trainer.save_freq: [1, 2]}", "are the same run"),
        ("overrides: {data.seed: [1]}\n  seeds: [1]", "`seeds` sets this too"),
        ("settings:\n    evaluate.rowz: [1, 2]", "mine.yaml:4  evaluate.rowz\n  Unknown key.\n  Did you mean `rows`?"),
        ("seed: [1]", "Did you mean `seeds`?"),
        ("seeds: []", "lists no values"),
        (f"seeds: {list(range(40))}\n  settings: {{evaluate.rows: {list(range(1, 41))}}}", "1,600 runs"),
    ],
)
def test_a_mistake_names_its_line(workspace, sweep, message):
    with pytest.raises(JumarError) as raised:
        plans(workspace, f"extend: smoke\nsweep:\n  {sweep}\n")
    assert message in str(raised.value)


def test_a_sweep_runs_whole_or_point_by_point(workspace):
    save_files(workspace.root / "model", model_files())
    workspace.recipe(
        "mine", "stack: cpu\nmodel: {path: model}\nquantize:\nsweep: {settings: {quantize.mtp: [drop, float]}}"
    )
    workspace.snakemake("quantize_mine.mtp-drop")
    assert workspace.planned_rules("report_mine") == ["quantize", "report", "report", "report"]
    assert json.loads(workspace.run("jumar", "status", "mine", "--json").stdout)[-1]["recipe"] == "mine"
    assert (
        "Name one of its runs: mine.mtp-drop, mine.mtp-float." in workspace.run("jumar", "show", "mine", code=1).stderr
    )


def test_check_judges_every_point(workspace):
    workspace.recipe("mine", "extend: smoke\nsweep:\n  overrides:\n    data.train_batch_size:\n    - 8\n    - 4\n")
    findings = examine_recipe(workspace.root, "mine", "local", None, None).findings
    assert [each.line for each in findings if each.level == "error"] == ["config/recipes/mine.yaml:6"]
