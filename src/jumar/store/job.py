"""Carry out one step: take its lock, continue in its folder, and seal the result."""

import logging
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jumar.config.setup import Setup
from jumar.errors import JumarError, fault
from jumar.secrets import redact
from jumar.store.checksums import checksums
from jumar.store.claims import claim
from jumar.store.files import read_json, share_folder, visible_files, write_json
from jumar.store.journal import LOGS, attach, messages_kept
from jumar.store.lock import locked
from jumar.store.manifest import (
    FORMAT_VERSION,
    MANIFEST,
    Manifest,
    damage,
    read_manifest,
    remove_manifest,
    write_manifest,
)
from jumar.store.step import FORMATS, Step, with_ancestors
from jumar.store.survey import FAILURE, STARTED, Survey

log = logging.getLogger("jumar")

WORK = ".work"
REPLACED = "replaced"
# A stage keeps here what a branch or tag stood for, and goes by it when it finds the file.
RESOLVED = ".resolved"
# `jumar reproduce` gives a project this file, with each such answer by the step's key.
PROJECT_RESOLVED = "config/resolved.json"


def name_attempt() -> str:
    return time.strftime("%Y%m%d-%H%M%S")


@dataclass
class Job:
    step: Step
    setup: Setup
    forced: bool = False
    snapshot: dict[str, Any] | None = None
    """The project's files as they were when the step was planned, for `jumar reproduce`."""
    lock: int | None = None
    commands: list[dict[str, Any]] = field(default_factory=list)
    attempt: str = field(default_factory=name_attempt)

    @property
    def folder(self) -> Path:
        return self.step.folder(self.setup.results)

    @property
    def work(self) -> Path:
        """For unfinished files: kept between attempts, and removed once the result is sealed."""
        (path := self.folder / WORK).mkdir(exist_ok=True)
        return path

    def input(self, role: str) -> Path:
        return self.step.inputs[role].folder(self.setup.results)

    def input_manifest(self, role: str) -> Manifest:
        if manifest := read_manifest(self.input(role)):
            return manifest
        raise fault(self.input(role), "This input is not finished.", "Give the same command again.")

    def input_bytes(self, role: str) -> int:
        return sum(entry["size"] for entry in self.input_manifest(role)["files"].values())

    def log_folder(self, host: str) -> Path:
        (folder := self.folder / LOGS / self.attempt / host).mkdir(parents=True, exist_ok=True)
        return folder


@dataclass
class Outcome:
    details: dict[str, Any] = field(default_factory=dict)
    files: list[Path] | None = None
    """The files that make the result; all that the folder shows, if unset."""
    verified: dict[Path, str] = field(default_factory=dict)
    """Checksums already taken, so that a terabyte is not read twice."""


def execute(job: Job, work: Callable[[Job], Outcome]) -> None:
    folder, needs = job.folder, [step.key for step in with_ancestors([job.step])]
    with claim(job.setup.results, needs), locked(folder, lambda: attach(folder)) as job.lock:
        survey = Survey(job.setup.results)
        inputs = survey.input_contents(job.step)
        started = read_json(folder / STARTED)
        if started and (job.forced or started["inputs"] != inputs):
            _set_aside(folder)
        elif (manifest := read_manifest(folder)) and not damage(folder, manifest):
            log.info("Already finished: %s", folder)
            write_manifest(folder, manifest)
            return
        remove_manifest(folder)
        (folder / FAILURE).unlink(missing_ok=True)
        started = {"recipe": job.setup.recipe.name, "needs": needs, "inputs": inputs, "settings": job.step.settings}
        write_json(folder / STARTED, started)
        _resolve_as_before(job, _project_resolved(job.setup.project.root))
        began = time.time()
        with messages_kept(folder), _failure_recorded(folder):
            outcome = _from_bundle(job) or work(job)
            write_manifest(folder, _describe(job, outcome, survey, began))
        shutil.rmtree(folder / WORK, ignore_errors=True)


