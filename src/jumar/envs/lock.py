"""Resolve a stack's packages for every kind of host, and write the result as one requirements file."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version
from uv import find_uv_bin

from jumar.config.stack import Stack
from jumar.errors import fault
from jumar.runtime.pip_settings import UvSettings

ARCHITECTURES = ("x86_64", "aarch64")
_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
# openEuler 22.03, common on Ascend hosts, has glibc 2.34.
_PLATFORM = "manylinux_2_34"

_TORCH_FAMILY = {"torch", "torchaudio", "torchvision"}
# PyPI's aarch64 torch is a CPU build before this release, and a CUDA build from it on.
_CUDA_ON_AARCH64 = Version("2.11")
_CUDA_LIBRARIES = (
    "cublas", "cuda-cupti", "cuda-nvrtc", "cuda-runtime", "cudnn", "cufft", "cufile", "curand", "cusolver", "cusparse",
    "cusparselt", "nccl", "nvjitlink", "nvshmem", "nvtx",
)  # fmt: skip
# PyPI's torch, vLLM and SGLang describe their CUDA builds. These are cut from them, with all that they would bring.
_CUDA_ONLY = (
    "cuda-bindings", "cuda-python", "cuda-toolkit", "cupy-cuda12x", "fastsafetensors", "flash-attn-4",
    "flashinfer-cubin", "flashinfer-python", "humming-kernels", "nvidia-cudnn-frontend", "nvidia-cutlass-dsl",
    "quack-kernels", "sglang-kernel", "tilelang", "tokenspeed-mla", "torch-memory-saver", "triton", "xformers",
    *(f"nvidia-{library}{release}" for library in _CUDA_LIBRARIES for release in ("", "-cu12", "-cu13")),
)  # fmt: skip


@dataclass(frozen=True)
class Host:
    architecture: str
    python: str


def write_lock(stack: Stack, lock: Path, settings: UvSettings, earlier_lock: Path | None = None) -> None:
    """Versions that are locked already stay wherever they still fit. A failure leaves the file as it was."""
    pythons = [python for python in _PYTHONS if _admits(stack.python, python)]
    if not pythons:
        raise fault(lock, f"`python: {stack.python}` admits none of Python {', '.join(_PYTHONS)}.")
    hosts = [Host(architecture, python) for python in pythons for architecture in ARCHITECTURES]
    # A source's release is resolved for its requirements only.
    built = {canonicalize_name(name) for name in stack.sources}
    earlier = _read_pins(earlier_lock or lock)
    users: dict[tuple[str, str], list[Host]] = {}
    pins: dict[str, str] = {}
    for host in hosts:
        # Starting from the last host's answer keeps the hosts alike.
        pins = _resolve(stack, lock, settings, host, preferred=pins | _pins_for(earlier, host))
        for name, version in (pins if stack.accelerator == "cuda" else _with_cpu_torch(pins, host)).items():
            if name not in built:
                users.setdefault((name, version), []).append(host)
    lines = [f"{name}=={version}{_marker(found, hosts)}\n" for (name, version), found in sorted(users.items())]
    draft = lock.with_name(f".{lock.name}.{os.getpid()}")
    try:
        draft.write_text("".join(lines))
        draft.replace(lock)
    except OSError as error:
        raise fault(lock, f"The file cannot be written: {error.strerror}.") from None


def _admits(versions: str, python: str) -> bool:
    return any(SpecifierSet(versions).filter(f"{python}.{patch}" for patch in range(40)))


def _parse(lines: Iterable[str], lock: Path, what: str) -> list[Requirement]:
    requirements = []
    for line in lines:
        try:
            requirement = Requirement(line)
        except (InvalidRequirement, SyntaxError):
            raise fault(lock, f"`{line}` in {what} is not a requirement such as `numpy==1.26.4`.") from None
        if requirement.url:
            raise fault(lock, f"`{requirement.name}` in {what} has an address.", "List it under `sources`.")
        requirements.append(requirement)
    return requirements


def _read_pins(lock: Path) -> list[Requirement]:
    lines = lock.read_text("utf-8-sig", "replace").splitlines() if lock.is_file() else []
    return _parse(filter(None, (line.partition("#")[0].strip() for line in lines)), lock, "the lock")


def _pins_for(requirements: Iterable[Requirement], host: Host) -> dict[str, str]:
    environment = {"platform_machine": host.architecture, "python_version": host.python}
    return {
        canonicalize_name(requirement.name): specifier.version.removesuffix("+cpu")
        for requirement in requirements
        for specifier in requirement.specifier
        if specifier.operator == "==" and (not requirement.marker or requirement.marker.evaluate(environment))
    }


def _resolve(stack: Stack, lock: Path, settings: UvSettings, host: Host, preferred: dict[str, str]) -> dict[str, str]:
    packages = _parse(stack.packages, lock, "`packages`")
    overrides = _parse(stack.package_overrides, lock, "`package_overrides`")
    asked = {canonicalize_name(requirement.name) for requirement in packages}
    excluded = [*stack.uninstall, *(pin.partition("==")[0] for pin in stack.vendor_packages)]
    if stack.accelerator != "cuda":
        excluded += [name for name in _CUDA_ONLY if name not in asked]
    # A `+cpu` build has the same requirements as PyPI's, less CUDA, so PyTorch's own index is not needed to lock.
    files = {
        "packages": [str(requirement).replace("+cpu", "") for requirement in packages],
        "overrides": [str(requirement).replace("+cpu", "") for requirement in overrides],
        "excludes": excluded,
        "pins": [f"{name}=={version}" for name, version in preferred.items()],
    }
    with tempfile.TemporaryDirectory(prefix="jumar-lock-") as folder:
        for name, lines in files.items():
            Path(folder, name).write_text("".join(f"{line}\n" for line in lines))
        command = [
            *(find_uv_bin(), "pip", "compile", f"{folder}/packages", f"--output-file={folder}/pins"),
            *(f"--overrides={folder}/overrides", f"--excludes={folder}/excludes"),
            *("--no-header", "--no-annotate", "--no-config", "--quiet", "--color=never"),
            *(f"--python={sys.executable}", f"--python-version={host.python}"),
            f"--python-platform={host.architecture}-{_PLATFORM}",
            *_date_limit(stack, settled=preferred),
            *settings.arguments,
        ]
        for variables in _index_choices(settings):
            done = subprocess.run(command, env=variables, capture_output=True, text=True)
            if not done.returncode:
                break
        if done.returncode:
            reason = re.sub(r"://[^/\s@]+@", "://", done.stderr.strip())
            fix = "Change `packages`, settle a conflict in `package_overrides`, or check pip's index settings."
            if "publish time" in reason:
                fix = "`released_before` needs an index that dates its files. Use PyPI alone, or remove that key."
            where = f"Python {host.python} on {host.architecture}"
            raise fault(lock, f"The packages do not resolve for {where}.\n{reason}", fix)
        return _pins_for(_read_pins(Path(folder, "pins")), host)


def _index_choices(settings: UvSettings) -> list[dict[str, str]]:
    """The main index alone comes first: uv lets a folder of one machine's wheels hide those for other machines."""
    everything = os.environ | settings.variables
    main = {name: value for name, value in everything.items() if name not in {"UV_INDEX", "UV_FIND_LINKS"}}
    return [everything] if settings.offline or main == everything else [main, everything]


