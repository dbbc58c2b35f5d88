"""A stack says with what: pinned packages and sources, patches, variables, and the imports that prove it works."""

from typing import Annotated, Literal, Self

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, PositiveInt, StringConstraints, model_validator

from jumar.config.schema import FreeValue, Name, Section, Variables


def _check_range(text: str) -> str:
    try:
        SpecifierSet(text)
    except InvalidSpecifier:
        raise ValueError(f"`{text}` is not a version range such as `==8.5.*` or `>=3.10,<3.12`") from None
    return text


def _check_inner_path(text: str) -> str:
    if text.startswith("/") or ".." in text.split("/"):
        raise ValueError("The path must be relative, without `..`")
    return text


VersionRange = Annotated[str, AfterValidator(_check_range)]
InnerPath = Annotated[str, AfterValidator(_check_inner_path)]


class Patch(Section):
    path: InnerPath
    """The patch file: below `patches/`, or inside `source`."""
    source: Name | None = None
    """Another source of this stack that holds the patch."""


class Overlay(Section):
    source: Name
    """Another source of this stack, with its patches applied."""
    path: InnerPath
    """The folder to copy out of it."""
    to: InnerPath
    """The folder of this source that receives the files."""


class Source(Section):
    git: Annotated[str, StringConstraints(pattern=r"^[^-]")] | None = None
    """The repository's address."""
    ref: Annotated[str, StringConstraints(pattern=r"^\w[\w./+-]*$")] | None = None
    """A commit, or a tag, branch or other ref, which is resolved once and recorded."""
    fetch: Annotated[str, StringConstraints(pattern=r"^\w[\w./+-]*$")] | None = None
    """A ref to fetch first, for a commit that is on no branch, such as one of a pull request."""
    recursive: bool = False
    """Fetch submodules too."""
    pypi: Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*==[\w.+!-]+$")] | None = None
    """A release, as `name==version`, in place of `git`."""
    patches: list[Patch] = []
    """Applied in order to a copy."""
    overlays: list[Overlay] = []
    """Copied over it after the patches."""
    install: Literal["wheel", "path", "none"] = "wheel"
    """Build and install a wheel, put the folder on the Python path, or only supply patches and overlays."""
    build_variables: Variables = {}
    """Environment variables for the wheel's build."""
    build_command: list[str] = []
    """Run in the source's folder in place of the standard build. Every wheel it leaves in `output/` is installed."""

    @model_validator(mode="after")
    def _has_one_pin(self) -> Self:
        if bool(self.git) == bool(self.pypi) or bool(self.git) != bool(self.ref):
            raise ValueError("Give either `git` with `ref`, or `pypi`")
        return self


class Requirements(Section):
    cann: VersionRange | None = None
    """The CANN toolkit versions that fit."""
    driver: VersionRange | None = None
    """The NPU driver versions that fit."""
    libraries: list[str] = []
    """Shared libraries that each host must be able to load."""
    programs: list[str] = []
    """Programs that the build needs on the path."""


class Stack(Section):
    extend: Name | None = None
    """Another stack to start from."""
    description: str = ""
    """One line for the report."""
    accelerator: Literal["cpu", "npu", "cuda"]
    """The kind of device that the stack runs on."""
    python: VersionRange
    """The Python versions that fit."""
    requires: Requirements = Requirements()
    """Checked on a host before anything is built."""
    image: str | None = None
    """The base image, for sites that use containers."""
    image_setup: list[str] = []
    """Shell commands that add the system packages which the base image lacks."""
    image_packages: bool = False
    """In a container, build on the image's own Python packages."""
    packages: list[str] = []
    """What `jumar lock` resolves. A release named like a source brings its requirements, and is itself not locked."""
    released_before: Annotated[str, StringConstraints(pattern=r"^\d{4}-\d\d-\d\d$")] | None = None
    """`jumar lock` passes over later releases, which the pinned sources were never run with."""
    package_overrides: list[str] = []
    """Pins that `jumar lock` holds to even where a package asks for another version."""
    uninstall: list[str] = []
    """Packages to leave out of the lock and out of the environment."""
    lock: InnerPath
    """The file in `envs/` with every package's exact version."""
    vendor_packages: list[Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*==[\w.+!-]+$")]] = []
    """Wheels that PyPI lacks, from the site's `extra_indexes`. Installed after the lock: they may replace its files."""
    sources: dict[Name, Source] = {}
    """Installed in this order after the lock, without their dependencies."""
    variables: Variables = {}
    """Set for every command. `{site_packages}` and `{source:NAME}` stand for those folders."""
    search_paths: dict[str, list[str]] = {}
    """Folders put in front of a variable such as `LD_LIBRARY_PATH`, with the same placeholders."""
    open_files: PositiveInt | None = None
    """The open-file limit for every command."""
    imports: list[str] = []
    """Modules that must import once the environment is built."""
    verl: Name | None = None
    """The verl release that recipes are checked against: a shipped one, or the project's `envs/verl/NAME.keys`."""
    verl_additions: list[str] = []
    """Settings that the stack's patches add to that release."""
    megatron: Name | None = None
    """The Megatron release whose rules apply, such as `0.16`."""
    overrides: dict[str, FreeValue] = {}
    """verl settings that this stack needs; a recipe's own take precedence."""
    server: Literal["transformers", "vllm"] | None = None
    """The OpenAI-compatible server that evaluation and the serving check use."""
