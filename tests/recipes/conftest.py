import functools
import json
import subprocess
import sys
from pathlib import Path

import pytest

from jumar.config.project import Project

PROJECT = Project(Path(__file__).parents[2])


def pytest_generate_tests(metafunc):
    """`training` and `serving` stand for each shipped recipe that does so on an accelerator."""
    for argument, section in {"training": "train", "serving": "serve"}.items():
        if argument in metafunc.fixturenames:
            recipes = {name: PROJECT.recipe(name).value for name in PROJECT.names("recipe")}
            names = [name for name, recipe in recipes.items() if getattr(recipe, section) and recipe.stack != "cpu"]
            metafunc.parametrize(argument, names)


@pytest.fixture(scope="session")
def stack_of():
    return lambda recipe: PROJECT.stack(PROJECT.recipe(recipe).value.stack).value


@pytest.fixture(scope="session")
def commands_of(stack_of):
    """The commands of `jumar show` that have the given word among their arguments."""

    @functools.cache
    def show(recipe: str) -> dict:
        site = "ascend-cluster" if stack_of(recipe).accelerator == "npu" else "local"
        argv = [Path(sys.executable).with_name("jumar"), "show", recipe, "--site", site, "--json"]
        shown = subprocess.run(argv, cwd=PROJECT.root, capture_output=True, text=True)
        assert shown.returncode == 0, shown.stderr
        return json.loads(shown.stdout)

    def commands(recipe: str, word: str) -> list[dict]:
        return [command for stage in show(recipe)["stages"] for command in stage["commands"] if word in command["argv"]]

    return commands
