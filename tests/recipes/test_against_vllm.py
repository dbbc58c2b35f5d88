"""Each serving command, as `jumar show` gives it, against the source of its stack's vLLM release.

vLLM's own parser imports most of its dependencies, so the options are read from the syntax of the files that build it.
"""

import ast
import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jumar.config.project import Project

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:invalid escape sequence")]

ROOT = Path(__file__).parents[2]
PARSER_FILES = ("engine/arg_utils.py", "entrypoints/openai/cli_args.py", "entrypoints/cli/serve.py")


def fields(trees: list[ast.Module], classes: tuple[str, ...]) -> dict[str, str]:
    """The annotated fields of the classes whose names end like one of `classes`."""
    return {
        field.target.id: ast.unparse(field.annotation)
        for tree in trees
        for node in tree.body
        if isinstance(node, ast.ClassDef) and node.name.endswith(classes)
        for field in node.body
        if isinstance(field, ast.AnnAssign)
    }


class Release:
    def __init__(self, package: Path) -> None:
        trees = [ast.parse((package / file).read_bytes()) for file in PARSER_FILES]
        self.types = {f"--{name.replace('_', '-')}": kind for name, kind in fields(trees, ("Args",)).items()}
        self.options = {f"--{name.replace('_', '-')}" for name in fields(trees, ("FrontendArgs",))}
        for node in (node for tree in trees for node in ast.walk(tree)):
            if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "add_argument":
                self.options |= {argument.value for argument in node.args if isinstance(argument, ast.Constant)}
        protocols = [ast.parse(file.read_bytes()) for file in package.glob("entrypoints/openai/**/protocol.py")]
        self.request_fields = set(fields(protocols, ("ChatCompletionRequest",)))

    def check(self, option: str, value: str | None) -> None:
        if option not in self.options:
            option = option.replace("--no-", "--", 1)  # each switch has a negative
            assert "bool" in self.types.get(option, ""), f"{option} is not an option"
        assert option in self.options, f"{option} is not an option"
        kind = self.types.get(option, "bool" if option == "--headless" else "str")
        assert (value is None) == ("bool" in kind), f"{option} is of type {kind}"
        if value and value.startswith("<"):
            return  # a port or an address that is chosen at the start
        if kind.removeprefix("Optional[").startswith(("int", "float")):
            assert isinstance(json.loads(value), int | float if "float" in kind else int), option
        elif value and value.startswith("{"):
            assert isinstance(json.loads(value), dict), option


@pytest.fixture(scope="module")
def release_of(stack_of, tmp_path_factory):
    @functools.cache
    def read(requirement: str) -> Release:
        # The wheels have hundreds of megabytes. pip unpacks the source archive, then fails to build it without torch.
        folder = tmp_path_factory.mktemp("vllm")
        options = ["--no-deps", "--no-binary=vllm", "--no-build-isolation", "--no-clean", "--ignore-requires-python"]
        argv = [sys.executable, "-m", "pip", "download", *options, requirement]
        pip = subprocess.run(argv, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, capture_output=True, text=True)
        packages = list(folder.glob("pip-download-*/vllm*/vllm"))
        assert packages, pip.stderr
        release = Release(packages[0])
        shutil.rmtree(folder)
        return release

    return lambda recipe: read(next(pin for pin in stack_of(recipe).packages if pin.startswith("vllm==")))


def options_of(argv: list[str]) -> dict[str, str | None]:
    options: dict[str, str | None] = {}
    for word in argv[argv.index("serve") + 2 :]:
        if word.startswith("--"):
            option, has_value, value = word.partition("=")
            assert option not in options
            options[option] = value if has_value else None
        else:
            options[option] = word
    return options


def test_vllm_has_each_option_and_request_field(serving, commands_of, release_of):
    release, serve = release_of(serving), Project(ROOT).recipe(serving).value.serve
    commands = commands_of(serving, "--tensor-parallel-size")
    assert len(commands) >= serve.nodes
    for command in commands:
        options = options_of(command["argv"])
        assert {f"--{name}" for name in serve.arguments} <= set(options)
        for option, value in options.items():
            release.check(option, value)
    assert set(serve.request) <= release.request_fields


@pytest.mark.parametrize(
    ("option", "value"),
    [("--max-num-seq", "8"), ("--no-seed", None), ("--seed", None), ("--seed", "0.5"), ("--enforce-eager", "true")],
)
def test_a_wrong_option_would_be_noticed(option, value, release_of):
    release = release_of("pangu_bf16")
    with pytest.raises(AssertionError):
        release.check(option, value)
