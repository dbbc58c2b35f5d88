"""A run as the store has it: its stages by label, each finished or not."""

import glob
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jumar.store.files import read_json
from jumar.store.job import REPLACED
from jumar.store.lock import is_locked
from jumar.store.manifest import MANIFEST, SEALED_COPY, Manifest, content_digest, read_manifest
from jumar.store.survey import FAILURE, STARTED


def is_stage(folder: Path) -> bool:
    return (folder / STARTED).exists() or bool(_manifest(folder))


def _manifest(folder: Path) -> Manifest | None:
    """A project of another kind may have a file of the same name."""
    found = read_json(folder / SEALED_COPY) or read_json(folder / MANIFEST)
    return read_manifest(folder) if isinstance(found, dict) and {"stage", "inputs", "files"} <= found.keys() else None


class Store:
    """Reads each folder once, however many runs share it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._stages: dict[Path, Stage] = {}

    def stage(self, folder: Path) -> "Stage":
        folder = folder.resolve()
        return self._stages.setdefault(folder, Stage(folder, self))

    def finished(self, kind: str) -> list["Stage"]:
        """The oldest first."""
        folders = [*(self.root / kind).glob("[!.]*-*"), *(self.root / kind / REPLACED).glob("*")]
        return sorted((s for s in map(self.stage, folders) if s.manifest), key=lambda stage: stage.manifest["started"])


@dataclass(eq=False)
class Stage:
    folder: Path
    store: Store

    @cached_property
    def manifest(self) -> Manifest:
        """Empty until the stage has finished."""
        return _manifest(self.folder) or {}

    @property
    def key(self) -> str:
        inside = self.folder.is_relative_to(root := self.store.root.resolve())
        return str(self.folder.relative_to(root)) if inside else self.folder.name

    @property
    def kind(self) -> str:
        return str(self.manifest.get("stage") or self.key.partition("/")[0])

    @property
    def details(self) -> dict[str, Any]:
        return dict(self.manifest.get("details", {}))

    @cached_property
    def settings(self) -> dict[str, Any]:
        return dict((self.manifest or read_json(self.folder / STARTED) or {}).get("settings", {}))

    @cached_property
    def failure(self) -> str | None:
        return None if self.manifest else read_json(self.folder / FAILURE)

    @cached_property
    def state(self) -> str:
        """`done`, `running`, `failed`, `stopped`, or `absent` where the folder is deleted or not yet made."""
        if self.manifest:
            return "done"
        if is_locked(self.folder):
            return "running"
        return "failed" if self.failure else "stopped" if (self.folder / STARTED).exists() else "absent"

    @cached_property
    def content(self) -> str | None:
        return content_digest(self.manifest) if self.manifest else None

    @cached_property
    def inputs(self) -> dict[str, "Stage"]:
        """What this was really made from: forcing a stage moves its earlier result aside."""
        found = {}
        for role, entry in self.manifest.get("inputs", {}).items():
            found[role] = self.store.stage(folder := self.store.root / entry["key"])
            if entry["content"] not in (None, found[role].content):
                older = map(self.store.stage, (folder.parent / REPLACED).glob(f"{glob.escape(folder.name)}-*"))
                found[role] = next((each for each in older if each.content == entry["content"]), found[role])
        return found

    @cached_property
    def outdated(self) -> bool:
        """Forced training keeps its folder's name, so that links still lead to the scores of the old weights."""
        for entry in self.manifest.get("inputs", {}).values():
            now = self.store.stage(self.store.root / entry["key"])
            if entry["content"] and now.state != "absent" and (now.content != entry["content"] or now.outdated):
                return True
        return False


@dataclass(eq=False)
class Run:
    name: str
    stages: dict[str, Stage]
    description: str = ""
    complete: bool = False
    """Whether the recipe is known to have no stage beyond these."""
    outdated: tuple[str, ...] = ()
    """Labels that are left out, since their inputs were made again."""

    def done(self, label: str) -> Stage | None:
        return stage if (stage := self.stages.get(label)) and stage.manifest else None

    def record(self, label: str, name: str) -> dict[str, Any]:
        """A JSON file of a stage that has ended, well or badly."""
        stage = self.stages.get(label)
        found = read_json(stage.folder / name) if stage and stage.state in ("done", "failed") else None
        return found if isinstance(found, dict) else {}

    @property
    def state(self) -> str:
        states = {stage.state for stage in self.stages.values()}
        otherwise = "finished" if self.complete else "unfinished" if self.stages else "waiting"
        return next((state for state in ("failed", "running", "stopped") if state in states), otherwise)

    def inputs_of(self, stage: Stage) -> dict[str, Stage]:
        """The run's own stages where it has them: in a copy, they may be folders in place of links to the store."""
        own = {each.manifest["fingerprint"]: each for each in self.stages.values() if each.manifest}
        return {role: own.get(stage.manifest["inputs"][role]["fingerprint"], x) for role, x in stage.inputs.items()}

    @cached_property
    def lineage(self) -> list[tuple[str, Stage]]:
        """The stages and all that they were made from, each once and after its inputs."""
        labels = {stage: label for label, stage in reversed(self.stages.items())}
        ordered: dict[Stage, str] = {}

        def visit(stage: Stage, role: str) -> None:
            if stage not in ordered:
                for name, earlier in self.inputs_of(stage).items():
                    visit(earlier, name)
                ordered[stage] = labels.get(stage) or (role if role == stage.kind else f"{stage.kind} of {role}")

        for label, stage in sorted(self.stages.items(), key=lambda item: _place(*item)):
            visit(stage, label)
        return [(label, stage) for stage, label in ordered.items()]


def _place(label: str, stage: Stage) -> tuple[bool, str, str]:
    return not stage.manifest, stage.manifest.get("started", ""), label
