"""The model stage: download a repository, or link a local folder."""

from jumar.errors import changed_since_planned
from jumar.hubs.fetch import fetch_all
from jumar.hubs.listing import list_repository
from jumar.models.plan import local_content, local_files
from jumar.models.selection import is_model_file
from jumar.quant.shard import read_header
from jumar.store.files import link, read_json, write_json
from jumar.store.job import RESOLVED, Job, Outcome
from jumar.store.step import digest


def run(job: Job) -> Outcome:
    return _link_folder(job) if "content" in job.step.settings else _download(job)


def _download(job: Job) -> Outcome:
    recipe, site = job.setup.recipe, job.setup.site.value
    model = recipe.value.model
    assert model.hub
    repository = (model.modelscope or model.hub) if site.hub == "modelscope" else model.hub
    resolved = read_json(job.folder / RESOLVED) or {}
    revision = resolved.get(site.hub, model.revision)
    listing = list_repository(site, repository, "model", revision, recipe.document.where("model", "hub"))
    files = [file for file in listing.files if is_model_file(file.name)]
    if not any(file.name.endswith(".safetensors") for file in files):
        raise recipe.fault("model", "hub", cause=f"{repository} has no weights in the safetensors format.")
    write_json(job.folder / RESOLVED, resolved | {site.hub: listing.revision})
    verified = fetch_all(f"download {job.step.name}", files, listing.headers, job.folder)
    return Outcome({"hub": site.hub, "repository": repository, "revision": listing.revision}, list(verified), verified)


def _link_folder(job: Job) -> Outcome:
    content = local_content(job.setup)
    if digest(content) != job.step.settings["content"]:
        raise changed_since_planned(job.setup.recipe.document.where("model", "path"))
    files = local_files(job.setup)
    for path in files.values():
        if path.suffix == ".safetensors":
            read_header(path)  # refuses a truncated shard or an LFS pointer
    for name, path in files.items():
        link(job.folder / name, path.resolve(), within=job.setup.project.root)
    verified = {job.folder / name: checksum for name, checksum in content.items()}
    return Outcome({"path": job.setup.recipe.value.model.path}, list(verified), verified)
