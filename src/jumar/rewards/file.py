"""The file that scores a recipe's answers: checked and fingerprinted without running it, and frozen for a job."""

import ast
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from jumar.config.setup import Setup
from jumar.errors import changed_since_planned, fault, suggest
from jumar.rewards.default import default_code, default_settings
from jumar.store.files import replacing
from jumar.store.job import Job
from jumar.store.step import digest

FROZEN_NAME = "reward.py"


class _Code(NamedTuple):
    text: bytes
    names: set[str]
    digest: str


def _read(setup: Setup) -> _Code:
    reward = setup.recipe.value.reward
    assert reward
    if not (path := setup.project.path(reward.file)).is_file():
        raise setup.project.missing(reward.file, setup.recipe.document.where("reward", "file"))
    return _parsed(path.read_bytes(), reward.file)


def require_function(path: Path, function: str) -> None:
    """For a reward that no recipe names."""
    if not path.is_file():
        raise fault(path, "There is no such file.")
    if not {function, "*"} & (names := _parsed(path.read_bytes(), str(path)).names):
        raise fault(path, f"This file defines no `{function}`.", suggest(function, names))


@cache
def _parsed(text: bytes, written: str) -> _Code:
    try:
        tree = ast.parse(text)
        return _Code(text, _names(tree), digest(_meaning(tree)))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"{written}:{getattr(error, 'lineno', None) or 1}"
        raise fault(where, f"This is not valid Python: {getattr(error, 'msg', error)}.") from None


def _meaning(node: object) -> Any:
    """The syntax tree without layout and comments. `ast.dump` differs between Python releases."""
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        return [type(node).__name__, {name: _meaning(v) for name, v in ast.iter_fields(node) if v not in (None, [])}]
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _is_docstring(item)]
    return node


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _names(tree: ast.Module) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def reward_settings(setup: Setup) -> dict[str, Any] | None:
    """None where verl's own scorer does it all. Otherwise `function` and `kwargs` say how to call the frozen file."""
    if not (reward := setup.recipe.value.reward):
        return default_settings(setup)
    _, names, code = _read(setup)
    if not {reward.function, "*"} & names:
        cause = f"`{reward.file}` defines no `{reward.function}`."
        raise setup.recipe.fault("reward", "function", cause=cause, fix=suggest(reward.function, names))
    return {"code": code, "function": reward.function, "kwargs": reward.kwargs}


def freeze_reward(job: Job) -> Path | None:
    """Hosts read a copy in the result, which an edit during a long run cannot change."""
    if not (settings := job.step.settings.get("reward")):
        return None
    if "code" in settings:
        code, _, found = _read(job.setup)
        if found != settings["code"]:
            raise changed_since_planned(job.setup.recipe.document.where("reward", "file"))
    else:
        code = default_code()
    with replacing(job.folder / FROZEN_NAME) as draft:
        draft.write_bytes(code)
    return job.folder / FROZEN_NAME
