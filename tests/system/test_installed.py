"""Jumar as users get it: in an environment of its own, outside the checkout."""

import os
import shutil
import subprocess
import sys

import pytest
from support.manual import script
from support.project import ROOT, Workspace
from support.samples import model_files, save_files

from jumar.runtime.pip_settings import read_pip_config, uv_settings


def install(folder, requirement):
    uv, python = shutil.which("uv", path=os.path.dirname(sys.executable)), folder / "venv/bin/python"  # noqa: PTH120
    settings = uv_settings(read_pip_config(sys.executable))
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder / "venv"], check=True)
    # The lock keeps a new release of a dependency from deciding whether this passes.
    options = ["--quiet", "--python", python, "--constraints", ROOT / "requirements.lock", *settings.arguments]
    subprocess.run([uv, "pip", "install", *options, requirement], check=True, env=os.environ | settings.variables)
    return python.parent


@pytest.fixture
def wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    return next(tmp_path.glob("*.whl"))


@pytest.mark.slow
def test_the_wheel_carries_the_workflow(tmp_path, wheel, workspace):
    programs = install(tmp_path, wheel)
    Workspace(tmp_path, programs).run("jumar", "init", "my project")
    own = Workspace(tmp_path / "my project", programs)
    assert own.planned_rules() == workspace.planned_rules("all_smoke")
    assert "Passed" in own.run("jumar", "check", "glm5", "--site", "ascend-cluster").stdout

    save_files(own.root / "model", model_files())
    own.recipe("tiny", "stack: cpu\nmodel: {path: model}\nquantize:\n")
    own.snakemake("report_tiny")
    assert (own.root / "results/tiny/report.html").is_file()
    own.programs = workspace.programs  # another installation finds the work finished
    assert "Nothing to be done" in own.snakemake("report_tiny")


@pytest.mark.full
def test_the_first_run_page_works_from_a_git_url(tmp_path):
    programs = install(tmp_path, f"git+{ROOT.as_uri()}")
    variables = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}"}
    subprocess.run(["bash", "-c", script(ROOT / "docs/first-run.md")], cwd=tmp_path, env=variables, check=True)
    assert "Training raised the reward" in (tmp_path / "demo/results/smoke/report.html").read_text()
    assert "larger.lr-2e-5" in (tmp_path / "demo/results/larger/report.html").read_text()
