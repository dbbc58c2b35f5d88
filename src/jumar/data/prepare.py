"""The data stage."""

from typing import Any

from jumar.data.assemble import Files, assemble
from jumar.data.catalog import CATALOG
from jumar.data.plan import plan_data, recipe_parts
from jumar.data.sources import Part, files_by_split, local_files
from jumar.errors import changed_since_planned, fault
from jumar.store.files import read_json, write_json
from jumar.store.job import RESOLVED, Job, Outcome


def run(job: Job) -> Outcome:
    data, downloads = job.setup.recipe.value.data, dict[str, Any]()
    assert data
    if plan_data(job.setup).settings != job.step.settings:
        raise changed_since_planned(job.setup.recipe.document.where("data"))
    sources = [
        (part, local_files(part, job.setup.project) or _download(job, part, downloads))
        for part in recipe_parts(job.setup)
    ]
    return Outcome(assemble(data, sources, job.folder) | {"downloads": downloads})


def _download(job: Job, part: Part, downloads: dict[str, Any]) -> Files:
    if (name := part.source.dataset) not in CATALOG:
        return {}
    from jumar.hubs.fetch import fetch_all
    from jumar.hubs.listing import list_repository

    site, where = job.setup.site.value, part.where("dataset")
    repository = getattr(CATALOG[name], site.hub)
    resolved, origin = read_json(job.folder / RESOLVED) or {}, f"{site.hub}/{name}"
    listing = list_repository(site, repository.name, "dataset", resolved.get(origin, "main"), where)
    write_json(job.folder / RESOLVED, resolved | {origin: listing.revision})
    files = [file for file in listing.files if file.name in repository.files]
    if len(files) < len(repository.files):
        raise fault(where, f"{repository.name} lacks {' or '.join(repository.files)}.", "Give a local `path`.")
    downloads[name] = {"hub": site.hub, "repository": repository.name, "revision": listing.revision}
    return files_by_split(name, list(fetch_all(f"download {name}", files, listing.headers, job.work)))
