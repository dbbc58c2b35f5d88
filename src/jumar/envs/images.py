"""Build a stack's image on one host, and bring it to the others through the shared results."""

from jumar.cluster import process
from jumar.cluster.command import Command
from jumar.envs.container import IMAGE_ARCHIVE, containerfile, image_name, mirrored_base
from jumar.envs.environment import Environment, publish_runtime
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
        mirrored_base(job.setup), without_secrets(environment.stack_variables), environment.stack_search_paths
    )
    write_text(job.folder / "Containerfile", text)
    name, draft = image_name(job.step), job.work / IMAGE_ARCHIVE
    log.info("Building the image %s", name)
    options = [*job.setup.site.value.environment.build_options, f"--tag={name}", f"--file={job.folder}/Containerfile"]
    process.run(job, "image", [_engine(job, host, "build", *options, str(job.work / "context"))])
    draft.unlink(missing_ok=True)
    process.run(job, "image", [_engine(job, host, "save", f"--output={draft}", name)])
    draft.replace(job.folder / IMAGE_ARCHIVE)


def _load_where_missing(job: Job, hosts: list[str], name: str, archive: str) -> None:
    with process.started(job, "image", [_engine(job, host, "image", "inspect", name) for host in hosts]) as asked:
        lacking = [each.host for each in asked if each.wait()]
    if lacking:
        log.info("Loading %s on %s", name, ", ".join(lacking))
        process.run(job, "image", [_engine(job, host, "load", f"--input={archive}") for host in lacking])


def load_bundled_base(job: Job, host: str) -> None:
    if (archive := job.setup.project.bundle / BUNDLED_BASE).exists():
        _load_where_missing(job, [host], mirrored_base(job.setup), str(archive))


def ready_environment(job: Job, hosts: list[str]) -> Environment:
    """The job's environment, made usable on these hosts."""
    environment = Environment(job.setup, job.step.inputs["env"])
    publish_runtime(job.setup.results)
    if environment.kind == "container":
        _load_where_missing(job, hosts, image_name(environment.step), str(job.input("env") / IMAGE_ARCHIVE))
    return environment
