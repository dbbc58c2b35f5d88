"""What a manifest says of the project that made it: enough for `jumar reproduce` to write that project again."""

import base64
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePath
from typing import Any

import yaml

from jumar.config.document import Unquoted
from jumar.config.recipe import Recipe
from jumar.config.schema import typed
from jumar.config.setup import Setup
from jumar.config.verl.release import OWN
from jumar.data.plan import recipe_parts
from jumar.data.sources import local_files
from jumar.envs.plan import lock_pins
from jumar.models.plan import local_files as model_files
from jumar.secrets import holds_secret, is_secret, redact, without_password, without_secrets
from jumar.store.checksums import content_of
from jumar.store.files import visible_files
from jumar.store.step import make_step
from jumar.workflow.plan import Plan
from jumar.workflow.sweep import plans_of

# Every manifest of a run has a copy, and `status` reads them all.
_LARGEST_FILE, _ALL_DATA = 1 << 20, 1 << 18
_PATH_KEYS = {"file", "test_file", "path", "folder", "shape", "prompts"}
_VARIABLES_KEYS = {"variables", "build_variables"}
_FREE_FORM_KEYS = {"overrides", "settings", "arguments", "request", "kwargs", "config", *_VARIABLES_KEYS}


def take_snapshot(plan: Plan) -> dict[str, Any]:
    setup, packing = plan.setup, _Packing()
    name, project = setup.recipe.name, setup.project
    for run in plans_of(project, name, setup.site)[:-1] if setup.recipe.value.sweep else [plan]:
        _with_each(_PATH_KEYS, run.setup.recipe.document.values, partial(packing.own_file, run.setup))
        built = {step.name for step in run.steps.values() if step.stage == "env"}
        for stack in _each({"stack"}, run.setup.recipe.value.model_dump()):
            if make_step("env", stack, {}).name in built:
                packing.stack(replace(run.setup, stack=project.stack(stack)))
    # A stage that was switched off is left out: `quantize:` alone would ask for it.
    values = {key: value for key, value in setup.recipe.document.values.items() if value is not None}
    packing.document(
        f"config/recipes/{name}.yaml", _with_each(_PATH_KEYS, values, lambda path: packing.moved.get(path, path))
    )
    sums = content_of(list(packing.large.values()), setup.results)
    return {
        "steps": {label: step.fingerprint for label, step in plan.steps.items()},
        "files": packing.files,
        "bring": {name: {"size": path.stat().st_size, "checksum": sums[path]} for name, path in packing.large.items()},
        "withheld": list(packing.withheld),
    }


def written_paths(recipe: Recipe) -> list[str]:
    """Every file and folder of the user's that a recipe names."""
    return _each(_PATH_KEYS, recipe.model_dump(exclude_unset=True))


def is_inside(name: str) -> bool:
    """Whether a project can hold a file under this name."""
    path = PurePath(name)
    return bool(path.parts) and not (path.is_absolute() or name[0] == "~" or ".." in path.parts)


def _each(keys: set[str], values: dict[str, Any]) -> list[str]:
    found: list[str] = []
    _with_each(keys, values, found.append)
    return found


def _with_each(keys: set[str], value: Any, change: Callable[[str], object], key: str = "") -> Any:
    """A copy, in which each text under one of the keys is changed, in whichever section it stands."""
    if isinstance(value, dict) and key not in _FREE_FORM_KEYS:
        return {name: _with_each(keys, item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_each(keys, item, change, key) for item in value]
    return change(value) if isinstance(value, str) and value and key in keys else value


class _Dumper(yaml.SafeDumper):
    """Writes each value as the user did: Jumar tells `1e-6` from `"1e-6"`, and names a sweep's runs by the spelling."""

    def unquoted(self, text: Unquoted) -> yaml.ScalarNode:
        return self.represent_scalar(self.resolve(yaml.ScalarNode, text, (True, False)), str(text))

    def text(self, text: str) -> yaml.ScalarNode:
        plain = typed(Unquoted(text)) == text and text.isprintable()
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else '"')


