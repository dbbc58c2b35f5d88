"""Keep training going: start again where that can help, and stop where it cannot."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from jumar.cluster.facts import Network
from jumar.envs.images import ready_environment
from jumar.envs.placement import Placement
from jumar.errors import JumarError, explained
from jumar.progress import log
from jumar.rewards.trial import try_reward
from jumar.store.files import read_json_lines, write_json_lines
from jumar.store.job import Job, name_attempt
from jumar.train import checkpoints, metrics
from jumar.train.attempt import Attempt
from jumar.train.notify import notify
from jumar.train.setback import Setback, explain

ATTEMPTS = "attempts.jsonl"


def train_until_done(job: Job, total: int) -> None:
    setbacks: list[Setback] = []
    try:
        with Placement(job.setup, job.step.settings["nodes"], job.step.settings["devices_per_node"]) as placement:
            _keep_going(job, placement, total, setbacks)
    except (JumarError, OSError) as error:
        notify(job, "failed", str(explained(error)), setbacks[-1].kind if setbacks else None)
        raise


def _keep_going(job: Job, placement: Placement, total: int, setbacks: list[Setback]) -> None:
    limits = job.setup.site.value.supervision
    fruitless: list[Setback] = []  # since the last new checkpoint
    while (start := rewind(job)) < total:
        network = placement.place(limits.wait_seconds if setbacks else 0)
        job.setup = placement.setup
        if not start and not setbacks:
            try_reward(job)
        log.info("Training %s", f"continues from the checkpoint of step {start}" if start else "starts at step 0")
        # What was taken for a hang may have been a slow step.
        patience = 2 ** sum(each.kind == "hang" for each in fruitless)
        if not (setback := _attempt(job, network, start, total, patience)):
            return
        setbacks.append(setback)
        fruitless = [*(fruitless if checkpoints.last_complete(job.folder) <= start else []), setback]
        if why := why_stop(fruitless, limits.retries):
            raise setback.as_error(job, why)
        log.warning("Training was interrupted (%s): %s\nStarting again.", setback.kind, setback.cause)
        notify(job, "restarted", setback.cause, setback.kind)
        placement.distrust(set(setback.bad_hosts))


def why_stop(fruitless: list[Setback], retries: int) -> str | None:
    *earlier, last = fruitless
    if not last.retry_helps:
        return "A retry would not help. Once this is put right, the same command continues from the last checkpoint."
    if any((each.kind, each.bad_hosts) == (last.kind, last.bad_hosts) for each in earlier):
        return "This is the second time with no new checkpoint in between, so no retry follows."
    if len(earlier) >= retries:
        return f"The site allows {retries} retries without a new checkpoint."
    return None


def rewind(job: Job) -> int:
    """Leave nothing of what came after the last complete checkpoint, and return its step."""
    start = checkpoints.last_complete(job.folder)
    for step in checkpoints.set_aside_after(job.folder, start):
        log.warning("The checkpoint of step %d is incomplete, and is passed over", step)
    metrics.write_history(job.folder, metrics.read_history(job.folder), through=start)
    return start


def _attempt(job: Job, network: Network, start: int, total: int, patience: float) -> Setback | None:
    job.attempt, job.commands, began = name_attempt(), [], time.time()
    ready_environment(job, list(network.addresses))
    ending = Attempt(job, start, total, patience).run(network)
    setback = None if ending.reason == "finished" else explain(job, ending, network)
    good = 0 if ending.last_good_step is None else checkpoints.last_complete(job.folder, ending.last_good_step)
    if ending.last_good_step is not None and (later := checkpoints.set_aside_after(job.folder, good, "suspect")):
        log.warning("The checkpoints from step %d on are kept as suspect_*, and will not be resumed from", later[0])
    record = {
        "attempt": job.attempt,
        "started": datetime.fromtimestamp(began, UTC).isoformat(timespec="seconds"),
        "seconds": round(time.time() - began, 1),
        "hosts": list(network.addresses),
        "from_step": start,
        "failure": setback and {"kind": setback.kind, "cause": setback.cause},
    }
    with suppress(OSError):  # a full disk must not hide the error that it caused
        write_json_lines(job.folder / ATTEMPTS, [*read_json_lines(job.folder / ATTEMPTS), record])
    return setback
