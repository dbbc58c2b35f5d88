import json
import os

import pytest
from support.project import Workspace
from typer.testing import CliRunner

import jumar.config.project
from jumar.cli import all_commands
from jumar.workflow.scaffold import create_project

MINE = """\
stack: own
model: {hub: a/b}
data: {dataset: arithmetic}
reward: {file: reward.py}
train:
  overrides: {trainer.total_training_steps: 4, x.lr: 1e-6}
quantize:
evaluate:
"""


@pytest.fixture
def own(tmp_path, monkeypatch):
    """A project with one recipe, `mine`, and nothing shipped to plan; the working directory."""
    create_project(root := tmp_path / "项目 it's a,b")
    for site in root.glob("config/sites/*.yaml"):
        if site.stem != "local":
            site.unlink()
    project = Workspace(root)
    project.write("envs/own.yaml", "{accelerator: cpu, python: '>=3.11', lock: own.lock, server: transformers}")
    project.write("envs/own.lock", "six==1.17.0\n")
    project.write("reward.py", "def compute_score(**_):\n    return 1\n")
    project.recipe("mine", MINE)
    monkeypatch.setattr(jumar.config.project, "SHIPPED", tmp_path / "nothing")
    monkeypatch.setattr(os, "fsync", lambda _: None)  # a third of these tests' time
    monkeypatch.chdir(root)
    return project


@pytest.fixture(scope="session")
def command():
    """Runs `jumar` in this process. With --json, gives the value."""

    def run(*arguments, code=0):
        done = CliRunner().invoke(all_commands(), list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == code, done.output
        return json.loads(done.stdout) if "--json" in arguments else done.output

    return run
