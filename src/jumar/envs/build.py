"""The env stage: build a stack's environment on a host, then prove that it is what the stack pins."""

import platform
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from jumar.cluster import process
from jumar.cluster.command import Command
from jumar.cluster.facts import first_hosts
from jumar.cluster.runtime_copy import publish_runtime, runtime_folder
from jumar.config.setup import Setup
from jumar.envs import images
from jumar.envs.archive import ARCHIVE
from jumar.envs.container import IMAGE_ARCHIVE, IMAGE_ROOT, prepared_base, run_prefix
from jumar.envs.environment import Environment, cann_scripts
from jumar.envs.indexes import local_places, pip_config, torch_index
from jumar.envs.plan import architecture, lock_pins
from jumar.envs.requirements import check_requirements
from jumar.errors import changed_since_planned, fault
from jumar.progress import log
from jumar.runtime.pip_settings import uv_settings
from jumar.store.files import link, read_json, replacing, share_file, write_json
from jumar.store.job import Job, Outcome
from jumar.store.step import digest

_RECORD = "environment.json"


def run(job: Job) -> Outcome:
    setup, environment = job.setup, Environment(job.setup, job.step)
    pins = lock_pins(setup)
    if digest(pins) != job.step.settings["pins"]:
        raise changed_since_planned(f"envs/{setup.stack.value.lock}")
    publish_runtime(setup.results)
    host = first_hosts(setup.site.value, 1)[0]
    if environment.kind == "container":
        images.prepare_base(job, host)
    base = run_prefix(setup, prepared_base(setup)) if environment.kind == "container" else []
    facts = check_requirements(setup, [host], container=base, building=True).require_fit()[0]
    files = [job.folder / _RECORD]
    if environment.kind != "existing":
        process.run(job, "build", [_build_command(job, host, pins, facts.cann)], _relay)
    if environment.kind == "container":
        images.build(job, environment, host)
        files += [job.folder / "Containerfile", job.folder / IMAGE_ARCHIVE]
    elif environment.kind == "venv":
        files.append(job.folder / "venv/pyvenv.cfg")
    record = _inspect(job, environment) | {"cann": facts.cann, "driver": facts.driver}
    site_packages = str(record.pop("site_packages"))
    if environment.kind == "existing":
        link(job.folder / "site-packages", Path(site_packages), within=job.folder)
    _check_pins(job, environment, pins, record)
    write_json(job.folder / _RECORD, record)
    return Outcome(record, files)


def _relay(line: str) -> None:
    if line.startswith("==> "):
        log.info("%s", line[4:])


def _build_command(job: Job, host: str, pins: list[str], cann: str | None) -> Command:
    setup, site, stack = job.setup, job.setup.site.value, job.setup.stack.value
    contained = site.environment.kind == "container"
    config = pip_config(setup.project, site)
    settings = uv_settings(config)
    built_for = [
        architecture(setup),
        *([site.device, f"cann{cann}"] if stack.accelerator == "npu" else [stack.accelerator]),
    ]
    plan = {
        "root": str(IMAGE_ROOT if contained else job.folder),
        "uv": str(_uv_for_hosts(setup, config)),
        "uv_arguments": settings.arguments,
        "python": _python_request(setup),
        "system_packages": contained and stack.image_packages,
        "pins": pins,
        "vendor_packages": stack.vendor_packages,
        "uninstall": stack.uninstall,
        "wheel_cache": str(setup.results / "cache" / "wheels" / "-".join(built_for)),
        "sources": [_source_plan(job, source, pins) for source in job.step.settings.get("sources", [])],
    }
    write_json(job.work / "build.json", plan)
    variables = settings.variables | {"UV_NO_PROGRESS": "1", "NO_COLOR": "1"}
    if index := torch_index(config, site):
        variables["JUMAR_TORCH_INDEX"] = index
    if settings.offline:
        variables["UV_PYTHON_DOWNLOADS"] = "never"
    container = []
    if contained:
        (root := job.work / "context" / "root").mkdir(parents=True, exist_ok=True)
        variables |= {
            "UV_CACHE_DIR": str(setup.results / "cache" / "uv"),
            "UV_COMPILE_BYTECODE": "1",  # a container forgets what it compiles
            "UV_PYTHON_INSTALL_DIR": f"{IMAGE_ROOT}/python",
        }
        container = run_prefix(setup, prepared_base(setup), {root: IMAGE_ROOT}, local_places(config))
    script = runtime_folder(setup.results) / "jumar/runtime/build_env.py"
    argv = [process.host_python(site, contained), "-I", str(script), str(job.work / "build.json")]
    return Command(host, argv, variables | site.variables, scripts=cann_scripts(setup), container=container)