def _date_limit(stack: Stack, settled: Iterable[str]) -> list[str]:
    if not stack.released_before:
        return []
    # Many mirrors date no file, and uv refuses an undated one. What has its version already needs no date.
    exempt = (f"--exclude-newer-package={name}=false" for name in [*settled, *stack.sources])
    return [f"--exclude-newer={stack.released_before}T00:00:00Z", *exempt]


def _with_cpu_torch(pins: dict[str, str], host: Host) -> dict[str, str]:
    if "torch" in pins and (host.architecture == "x86_64" or Version(pins["torch"]) >= _CUDA_ON_AARCH64):
        return pins | {name: f"{Version(pins[name]).public}+cpu" for name in _TORCH_FAMILY & pins.keys()}
    return pins


def _marker(users: list[Host], hosts: list[Host]) -> str:
    """The shortest marker that selects exactly `users`, which are in the order of `hosts`."""
    if users == hosts:
        return ""
    for field, variable in (("architecture", "platform_machine"), ("python", "python_version")):
        values = dict.fromkeys(getattr(host, field) for host in users)
        if users == [host for host in hosts if getattr(host, field) in values]:
            return " ; " + " or ".join(f"{variable} == '{value}'" for value in values)
    both = (f"(platform_machine == '{host.architecture}' and python_version == '{host.python}')" for host in users)
    return " ; " + " or ".join(both)
