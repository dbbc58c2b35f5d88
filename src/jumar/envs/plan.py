"""The steps that turn a stack into an environment: source, patch and env."""

import platform
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from jumar.config.setup import Setup
from jumar.config.stack import Patch, Source
from jumar.errors import suggest
from jumar.secrets import without_password, without_secrets
from jumar.store.step import Step, digest, make_step

SOURCE_PLACEHOLDER = re.compile(r"\{source:([^}]*)\}")
_PIN = re.compile(r"([\w.-]+)\s*==\s*([\w.+!-]+)")
_WANTED = re.compile(r"([\w.-]+)(?:\[[^]]*\])?([^;@]*)")  # one with a marker may apply to no host


def architecture(setup: Setup) -> str:
    return setup.site.value.architecture or platform.machine()


def base_image(setup: Setup) -> str | None:
    return setup.site.value.environment.image or setup.stack.value.image


def lock_pins(setup: Setup) -> list[str]:
    written = f"envs/{setup.stack.value.lock}"
    if not (path := setup.project.path(written)).is_file():
        fix = f"Write it with `jumar lock {setup.stack.name}`."
        raise setup.stack.fault("lock", cause=f"There is no file `{written}`.", fix=fix)
    text = re.sub(r"(^|\s)#.*", "", path.read_text("utf-8-sig", "replace"), flags=re.M)
    return sorted(filter(None, map(str.strip, text.splitlines())))


@cache
def _locked_versions(pins: tuple[str, ...]) -> dict[str, list[str]]:
    locked: dict[str, list[str]] = {}
    for name, version in (found.groups() for pin in pins if (found := _PIN.match(pin))):
        locked.setdefault(canonicalize_name(name), []).append(version)
    return locked


def _require_locked(setup: Setup, pins: list[str]) -> None:
    """Only the lock is installed, so a package that was added or moved since would silently have no effect."""
    stack = setup.stack.value
    locked = _locked_versions(tuple(pins))
    others = [*stack.sources, *stack.uninstall, *stack.vendor_packages, *stack.package_overrides]
    exempt = {canonicalize_name(re.split(r"[^\w.-]", name)[0]) for name in others}
    for index, line in enumerate(stack.packages):
        if not (found := _WANTED.fullmatch(line)) or (name := canonicalize_name(found[1])) in exempt:
            continue
        with suppress(InvalidSpecifier):  # `jumar lock` names it
            wanted = SpecifierSet(found[2].replace("+cpu", ""))
            if not any(wanted.contains(version, prereleases=True) for version in locked.get(name, [])):
                cause = f"`envs/{stack.lock}` has {f'{name} {locked[name][0]}' if name in locked else f'no {name}'}."
                raise setup.stack.fault("packages", index, cause=cause, fix=f"Run `jumar lock {setup.stack.name}`.")


def patch_changes(path: Path) -> bytes:
    """A patch without the explanation above it, whose wording is no reason to rebuild."""
    text = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    start = re.search(rb"^(diff --git |--- \S.*\n\+\+\+ )", text, re.M)
    text = text[start.start() :] if start else text
    # git ends its own header lines with a bare newline, so here an editor changed every line.
    return text.replace(b"\r\n", b"\n") if text.partition(b"\n")[0].endswith(b"\r") else text


def plan_env(setup: Setup) -> Step:
    stack, site = setup.stack.value, setup.site.value
    _check_placeholders(setup)
    _require_locked(setup, pins := lock_pins(setup))
    trees = _Trees(setup)
    installed = {name: source for name, source in stack.sources.items() if source.install != "none"}
    settings = {
        "accelerator": stack.accelerator,
        "python": stack.python,
        "pins": digest(pins),
        "vendor_packages": sorted(stack.vendor_packages),
        "uninstall": sorted(stack.uninstall),
        "sources": [
            {"name": name, "install": source.install, "build_variables": without_secrets(source.build_variables)}
            | ({"build_command": source.build_command} if source.build_command else {})
            for name, source in installed.items()
        ],
    }
    step = make_step("env", setup.stack.name, settings, {name: trees.patched(name) for name in installed})
    environment = site.environment
    placement: dict[str, Any] = {"kind": environment.kind, "architecture": architecture(setup)}
    if stack.accelerator != "cpu":
        placement["device"] = site.device
    if environment.python:
        placement["python"] = environment.python
    if environment.kind == "container":
        placement |= {
            "image": base_image(setup),
            "image_setup": stack.image_setup,
            "image_packages": stack.image_packages,
        }
    return replace(step, placement=placement, inputs={} if environment.kind == "existing" else step.inputs)


def source_of(setup: Setup, step: Step) -> tuple[str, Source]:
    trees = _Trees(setup)
    return next(entry for entry in setup.stack.value.sources.items() if trees.fetched(entry[0]).key == step.key)


def _check_placeholders(setup: Setup) -> None:
    stack = setup.stack.value
    on_path = [name for name, source in stack.sources.items() if source.install == "path"]
    texts = {("variables", name): value for name, value in stack.variables.items()}
    texts |= {("search_paths", name): " ".join(folders) for name, folders in stack.search_paths.items()}
    for keys, text in texts.items():
        for name in SOURCE_PLACEHOLDER.findall(text):
            if name not in on_path:
                cause = f"`{name}` is not a source with `install: path`."
                raise setup.stack.fault(*keys, cause=cause, fix=suggest(name, on_path))


class _Trees:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._sources = setup, setup.stack.value.sources

    def fetched(self, name: str) -> Step:
        source = self._sources[name]
        address = source.git and without_password(source.git)
        settings = {"git": address, "ref": source.ref, "recursive": source.recursive or None, "pypi": source.pypi}
        repository = (address or "").rstrip("/").rpartition("/")[2].removesuffix(".git")
        return make_step("source", repository or (source.pypi or "").partition("=")[0], settings)

    def patched(self, name: str, waiting: tuple[str, ...] = ()) -> Step:
        source, fetched = self._sources[name], self.fetched(name)
        if not source.patches and not source.overlays:
            return fetched
        inputs = {"source": fetched}
        for index, patch in enumerate(source.patches):
            if patch.source:
                inputs[f"patches:{patch.source}"] = self.fetched(self._known(patch.source, name, "patches", index))
        for index, overlay in enumerate(source.overlays):
            other = self._known(overlay.source, name, "overlays", index)
            if other in (*waiting, name):
                raise self._setup.stack.fault("sources", name, "overlays", index, cause="The overlays go in a circle.")
            inputs[f"overlay:{other}"] = self.patched(other, (*waiting, name))
        return make_step("patch", fetched.name, self._patch_settings(name, source), inputs)

    def _patch_settings(self, name: str, source: Source) -> dict[str, Any]:
        return {
            "patches": [self._identity(patch, name, index) for index, patch in enumerate(source.patches)],
            "overlays": [overlay.model_dump() for overlay in source.overlays],
        }

    def _identity(self, patch: Patch, name: str, index: int) -> dict[str, Any]:
        if patch.source:
            return {"source": patch.source, "path": patch.path}
        written = f"patches/{patch.path}"
        if not (path := self._setup.project.path(written)).is_file():
            raise self._setup.project.missing(
                written, self._setup.stack.document.where("sources", name, "patches", index)
            )
        return {"path": patch.path, "content": digest(patch_changes(path).hex())}

    def _known(self, other: str, *keys: str | int) -> str:
        if other not in self._sources:
            cause = f"This stack has no source `{other}`."
            raise self._setup.stack.fault("sources", *keys, "source", cause=cause, fix=suggest(other, self._sources))
        return other
