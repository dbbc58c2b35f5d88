"""Each training recipe, as `jumar show` gives it, against the verl release of its stack."""

import functools
import json
import os
import runpy
import subprocess
from pathlib import Path

import pytest

from jumar.config.project import Project
from jumar.config.verl.settings import KEEP

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
MAIN = "verl.trainer.main_ppo"


@pytest.fixture(scope="module")
def verl_keys():
    return runpy.run_path(str(ROOT / "scripts/verl_keys.py"))


@pytest.fixture(scope="module")
def composed(verl_keys, stack_of, commands_of, stack_python, tmp_path_factory):
    """A recipe's whole config, once verl's own checks have passed."""

    @functools.cache
    def compose(recipe: str) -> dict:
        stack = stack_of(recipe)
        folder = verl_keys["fetch"](stack.verl, tmp_path_factory.mktemp(recipe))
        patches = stack.sources["verl"].patches if "verl" in stack.sources else []
        for patch in patches:
            if not patch.source:  # those inside another source are out of a test's reach
                subprocess.run(["git", "apply", ROOT / "patches" / patch.path], cwd=folder, check=True)
        [command] = commands_of(recipe, MAIN)
        arguments = command["argv"][command["argv"].index(MAIN) + 1 :]
        probe = [stack_python, Path(__file__).with_name("verl_probe.py"), "config.json", *arguments]
        result = subprocess.run(
            probe, cwd=folder, env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        answer = json.loads((folder / "config.json").read_text())
        assert Path(answer["verl"]).is_relative_to(folder)
        return answer["config"]

    return compose


def test_verl_accepts_the_command_and_gets_each_value_unchanged(training, composed):
    config = composed(training)
    for key, value in Project(ROOT).recipe(training).value.train.overrides.items():
        arrived = functools.reduce(dict.__getitem__, key.lstrip("+").split("."), config)
        if key == "trainer.logger":
            assert set(value) <= set(arrived)
        elif "${" not in str(value) and key != KEEP:  # Jumar rotates the checkpoints itself
            assert (arrived, type(arrived)) == (value, type(value)), key
