"""What the current results can do without: the means by which they were made, and the leftovers of the work."""

import os
from collections.abc import Iterator
from pathlib import Path

from jumar.cluster.runtime_copy import runtime_folder
from jumar.gc.folders import FINGERPRINT, Folder, entries
from jumar.gc.kinds import Item
from jumar.gc.needs import Needs
from jumar.store.job import WORK
from jumar.store.step import Step
from jumar.train.checkpoints import CHECKPOINTS, checkpoint_path

TRASH = ".trash"
# Not `nodes`, where pods announce themselves while nothing runs; nor the notes that save reading a model again.
_CACHES = {"runtime/*": "caches", "uv": "caches", "uv-programs/*": "caches", "wheels/*/*": "wheels"}


def _users(needs: Needs) -> dict[str, list[Step]]:
    users: dict[str, list[Step]] = {}
    for step in (step for plan in needs.plans for step in plan.steps.values()):
        for earlier in step.inputs.values():
            users.setdefault(earlier.key, []).append(step)
    return users


def means_to_an_end(needs: Needs) -> Iterator[Item]:
    """Only where every step that reads them is finished, so that nothing runs again."""
    goals = {step.key for plan in needs.plans for step in plan.goals("all")}
    for key, users in _users(needs).items():
        if not (folder := needs.folders.get(key)) or key in needs.whole or folder.why_not_ours():
            continue
        exports = [step for step in users if step.stage == "export"]
        if folder.stage in ("model", "derive") and key not in goals and all(map(needs.survey.is_done, users)):
            yield Item("downloads", folder.path)
        elif folder.stage == "train" and exports and all(map(needs.survey.is_done, exports)):
            chosen = {checkpoint_path(folder.path, step.settings.get("step", 0)) for step in exports}
            has_own_weights = (needs.survey.manifest(exports[-1]) or {})["details"].get("made_by") == "saver"
            if folder.content and (parts := _for_training(folder, chosen, has_own_weights)):
                yield Item("optimizer", folder.path, parts)


def _for_training(run: Folder, chosen: set[Path], has_own_weights: bool) -> list[Path]:
    """The weights stay, so that each export can be made again."""
    if not (manifest := run.manifest) or not (last := manifest["details"].get("checkpoint")):
        return []
    parts = [path for path in (run.path / CHECKPOINTS).glob("global_step_*") if path not in {run.path / last, *chosen}]
    names = [name for name in manifest["files"] if name.startswith(f"{last}/")]
    # Without data.pt, a longer run does not take this for a checkpoint to go on from. So it goes first.
    spare = [f"{last}/data.pt", *(name for name in names if _is_optimizer(name, has_own_weights))]
    still_there = [path for name in spare if (path := run.path / name).exists()]
    return still_there + sorted(parts)


def _is_optimizer(name: str, has_own_weights: bool) -> bool:
    """Megatron's older checkpoints mix it with the weights, and can go only where verl also saved those alone."""
    *folders, file = name.split("/")
    in_one_piece = "optimizer" in folders or (has_own_weights and "dist_ckpt" in folders)
    return in_one_piece or file.startswith("optim_world_size_")


def leftovers_in(folder: Folder) -> Iterator[Item]:
    """An unfinished step goes on from its work folder, and a failed run's suspect checkpoints are still weights."""
    names = [entry.name for entry in entries(folder.path)]
    yield from (Item("leftovers", folder.path / name) for name in names if name[0] == "." and name.endswith(".draft"))
    if WORK in names and folder.manifest:
        yield Item("leftovers", folder.path / WORK)
    for entry in entries(folder.path / CHECKPOINTS) if folder.stage == "train" else []:
        if entry.name.startswith(("incomplete_", "suspect_")):
            is_spare = folder.manifest or entry.name.startswith("incomplete_")
            yield Item("leftovers" if is_spare else "trained", Path(entry.path))


def outside_results(needs: Needs, staying: set[str]) -> Iterator[Item]:
    results = needs.results
    for pattern in (f"store/*/.*{TRASH}", f"cache/.*{TRASH}", f"logs/.*{TRASH}"):
        yield from (Item("leftovers", path) for path in results.glob(pattern))
    for path in results.glob("logs/*/*"):
        key = f"{path.parent.name}/{path.stem}"
        if path.suffix in (".log", ".tsv") and FINGERPRINT.search(key) and key not in staying:
            yield Item("logs", path)
    if not needs.running:  # any run may build, and may be of another release
        for pattern, kind in _CACHES.items():
            paths = (path for path in (results / "cache").glob(pattern) if os.access(path, os.W_OK))
            yield from (Item(kind, path) for path in paths if path != runtime_folder(results))
