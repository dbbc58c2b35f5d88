"""Projects that are not a checkout."""

import json

import pytest
from support.project import Workspace
from support.samples import model_files, save_files

from jumar.config.project import Project
from jumar.errors import JumarError
from jumar.workflow.scaffold import start_project

FOREIGN = """
import jumar

rule everything:
    input: "size.txt", "other.txt"

include: jumar.WORKFLOW

onstart:
    print("my own handler")

rule size:
    input: rules.quantize_tiny.input
    output: "size.txt"
    params: model=subpath(input[0], parent=True)
    shell: "ls {params.model:q} > {output}"

rule other:
    output: "other.txt"
    shell: "touch {output}"
"""


def test_init_copies_what_its_recipe_needs_and_keeps_what_is_there(tmp_path, workspace):
    own = Workspace(tmp_path / "新 project")
    own.write("config/sites/local.yaml", "description: mine\n")
    assert "snakemake all_smoke" in Workspace(tmp_path).run("jumar", "init", own.root.name).stdout
    assert (own.root / "config/sites/local.yaml").read_text() == "description: mine\n"
    assert all(
        (own.root / name).is_file()
        for name in json.loads((own.root / ".vscode/settings.json").read_text())["yaml.schemas"]
    )
    project = Project(own.root)
    assert (project.names("recipe", own=True), project.names("stack", own=True)) == (["smoke"], ["cpu"])

    start_project(own.root, ["glm5", "pangu_w8a8"])
    for recipe in ("smoke", "glm5", "pangu_w8a8"):
        plan = own.plan(recipe, "ascend-cluster")
        assert plan.setup.project.keep_borrowed() == []
        assert own.keys(recipe, "ascend-cluster") == workspace.keys(recipe, "ascend-cluster")
    assert "train" in own.planned_rules("--profile", "ascend-cluster", "train_deepseek_v3")
    assert not (own.root / "config/recipes/deepseek_v3.yaml").exists()


def test_init_writes_nothing_for_an_unknown_recipe(tmp_path):
    with pytest.raises(JumarError, match="Did you mean `glm5`"):
        start_project(tmp_path / "new", ["glm"])
    assert not (tmp_path / "new").exists()


def test_a_rule_of_another_workflow_depends_on_a_result(tmp_path):
    own = Workspace(tmp_path)
    own.write("Snakefile", FOREIGN)
    own.recipe("tiny", "stack: cpu\nmodel: {path: model}\nquantize:\n")
    assert "my own handler" in own.snakemake(
        "--cores=1", "other.txt"
    )  # the recipe is not looked at: its model is missing

    save_files(own.root / "model", model_files())
    assert "no upgrade changes them: config/sites/local.yaml, envs/cpu.lock, envs/cpu.yaml" in own.snakemake(
        "--cores=1"
    )
    assert "quant_model_description.json" in (own.root / "size.txt").read_text()
    assert "Nothing to be done" in own.snakemake("--cores=1")

    own.snakemake("--cores=1", "--forceall")
    assert list(own.root.glob("results/store/quantize/replaced/*/manifest.json"))

    next((own.root / "results/tiny/quantize").glob("*.safetensors")).unlink()
    assert own.planned_rules("--cores=1") == ["everything", "quantize", "size"]


def test_the_shell_completes_recipes(workspace):
    workspace.variables = {"_JUMAR_COMPLETE": "complete_bash", "COMP_WORDS": "jumar show pangu_w", "COMP_CWORD": "2"}
    assert workspace.run("jumar").stdout.split() == ["pangu_w8a8", "pangu_w8a8_mtp"]


@pytest.mark.parametrize(("package", "message"), [("left-pad", "has no left-pad."), ("verl>=0.10", "has verl 0.9.1.")])
def test_a_package_that_the_lock_lacks_is_not_passed_over(workspace, package, message):
    workspace.write("envs/mine.yaml", f"extend: cpu\npackages: [torch, '{package}']\n")
    workspace.recipe("mine", "extend: smoke\nstack: mine\n")
    with pytest.raises(JumarError, match=f"mine.yaml:2  packages.1\\n.*{message}\\n  Run `jumar lock mine`"):
        workspace.plan("mine")


def test_locking_a_stack_leaves_the_one_that_it_extends_alone(workspace):
    workspace.write("envs/mine.yaml", "extend: cpu\npackages: [six]\n")
    assert "Add `lock: mine.lock`" in workspace.run("jumar", "lock", "mine", code=1).stderr
