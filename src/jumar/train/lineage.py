"""Which earlier run a new one can start from."""

from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

from jumar.config.setup import Setup
from jumar.config.verl.settings import EPOCHS, STEPS
from jumar.store.files import read_json, write_json
from jumar.store.step import Step
from jumar.train.checkpoints import last_complete

_RECORD = ".lineage"
_WORK_KEYS = ("data.train_batch_size", "data.max_response_length", "actor_rollout_ref.rollout.n")
_SCHEDULE_KEYS = (
    "optim.lr_scheduler_type",
    "optim.warmup_style",
    "optim.lr_decay_style",
    "optim.weight_decay_incr_style",
)

Runs = dict[Path, dict[str, Any]]


@dataclass(frozen=True)
class Origin:
    run: Path
    step: int


def _record(setup: Setup, step: Step) -> dict[str, Any]:
    overrides = dict(step.settings.get("overrides", {}))
    unit = STEPS if overrides.get(STEPS) else EPOCHS
    length = overrides.pop(unit, None)
    settings = step.settings | {"overrides": overrides}
    inputs = {role: earlier.fingerprint for role, earlier in step.inputs.items()}
    return {"recipe": setup.recipe.name, "unit": unit, "length": length, "settings": settings, "inputs": inputs}


def write_lineage(setup: Setup, step: Step) -> None:
    write_json(step.folder(setup.results) / _RECORD, _record(setup, step))


def read_runs(results: Path) -> Runs:
    runs = sorted((results / "store" / "train").glob("[!.]*-*"))
    return {run: record for run in runs if (record := read_json(run / _RECORD))}


def _other_runs(setup: Setup, step: Step, runs: Runs | None = None) -> Runs:
    own = step.folder(setup.results).name
    runs = read_runs(setup.results) if runs is None else runs
    return {run: record for run, record in runs.items() if run.name != own and run.name.startswith(f"{step.name}-")}


def runs_of_this_size(setup: Setup, step: Step) -> list[Path]:
    """Other runs whose steps and saves should take as long as this one's."""

    def size(record: dict[str, Any]) -> object:
        overrides = record["settings"]["overrides"]
        work = {key: overrides.get(key) for key in _WORK_KEYS}
        return record["inputs"]["model"], record["settings"]["nodes"], record["settings"]["devices_per_node"], work

    own = size(_record(setup, step))
    return [run for run, record in _other_runs(setup, step).items() if size(record) == own]


def _schedule_ignores_length(overrides: dict[str, Any]) -> bool:
    for key, value in overrides.items():
        if key.endswith(_SCHEDULE_KEYS) and value not in (None, "constant"):
            return False
        if key.endswith("optim.lr_warmup_steps_ratio") and value:
            return False
        if "total_training_steps" in str(value):  # an interpolation
            return False
    return True


def _same_but_for_length(setup: Setup, step: Step, runs: Runs | None) -> Runs:
    own = _record(setup, step)
    same = itemgetter("unit", "inputs", "settings")
    return {run: record for run, record in _other_runs(setup, step, runs).items() if same(record) == same(own)}


def find_origin(setup: Setup, step: Step, runs: Runs | None = None) -> Origin | None:
    own = _record(setup, step)
    origins = []
    if own["length"] and _schedule_ignores_length(own["settings"]["overrides"]):
        for run, record in _same_but_for_length(setup, step, runs).items():
            if own["unit"] == STEPS or 0 < (record["length"] or 0) < own["length"]:
                origins.append(Origin(run, last_complete(run, own["length"] if own["unit"] == STEPS else None)))
    best = max((origin for origin in origins if origin.step), key=lambda origin: origin.step, default=None)
    return best or named_origin(setup, step)


def named_origin(setup: Setup, step: Step) -> Origin | None:
    if not (name := step.settings.get("continue_from")):
        return None
    run, own = step.folder(setup.results).with_name(name), _record(setup, step)
    record, last = read_json(run / _RECORD), last_complete(run)
    if not record or not last:
        cause = "That run has no complete checkpoint."
    elif unlike := _misfits(own, record):
        cause = f"That run's checkpoint does not fit: it differs in {', '.join(unlike)}."
    elif own["unit"] == STEPS and last > own["length"]:
        cause = f"That run's checkpoint is at step {last}, past this run's {own['length']}."
    else:
        return Origin(run, last)
    raise setup.recipe.fault(
        "train", "continue_from", cause=cause, fix="Undo the difference, or remove this key to start afresh."
    )


def _misfits(own: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """A checkpoint brings back its optimizer's settings, so a new learning rate would be silently ignored."""
    unlike = [role for role in ("model", "data") if own["inputs"][role] != other["inputs"][role]]
    unlike += [
        key
        for key in ("nodes", "devices_per_node", "config_name")
        if own["settings"].get(key) != other["settings"].get(key)
    ]
    ours, theirs = own["settings"]["overrides"], other["settings"]["overrides"]
    restored = (
        key for key in sorted(ours | theirs) if ".optim." in key or key.endswith((".strategy", "data.train_batch_size"))
    )
    return unlike + [key for key in restored if ours.get(key) != theirs.get(key)]


def describe_start(setup: Setup, step: Step, runs: Runs | None = None) -> str | None:
    """Where training will start, when a user could expect otherwise."""
    if last := last_complete(step.folder(setup.results)):
        return f"continues from step {last}"
    if origin := find_origin(setup, step, runs):
        return f"continues from step {origin.step} of {origin.run.name}"
    own = _record(setup, step)
    if any(last_complete(run) for run in _same_but_for_length(setup, step, runs)):
        if _schedule_ignores_length(own["settings"]["overrides"]):
            return "starts at step 0: the longer run has kept no checkpoint this early"
        return "starts at step 0: the learning-rate schedule depends on the number of steps"
    for run, record in _other_runs(setup, step, runs).items():
        unfinished = record["recipe"] == own["recipe"] and not (run / "manifest.json").exists()
        if unfinished and not _misfits(own, record) and (last := last_complete(run)):
            advice = f"To go on from there, add under `train`: `continue_from: {run.name}`"
            return f"starts at step 0, beside a run that stopped at step {last}. {advice}"
    return None
