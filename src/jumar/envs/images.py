"""Build a stack's image on one host, and bring it to the others through the shared results."""

from pathlib import Path

from jumar.cluster import process
from jumar.cluster.command import Command
from jumar.cluster.runtime_copy import publish_runtime
from jumar.envs.archive import empty_folder
from jumar.envs.container import IMAGE_ARCHIVE, base_containerfile, containerfile, image_name, prepared_base
from jumar.envs.environment import Environment
from jumar.progress import log
from jumar.secrets import without_secrets
from jumar.store.files import write_text
from jumar.store.job import Job

BUNDLED_BASE = "base-image.tar"


def _engine(job: Job, host: str, *arguments: str) -> Command:
    site = job.setup.site.value
    return Command(host, [*site.environment.engine, *arguments], site.variables)


def build(job: Job, environment: Environment, host: str) -> None:
    text = containerfile(
        prepared_base(job.setup), without_secrets(environment.stack_variables), environment.stack_search_paths
    )
    write_text(job.folder / "Containerfile", text)
    name, draft = image_name(job.step), job.work / IMAGE_ARCHIVE
    _build(job, host, name, job.folder / "Containerfile", job.work / "context")
    draft.unlink(missing_ok=True)
    process.run(job, "image", [_engine(job, host, "save", f"--output={draft}", name)])
    draft.replace(job.folder / IMAGE_ARCHIVE)


def _lacking(job: Job, hosts: list[str], name: str) -> list[str]:
    with process.started(job, "image", [_engine(job, host, "image", "inspect", name) for host in hosts]) as asked:
        return [each.host for each in asked if each.wait()]


def _load(job: Job, hosts: list[str], archive: Path) -> None:
    log.info("Loading %s on %s", archive, ", ".join(hosts))
    process.run(job, "image", [_engine(job, host, "load", f"--input={archive}") for host in hosts])


def _build(job: Job, host: str, name: str, file: Path, context: Path) -> None:
    log.info("Building the image %s", name)
    options = [*job.setup.site.value.environment.build_options, f"--tag={name}", f"--file={file}"]
    process.run(job, "image", [_engine(job, host, "build", *options, str(context))])


def prepare_base(job: Job, host: str) -> None:
    write_text(file := job.folder / "Containerfile.base", base_containerfile(job.setup))
    if not _lacking(job, [host], name := prepared_base(job.setup)):
        return
    if (archive := job.setup.project.bundle / BUNDLED_BASE).exists():
        _load(job, [host], archive)
    elif job.setup.stack.value.image_setup:
        _build(job, host, name, file, empty_folder(job.work / "empty"))
    else:
        log.info("Pulling %s", name)
        process.run(job, "image", [_engine(job, host, "pull", name)])


def ready_environment(job: Job, hosts: list[str]) -> Environment:
    """The job's environment, made usable on these hosts."""
    environment = Environment(job.setup, job.step.inputs["env"])
    publish_runtime(job.setup.results)
    if environment.kind == "container" and (lacking := _lacking(job, hosts, image_name(environment.step))):
        _load(job, lacking, job.input("env") / IMAGE_ARCHIVE)
    return environment