def _project_resolved(root: Path) -> dict[str, Any]:
    resolved = read_json(path) if (path := root / PROJECT_RESOLVED).exists() else {}
    if not isinstance(resolved, dict):
        fix = "Remove it: `jumar reproduce` writes it again, and without it branches are resolved anew."
        raise fault(PROJECT_RESOLVED, "This is not a JSON object.", fix)
    return resolved


def _resolve_as_before(job: Job, resolved: dict[str, Any]) -> None:
    if job.step.key in resolved and not (job.folder / RESOLVED).exists():
        write_json(job.folder / RESOLVED, resolved[job.step.key])


def _resolved(job: Job, survey: Survey) -> dict[str, Any]:
    """Handed down from input to result, so that it outlives a download that is deleted."""
    resolved: dict[str, Any] = {}
    for manifest in filter(None, map(survey.manifest, job.step.inputs.values())):
        resolved |= manifest.get("resolved", {})
    return resolved | ({job.step.key: own} if (own := read_json(job.folder / RESOLVED)) else {})


def _set_aside(folder: Path) -> None:
    kept = folder.parent / REPLACED / f"{folder.name}-{datetime.now():%Y%m%d-%H%M%S.%f}"
    kept.parent.mkdir(exist_ok=True)
    if manifest := read_manifest(folder):
        write_manifest(folder, manifest)  # Snakemake has removed manifest.json
    folder.rename(kept)
    log.info("The earlier result is kept in %s", kept)


def _from_bundle(job: Job) -> Outcome | None:
    packed = job.step.folder(job.setup.project.bundle)
    if not (manifest := read_manifest(packed)):
        return None
    if problem := damage(packed, manifest):
        raise fault(packed, f"The bundle is incomplete: {problem}.", "Copy the bundle again.")
    found = checksums([packed / name for name in manifest["files"]])
    for name, entry in manifest["files"].items():
        if found[packed / name] != entry["checksum"]:
            raise fault(packed / name, "The file was damaged after the bundle was made.", "Copy it again.")
    share_folder(packed, job.folder)
    _resolve_as_before(job, manifest.get("resolved", {}))
    (job.folder / MANIFEST).unlink(missing_ok=True)
    verified = {job.folder / name: entry["checksum"] for name, entry in manifest["files"].items()}
    return Outcome(manifest["details"], list(verified), verified)


@contextmanager
def _failure_recorded(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = str(error) if isinstance(error, JumarError) else f"{type(error).__name__}: {error}"
        try:
            write_json(folder / FAILURE, redact(message))
        except OSError:  # a full disk must not hide the error that it caused
            raise error from None
        raise


def _describe(job: Job, outcome: Outcome, survey: Survey, began: float) -> Manifest:
    step, folder, inputs = job.step, job.folder, survey.input_contents(job.step)
    files = outcome.files
    if files is None:
        files = [path for path in visible_files(folder) if not path.is_relative_to(folder / LOGS)]
    sums = outcome.verified | checksums([path for path in files if path not in outcome.verified])
    return {
        "format_version": FORMAT_VERSION,
        "stage": step.stage,
        "stage_format": FORMATS[step.stage],
        "fingerprint": step.fingerprint,
        "recipe": job.setup.recipe.name,
        "settings": step.settings,
        "placement": step.placement,
        "inputs": {
            role: {"key": earlier.key, "fingerprint": earlier.fingerprint, "content": inputs.get(role)}
            for role, earlier in step.inputs.items()
        },
        "resolved": _resolved(job, survey),
        "details": outcome.details,
        "commands": job.commands,
        "jumar": version("jumar"),
        "started": datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - began, 2),
        "files": {
            str(path.relative_to(folder)): {"size": path.stat().st_size, "checksum": sums[path]} for path in files
        },
        "snapshot": job.snapshot,
    }
