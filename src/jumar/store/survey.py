"""Which steps are finished, and which must run to reach a goal. Nothing here writes."""

from pathlib import Path

from jumar.store.files import read_json
from jumar.store.lock import is_locked
from jumar.store.manifest import Manifest, content_digest, damage, read_manifest
from jumar.store.step import PINNED_STAGES, Step, with_ancestors

FAILURE = ".failure"
STARTED = ".started"
NEVER_RAN = "never ran"


class Survey:
    def __init__(self, results: Path) -> None:
        self.results = results
        self._manifests: dict[str, Manifest | None] = {}
        self._contents: dict[str, str] = {}
        self._outdated: dict[str, str | None] = {}
        self._unfinished: dict[str, str | None] = {}

    def manifest(self, step: Step) -> Manifest | None:
        if step.key not in self._manifests:
            self._manifests[step.key] = read_manifest(step.folder(self.results))
        return self._manifests[step.key]

    def input_contents(self, step: Step) -> dict[str, str]:
        """What the inputs hold now. A forced training run keeps its fingerprint but gives other weights."""
        contents = {}
        for role, earlier in step.inputs.items():
            if earlier.stage not in PINNED_STAGES and (manifest := self.manifest(earlier)):
                if earlier.key not in self._contents:
                    self._contents[earlier.key] = content_digest(manifest)
                contents[role] = self._contents[earlier.key]
        return contents

    def why_unfinished(self, step: Step) -> str | None:
        if step.key not in self._unfinished:
            folder = step.folder(self.results)
            if manifest := self.manifest(step):
                reason = damage(folder, manifest) or self._why_outdated(step)
            else:
                reason = "interrupted" if (folder / STARTED).exists() else NEVER_RAN
            self._unfinished[step.key] = reason
        return self._unfinished[step.key]

    def is_done(self, step: Step) -> bool:
        return self.why_unfinished(step) is None

    def state(self, step: Step) -> tuple[str, str | None]:
        """`done`, `running`, `failed` or `pending`, and why."""
        folder = step.folder(self.results)
        if self.is_done(step):
            return "done", None
        if is_locked(folder):
            return "running", None
        if failure := read_json(folder / FAILURE):
            return "failed", failure
        return "pending", self.why_unfinished(step)

    def to_run(self, goals: list[Step], forced: set[str]) -> set[str]:
        """A missing input is made again only if something that has to run needs it."""
        steps = with_ancestors(goals)
        running = {step.key for step in goals if not self.is_done(step)} | (forced & {step.key for step in steps})
        count = None
        while count != len(running):
            count = len(running)
            for step in reversed(steps):
                if step.key in running:
                    running |= {earlier.key for earlier in step.inputs.values() if not self.is_done(earlier)}
            for step in steps:
                if any(e.key in running and e.stage not in PINNED_STAGES for e in step.inputs.values()):
                    running.add(step.key)
        return running

    def _why_outdated(self, step: Step) -> str | None:
        if step.key not in self._outdated:
            manifest = self.manifest(step)
            now = self.input_contents(step) if manifest else {}
            remade = [
                role
                for role, content in now.items()
                if manifest
                and (manifest["inputs"][role]["content"] != content or self._why_outdated(step.inputs[role]))
            ]
            self._outdated[step.key] = f"its input was made again: {', '.join(remade)}" if remade else None
        return self._outdated[step.key]