_Dumper.add_representer(Unquoted, _Dumper.unquoted)
_Dumper.add_representer(str, _Dumper.text)


class _Packing:
    def __init__(self) -> None:
        self.files: dict[str, dict[str, str]] = {}
        self.large: dict[str, Path] = {}
        self.moved: dict[str, str] = {}
        """Where the new project has a small file that lay outside this one."""
        self.withheld: dict[str, None] = {}

    def document(self, name: str, values: dict[str, Any]) -> None:
        values = self._without_secrets({key: value for key, value in values.items() if key != "extend"}, name, ())
        text = yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=math.inf)
        self.files[name] = {"text": text}

    def stack(self, setup: Setup) -> None:
        stack, project = setup.stack.value, setup.project
        if (file := f"envs/{setup.stack.name}.yaml") in self.files:
            return
        self.document(file, setup.stack.document.values)
        lock = f"envs/{stack.lock}"
        self._pack(lock, project.path(lock), "".join(f"{pin}\n" for pin in lock_pins(setup)).encode())
        for patch in (patch for source in stack.sources.values() for patch in source.patches if not patch.source):
            self._pack(name := f"patches/{patch.path}", project.path(name))
        if (keys := project.root / (name := f"{OWN}/{stack.verl}.keys")).is_file():
            self._pack(name, keys)

    def own_file(self, setup: Setup, written: str) -> None:
        place, recipe = setup.project.path(written), setup.recipe.value
        if written == recipe.model.path:
            self.large |= {str(PurePath(written, name)): path for name, path in model_files(setup).items()}
            return
        parts = recipe_parts(setup) if recipe.data else []
        all_data = {path for part in parts for paths in local_files(part, setup.project).values() for path in paths}
        data = sorted(path for path in all_data if path.is_relative_to(place))
        inside = [place / "config.json"] if written == recipe.model.shape else visible_files(place)
        paths = data or [path for path in (place, *inside) if path.is_file() and "__pycache__" not in path.parts]
        if sum(path.stat().st_size for path in (all_data if data else paths)) > (_ALL_DATA if data else _LARGEST_FILE):
            self.large |= {str(written / path.relative_to(place)): path for path in paths}
            return
        if not is_inside(written):  # the file's own name stays: it names the rows' source
            written = self.moved.setdefault(written, f"files/{len(self.moved) + 1}/{place.name}")
        for path in paths:
            self._pack(str(written / path.relative_to(place)), path)

    def _pack(self, name: str, path: Path, content: bytes | None = None) -> None:
        """A file with a token in its text is handed over by its owner, not by a manifest."""
        if path.stat().st_size <= _LARGEST_FILE:
            text = (content := content or path.read_bytes()).decode(errors="replace")
            if not holds_secret(text):
                is_text = text.encode() == content
                self.files[name] = {"text": text} if is_text else {"base64": base64.b64encode(content).decode()}
                return
        self.large[name] = path

    def _without_secrets(self, value: Any, file: str, keys: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [self._without_secrets(item, file, keys) for item in value]
        if isinstance(value, dict) and _VARIABLES_KEYS.intersection(keys[-1:]):  # as the fingerprint sees them
            secret = (name for name, item in value.items() if is_secret(name) or redact(item) != item)
            self.withheld |= {f"{file}  {'.'.join((*keys, name))}": None for name in secret}
            return {name: value[name] if item == value[name] else item for name, item in without_secrets(value).items()}
        if isinstance(value, dict):
            return {name: self._without_secrets(item, file, (*keys, name)) for name, item in value.items()}
        if isinstance(value, str) and keys[-1] == "git":
            return without_password(str(value))
        if isinstance(value, str) and holds_secret(value):
            self.withheld[f"{file}  {'.'.join(keys)}"] = None
            return "***"
        return value
