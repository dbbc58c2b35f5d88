"""What a manifest says of the project that made it: enough for `jumar reproduce` to write that project again."""

import base64
from collections.abc import Callable
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

from jumar.config.recipe import Recipe
from jumar.config.setup import Setup
from jumar.config.verl.release import OWN
from jumar.data.plan import recipe_parts
from jumar.data.sources import local_files
from jumar.envs.plan import lock_pins
from jumar.importer.concealing import Secrets
from jumar.models.plan import local_files as model_files
from jumar.quant.calibration import calibration_setup
from jumar.secrets import is_secret, redact, without_password
from jumar.store.checksums import content_of
from jumar.workflow.plan import Plan

# Every manifest of a run has a copy, and `status` reads them all.
LARGEST_FILE, ALL_DATA = 1 << 20, 1 << 18
WITHHELD = "***"
_PATH_KEYS = {"file", "test_file", "path", "shape", "prompts"}
_FREE_FORM_KEYS = {"overrides", "arguments", "request", "kwargs", "config", "variables", "build_variables"}


def take_snapshot(plan: Plan) -> dict[str, Any]:
    setup = plan.setup
    packing = _Packing(setup)
    setups = [setup]
    if (quantize := setup.recipe.value.quantize) and quantize.method == "calibrated":
        setups.append(calibration_setup(setup))
    stacks = {each.stack.name: packing.stack(each) for each in setups}
    return {
        "recipe": packing.recipe(),
        "stacks": stacks,
        "steps": {label: step.fingerprint for label, step in plan.steps.items()},
        "files": packing.files,
        "bring": packing.to_bring(),
        "withheld": packing.withheld,
    }


def written_paths(recipe: Recipe) -> list[str]:
    """Every file and folder of the user's that a recipe names."""
    found: list[str] = []

    def note(written: str) -> str:
        found.append(written)
        return written

    _with_paths(recipe.model_dump(exclude_unset=True), note)
    return found


def _with_paths(value: Any, change: Callable[[str], str], key: str = "") -> Any:
    if isinstance(value, dict) and key not in _FREE_FORM_KEYS:
        return {name: _with_paths(item, change, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_paths(item, change, key) for item in value]
    return change(value) if isinstance(value, str) and value and key in _PATH_KEYS else value


class _Packing:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._project = setup, setup.project
        self.files: dict[str, dict[str, str]] = {}
        self.withheld: list[str] = []
        self._large: dict[str, Path] = {}

    def recipe(self) -> dict[str, Any]:
        dumped = self._setup.recipe.value.model_dump(exclude_unset=True, exclude={"extend", "sweep"})
        values = {
            key: value for key, value in dumped.items() if value is not None
        }  # `quantize:` alone would ask for it
        written: dict[str, Any] = self._without_secrets(_with_paths(values, self._own), ())
        return written

    def stack(self, setup: Setup) -> dict[str, Any]:
        stack = setup.stack.value
        self._carry(f"envs/{stack.lock}", "".join(f"{pin}\n" for pin in lock_pins(setup)).encode())
        for patch in (patch for source in stack.sources.values() for patch in source.patches if not patch.source):
            self._pack(name := f"patches/{patch.path}", self._project.path(name))
        if (keys := self._project.root / (name := f"{OWN}/{stack.verl}.keys")).is_file():
            self._pack(name, keys)
        values = stack.model_dump(exclude_unset=True, exclude={"extend"})
        written: dict[str, Any] = self._without_secrets(values, (setup.stack.name,))
        return written

    def to_bring(self) -> dict[str, dict[str, Any]]:
        sums = content_of(list(self._large.values()), self._setup.results)
        return {name: {"size": path.stat().st_size, "checksum": sums[path]} for name, path in self._large.items()}

    @cached_property
    def _data(self) -> list[Path]:
        parts = recipe_parts(self._setup) if self._setup.recipe.value.data else []
        return [path for part in parts for paths in local_files(part, self._project).values() for path in paths]

    def _own(self, written: str) -> str:
        """Returns the path that the new project will have it under."""
        place, model = self._project.path(written), self._setup.recipe.value.model
        if written == model.path:
            self._large |= {str(PurePath(written, name)): path for name, path in model_files(self._setup).items()}
            return written
        data = [path for path in self._data if path.is_relative_to(place)]
        paths = data or [path for path in (place, place / "config.json") if path.is_file()]
        sizes = [path.stat().st_size for path in set(self._data if data else paths)]
        if sum(sizes) > (ALL_DATA if data else LARGEST_FILE):
            self._large |= {str(written / path.relative_to(place)): path for path in paths}
            return written
        if not is_inside(written):  # the file's own name stays: it names the rows' source
            written = f"files/{len(self.files)}/{place.name}"
        for path in paths:
            self._pack(str(written / path.relative_to(place)), path)
        return written

    def _pack(self, name: str, path: Path) -> None:
        if path.stat().st_size > LARGEST_FILE or _holds_secret(content := path.read_bytes()):
            self._large[name] = path
        else:
            self._carry(name, content)

    def _carry(self, name: str, content: bytes) -> None:
        try:
            self.files[name] = {"text": content.decode()}
        except UnicodeDecodeError:
            self.files[name] = {"base64": base64.b64encode(content).decode()}

    def _without_secrets(self, value: Any, keys: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [self._without_secrets(item, keys) for item in value]
        if isinstance(value, dict):
            if keys[-1:] in (("variables",), ("build_variables",)):  # as the fingerprint sees them
                self.withheld += [
                    ".".join((*keys, name)) for name in value if is_secret(name) or redact(value[name]) != value[name]
                ]
                return {name: redact(item) for name, item in value.items() if not is_secret(name)}
            return {name: self._without_secrets(item, (*keys, name)) for name, item in value.items()}
        if not isinstance(value, str):
            return value
        if keys[-1] == "git":
            return without_password(value)
        pair = f"{keys[-1].rpartition('.')[2]}={value}"
        if _FREE_FORM_KEYS.intersection(keys) and Secrets([], [pair]).within(pair):
            self.withheld.append(".".join(keys))
            return WITHHELD
        return value


def is_inside(name: str) -> bool:
    """Whether a project can hold a file under this name, beside its results."""
    path = PurePath(name)
    return bool(path.parts) and not (path.is_absolute() or name[0] == "~" or ".." in path.parts)


def _holds_secret(content: bytes) -> bool:
    """A token in a file's own text. Such a file is handed over by its owner, not by a manifest."""
    return Secrets([], []).hidden(text := content.decode(errors="replace")) != text
