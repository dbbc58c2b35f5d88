"""The shipped stacks, locks and patches agree with each other."""

import re
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from jumar.config.project import Project
from jumar.config.stack import Stack

ROOT = Path(__file__).parents[2]
STACKS = {name: Project(ROOT).stack(name).value for name in Project(ROOT).names("stack")}
HOSTS = [
    pytest.param(stack, {"platform_machine": machine, "python_version": python}, id=f"{name}-{machine}-{python}")
    for name, stack in STACKS.items()
    for machine in ("x86_64", "aarch64")
    for python in ("3.10", "3.11", "3.12")
    if f"{python}.0" in SpecifierSet(stack.python)
]


def applying(lines: list[str], host: dict[str, str]) -> list[Requirement]:
    return [found for found in map(Requirement, lines) if not found.marker or found.marker.evaluate(host)]


def locked(stack: Stack, host: dict[str, str]) -> dict[str, str]:
    pins = applying((ROOT / "envs" / stack.lock).read_text().splitlines(), host)
    versions = {pin.name: str(pin.specifier).removeprefix("==") for pin in pins}
    assert len(versions) == len(pins), "a package is pinned twice"
    assert all(re.fullmatch(r"\d[\w.+!]*", version) for version in versions.values())
    return versions


@pytest.mark.parametrize(("stack", "host"), HOSTS)
def test_the_lock_holds_what_the_stack_asks_for(stack: Stack, host: dict[str, str]) -> None:
    versions = locked(stack, host)
    from_elsewhere = {*stack.sources, *stack.uninstall, *(pin.partition("==")[0] for pin in stack.vendor_packages)}
    assert not from_elsewhere & versions.keys()
    for asked in applying([*stack.packages, *stack.package_overrides], host):
        if (name := canonicalize_name(asked.name)) not in from_elsewhere:
            assert asked.specifier.contains(versions[name], prereleases=True), asked


@pytest.mark.parametrize(("stack", "host"), HOSTS)
def test_only_the_cuda_stack_has_cuda(stack: Stack, host: dict[str, str]) -> None:
    versions = locked(stack, host)
    cuda = [name for name in versions if re.search(r"^nvidia-(?!ml-py)|cuda|flashinfer|xformers", name)]
    assert bool(cuda) == (stack.accelerator == "cuda"), cuda
    if host["platform_machine"] == "x86_64" and "torch" in versions:
        assert versions["torch"].endswith("+cpu") == (stack.accelerator != "cuda")
    if stack.accelerator == "npu":
        assert versions["torch-npu"].startswith(versions["torch"].removesuffix("+cpu"))


@pytest.mark.parametrize("name", STACKS)
def test_a_stack_names_only_its_own_sources(name: str) -> None:
    stack = STACKS[name]
    named = {part.source for source in stack.sources.values() for part in [*source.patches, *source.overlays]}
    assert named - {None} <= stack.sources.keys()
    assert {key for key, source in stack.sources.items() if source.install == "none"} <= named


@pytest.mark.parametrize("name", [name for name, stack in STACKS.items() if "vllm" in stack.sources])
def test_an_inherited_version_is_not_left_behind(name: str) -> None:
    stack = STACKS[name]
    assert f"vllm=={stack.variables['VLLM_VERSION']}" in stack.packages
    for key in ("vllm", "vllm-ascend"):
        assert f"{key}=={stack.sources[key].build_variables['SETUPTOOLS_SCM_PRETEND_VERSION']}" in stack.packages
    assert stack.verl is None or f"verl=={stack.verl}" in stack.packages


def test_every_patch_is_used_and_says_why() -> None:
    sources = [source for stack in STACKS.values() for source in stack.sources.values()]
    used = {ROOT / "patches" / patch.path for source in sources for patch in source.patches if not patch.source}
    assert used == set((ROOT / "patches").rglob("*.patch"))
    for patch in used:
        assert len(patch.read_text().partition("diff --git")[0].split()) > 20, patch


def test_the_docs_cover_every_stack_and_patch() -> None:
    page = (ROOT / "docs/stacks.md").read_text()
    names = [*STACKS, *(patch.stem for patch in (ROOT / "patches").rglob("*.patch"))]
    assert [name for name in names if f"`{name}`" not in page] == []
