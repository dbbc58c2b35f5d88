"""The data stage."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from jumar.data import rows
from jumar.data.catalog import ALL_ROWS, CATALOG
from jumar.data.plan import files_by_split, local_content, local_files
from jumar.errors import changed_since_planned, fault
from jumar.progress import log
from jumar.store.files import replacing
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    dataset, details = job.step.settings["dataset"], dict[str, Any]()
    if dataset == "arithmetic":
        splits = _split(job, rows.arithmetic(), details)
    else:
        files = _local(job) if "content" in job.step.settings else _download(job, details)
        if dataset == "gsm8k":
            splits = {split: rows.gsm8k(split, paths) for split, paths in files.items()}
        else:
            splits = _split(job, rows.dapo_math(files[ALL_ROWS]), details)
    trained_on = set(map(rows.prompt_key, splits["train"]))
    details["rows"] = {split: len(found) for split, found in splits.items()}
    details["test_rows_also_in_train"] = sum(rows.prompt_key(row) in trained_on for row in splits["test"])
    for split, found in splits.items():
        try:
            table = pyarrow.Table.from_pylist(found)
        except (pyarrow.ArrowException, UnicodeError) as error:
            raise job.setup.recipe.fault("data", cause=f"The rows do not share one schema: {error}") from None
        with replacing(job.folder / f"{split}.parquet") as draft:
            pyarrow.parquet.write_table(table, draft)
    log.info("%s: %d rows to train on, %d held out", dataset, len(splits["train"]), len(splits["test"]))
    if overlap := details["test_rows_also_in_train"]:
        log.warning("%d held-out prompts are also trained on, so their scores flatter the model", overlap)
    return Outcome(details)


def _split(job: Job, found: Iterable[rows.Row], details: dict[str, Any]) -> dict[str, list[rows.Row]]:
    distinct: dict[tuple[str, ...], rows.Row] = {}
    repeats = 0
    for row in found:
        repeats += distinct.setdefault(rows.prompt_key(row), row) is not row
    if repeats:
        log.info("%d rows repeat an earlier prompt, and are left out", repeats)
    details["repeated_rows"] = repeats
    if (count := job.step.settings["held_out"]) >= len(distinct):
        cause = f"Holding out {count} of {len(distinct)} problems leaves none to train on."
        raise job.setup.recipe.fault("data", "held_out", cause=cause, fix="Hold out fewer.")
    return rows.hold_out(list(distinct.values()), count, job.step.settings["seed"])


def _local(job: Job) -> dict[str, list[Path]]:
    if local_content(job.setup) != job.step.settings["content"]:
        raise changed_since_planned(job.setup.recipe.document.where("data", "path"))
    return local_files(job.setup)


def _download(job: Job, details: dict[str, Any]) -> dict[str, list[Path]]:
    from jumar.hubs.fetch import fetch_all
    from jumar.hubs.listing import list_repository

    name, site = job.step.settings["dataset"], job.setup.site.value
    dataset, where = CATALOG[name], job.setup.recipe.document.where("data", "dataset")
    repository = getattr(dataset, site.hub)
    listing = list_repository(site, repository, "dataset", "main", where)
    files = [file for file in listing.files if file.name in dataset.hub_files]
    if len(files) < len(dataset.hub_files):
        raise fault(where, f"{repository} lacks {' or '.join(dataset.hub_files)}.", "Give a local `data.path`.")
    details |= {"hub": site.hub, "repository": repository, "revision": listing.revision}
    return files_by_split(name, list(fetch_all(f"download {name}", files, listing.headers, job.work)))
