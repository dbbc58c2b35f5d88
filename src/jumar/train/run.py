"""The train stage."""

import shutil

from jumar.config.verl.settings import EPOCHS, STEPS, values_of, written_overrides
from jumar.errors import fault
from jumar.preflight.finding import enforce
from jumar.preflight.recipe import check_data, check_recipe
from jumar.progress import log
from jumar.rewards.file import freeze_reward
from jumar.store.files import share_folder, visible_files
from jumar.store.job import Job, Outcome
from jumar.train import checkpoints, metrics
from jumar.train.launch import TENSORBOARD
from jumar.train.lineage import Origin, find_origin, named_origin, write_lineage
from jumar.train.notify import notify
from jumar.train.supervise import rewind, train_until_done

_VERL_DEFAULTS = {"data.train_batch_size": 1024, EPOCHS: 30}


def run(job: Job) -> Outcome:
    folder, values = job.folder, values_of(written_overrides(job.setup))
    _check_against_inputs(job)
    total = _expected_steps(job)
    reward = freeze_reward(job)
    write_lineage(job.setup, job.step)
    origin = None
    if not checkpoints.last_complete(folder):
        origin = (named_origin if job.forced else find_origin)(job.setup, job.step)
        if origin:
            _adopt(job, origin)
    if (start := rewind(job)) < total:
        _check_chosen_steps(job, start, total)
        train_until_done(job, total)

    last, history = checkpoints.last_complete(folder), metrics.read_history(folder)
    reached = max([last, *(row["step"] for row in history)])
    if not last or last < reached or (values.get(STEPS) and last < total):
        cause = f"verl stopped after step {reached} of {total}, and the last complete checkpoint is of step {last}."
        raise fault(folder, cause, f"If `{EPOCHS}` ended the run, raise it or lower `{STEPS}`.")
    metrics.write_history(folder, history, through=last)
    notify(job, "finished", f"Step {last} is done.")
    final = checkpoints.checkpoint_path(folder, last)
    files = [*visible_files(final), folder / metrics.HISTORY, folder / metrics.TABLE, *filter(None, [reward])]
    details = {"steps": last, "checkpoint": str(final.relative_to(folder)), "resumed_at": start}
    return Outcome(details | ({"continued_from": origin.run.name} if origin else {}), files)


def _check_against_inputs(job: Job) -> None:
    """The model's real shape and the data are known only now. The warnings of the plan have been shown."""
    errors = [each for each in check_recipe(job.setup) if each.level == "error" and each.stage == "train"]
    enforce(errors + check_data(job.setup, job.input("data"), job.input("model")))


def _check_chosen_steps(job: Job, start: int, total: int) -> None:
    """With epochs, the last step is known only now."""
    checkpoints.require_reached(job.setup, total)
    for step in checkpoints.chosen_steps(job.setup):
        if step < start and not checkpoints.checkpoint_path(job.folder, step).is_dir():
            log.warning("`evaluate.checkpoints` names step %d, whose checkpoint is gone already", step)


def _expected_steps(job: Job) -> int:
    """verl may end sooner, if it filters long prompts out."""
    values = values_of(written_overrides(job.setup))
    rows = job.input_manifest("data")["details"]["rows"]["train"]
    if isinstance(limit := values.get("data.train_max_samples"), int) and limit > 0:
        rows = min(rows, limit)
    batch, epochs = ((_VERL_DEFAULTS | values)[key] for key in ("data.train_batch_size", EPOCHS))
    if not isinstance(batch, int) or batch < 1:  # an interpolation
        return int(values.get(STEPS) or rows * epochs)
    possible = rows // batch * epochs
    if EPOCHS in values and (values.get(STEPS) or 0) > possible:
        cause = f"{epochs} epochs of {rows // batch} steps end at step {possible}, before step {values[STEPS]}."
        raise job.setup.recipe.fault("train", "overrides", EPOCHS, cause=cause, fix="Raise it, or remove it.")
    return int(values.get(STEPS) or max(1, possible))


def _adopt(job: Job, origin: Origin) -> None:
    """The earlier run keeps its own result: its files gain a second name here."""
    log.info("Taking over step %d of %s", origin.step, origin.run.name)
    metrics.write_history(job.folder, metrics.read_history(origin.run), through=origin.step)
    share_folder(origin.run / TENSORBOARD, job.folder / TENSORBOARD)
    checkpoints.set_aside_after(job.folder, 0)
    chosen = set(checkpoints.chosen_steps(job.setup)).intersection(checkpoints.complete_steps(origin.run))
    for step in [origin.step, *(step for step in chosen if step < origin.step)]:
        shutil.rmtree(draft := job.work / "adopted", ignore_errors=True)
        share_folder(checkpoints.checkpoint_path(origin.run, step), draft)
        (target := checkpoints.checkpoint_path(job.folder, step)).parent.mkdir(exist_ok=True)
        draft.rename(target)