def _source_plan(job: Job, source: dict[str, Any], pins: list[str]) -> dict[str, Any]:
    name = source["name"]
    details = job.input_manifest(name)["details"]
    # Compiled extensions are tied to the torch they were built against, and to the image's system libraries.
    torch = [pin for pin in pins if pin.startswith("torch")]
    key = [job.step.inputs[name].fingerprint, details, source, torch, job.step.placement.get("image")]
    return source | {
        "archive": str(job.input(name) / ARCHIVE),
        "file": details.get("file", ""),
        "cache_key": digest(key),
    }


def _is_this_machine(setup: Setup) -> bool:
    return setup.site.value.kind == "local" and setup.site.value.environment.kind != "container"


def _python_request(setup: Setup) -> str:
    wanted = setup.stack.value.python
    if _is_this_machine(setup) and platform.python_version() in SpecifierSet(wanted):
        wanted = str(Path(sys.executable).resolve())
    return setup.site.value.environment.python or wanted


def _uv_for_hosts(setup: Setup, config: dict[str, str]) -> Path:
    if _is_this_machine(setup):
        return Path(find_uv_bin())
    path = setup.results / "cache" / "uv-programs" / f"uv-{version('uv')}-{architecture(setup)}"
    if path.exists():
        return path
    if architecture(setup) == platform.machine():
        share_file(Path(find_uv_bin()), path)
        return path
    from jumar.envs.downloads import download, finder_for

    pin = f"uv=={version('uv')}"
    if not (wheel := download(finder_for(config, architecture(setup)), Requirement(pin), path.parent)):
        raise fault(pin, f"No index has it for {architecture(setup)}, and the hosts build with it.")
    with zipfile.ZipFile(wheel) as archive, replacing(path) as draft:
        draft.write_bytes(archive.read(next(name for name in archive.namelist() if name.endswith("/scripts/uv"))))
        draft.chmod(0o755)
    return path


def _inspect(job: Job, environment: Environment) -> dict[str, Any]:
    imports = job.setup.stack.value.imports
    log.info("Checking the imports: %s", ", ".join(imports) or "none are listed")
    argv = [environment.python, "-m", "jumar.runtime.inspect_env", str(job.work / _RECORD), *imports]
    process.run(job, "import", [environment.command(argv)])
    record: dict[str, Any] = read_json(job.work / _RECORD)
    return record


def _check_pins(job: Job, environment: Environment, pins: list[str], record: dict[str, Any]) -> None:
    stack = job.setup.stack.value
    installed = {canonicalize_name(name): found for name, found in record["packages"].items()}
    on_purpose = set(map(canonicalize_name, [*stack.sources, *stack.uninstall]))
    markers = {"platform_machine": record["architecture"], "python_version": record["python"].rpartition(".")[0]}
    differences = []
    for line in pins:
        try:
            pin = Requirement(line)
        except InvalidRequirement:
            continue  # an option or a hash, which the installer has already judged
        name = canonicalize_name(pin.name)
        applies = name not in on_purpose and (not pin.marker or pin.marker.evaluate(markers))
        if applies and not (name in installed and pin.specifier.contains(installed[name], prereleases=True)):
            differences.append(f"{name} is {installed.get(name, 'missing')}, and the lock has {pin.specifier}")
    if differences and environment.kind == "existing":
        log.warning("The existing environment differs from the lock in %d packages:", len(differences))
        log.warning("  %s", "\n  ".join(sorted(differences, key=lambda line: not line.startswith("torch"))[:10]))
    elif differences:
        cause = "\n".join(["A build replaced locked packages:", *differences])
        raise job.setup.stack.fault("sources", cause=cause, fix="Lock the versions that the source's build installs.")
