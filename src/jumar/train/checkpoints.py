"""Tell a complete checkpoint from one that a crash cut short, and rotate old ones."""

import shutil
import zipfile
from collections.abc import Collection
from pathlib import Path

from jumar.config.setup import Setup

CHECKPOINTS = "checkpoints"


def checkpoint_path(run: Path, step: int) -> Path:
    return run / CHECKPOINTS / f"global_step_{step}"


def chosen_steps(setup: Setup) -> list[int]:
    """Those that the recipe evaluates, and that must therefore outlast training."""
    evaluate = setup.recipe.value.evaluate
    return sorted(set(evaluate.checkpoints)) if evaluate else []


def require_reached(setup: Setup, last: int) -> None:
    if late := [step for step in chosen_steps(setup) if step > last]:
        cause = f"Training ends at step {last}, before step {late[0]}."
        raise setup.recipe.fault("evaluate", "checkpoints", cause=cause, fix="Remove it, or train for longer.")


def _steps(run: Path) -> list[int]:
    numbers = (path.name.removeprefix("global_step_") for path in (run / CHECKPOINTS).glob("global_step_*"))
    return sorted(int(number) for number in numbers if number.isdecimal())


def _is_complete(checkpoint: Path) -> bool:
    """verl writes data.pt last. torch's files are zip archives, whose directory comes at their end."""
    roles = [path for path in (checkpoint / "actor", checkpoint / "critic") if path.is_dir()]
    return (
        checkpoint / "actor" in roles
        and zipfile.is_zipfile(checkpoint / "data.pt")
        and all(map(_role_is_complete, roles))
    )


def _role_is_complete(folder: Path) -> bool:
    if shards := [path.name for path in folder.glob("*_world_size_*_rank_*.pt")]:  # FSDP: a file a kind and rank
        kinds = {"model"} | {name.partition("_world_size_")[0] for name in shards}
        ranks = int(shards[0].partition("_world_size_")[2].partition("_")[0])
        files = (folder / f"{kind}_world_size_{ranks}_rank_{rank}.pt" for kind in kinds for rank in range(ranks))
        return all(map(zipfile.is_zipfile, files))
    # Megatron writes a distributed checkpoint's metadata after its shards, even when it saves in the background.
    distributed = [path for path in folder.glob("**/dist_ckpt") if path.is_dir()]
    if distributed:
        return all((path / "metadata.json").is_file() for path in distributed)
    return any(folder.glob("**/*.safetensors"))


def complete_steps(run: Path) -> list[int]:
    return [step for step in _steps(run) if _is_complete(checkpoint_path(run, step))]


def last_complete(run: Path, at_most: int | None = None) -> int:
    """0 if there is none."""
    steps = (step for step in reversed(_steps(run)) if at_most is None or step <= at_most)
    return next((step for step in steps if _is_complete(checkpoint_path(run, step))), 0)


def set_aside_after(run: Path, step: int, label: str = "incomplete") -> list[int]:
    """verl would write into an incomplete checkpoint, leaving old and new files mixed."""
    later = [other for other in _steps(run) if other > step]
    for other in later:
        path = checkpoint_path(run, other)
        shutil.rmtree(kept := path.with_name(f"{label}_{other}"), ignore_errors=True)
        path.rename(kept)
    return later


def rotate(run: Path, keep: int, chosen: Collection[int] = ()) -> None:
    """verl's own rotation forgets the checkpoints of earlier attempts, and deletes before the new one is whole."""
    if not (complete := complete_steps(run)):
        return
    doomed = [checkpoint_path(run, step) for step in _steps(run) if step < complete[-keep:][0] and step not in chosen]
    doomed += [
        path for path in (run / CHECKPOINTS).glob("incomplete_*") if int(path.name.partition("_")[2]) <= complete[-1]
    ]
    for path in doomed:
        shutil.rmtree(path)
