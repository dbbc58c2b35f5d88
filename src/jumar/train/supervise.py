"""Keep training going: start again where that can help, and stop where it cannot."""

from jumar.cluster.facts import Network
from jumar.envs.images import ready_environment
from jumar.envs.placement import Placement
from jumar.errors import JumarError, explained
from jumar.progress import log
from jumar.rewards.trial import try_reward
from jumar.store.job import Job, name_attempt
from jumar.train import checkpoints, ledger, metrics
from jumar.train.attempt import Attempt
from jumar.train.notify import notify
from jumar.train.setback import Setback, explain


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
        return (
            "A retry would not help. Once this is put right, the same command continues from the last checkpoint.\n"
            "If the fix changes the recipe or the reward, it first shows the `continue_from` line that this takes."
        )
    if any((each.kind, each.bad_hosts) == (last.kind, last.bad_hosts) for each in earlier):
        return "This is the second time with no new checkpoint in between, so no retry follows."
    if len(earlier) >= retries:
        return f"The site allows {retries} retries without a new checkpoint."
    return None


def rewind(job: Job) -> int:
    """Leave nothing of what came after the last complete checkpoint, and return its step."""
    if (job.folder / ledger.UNDER_WAY).exists():  # its controller was killed
        _settle(job)
    start = checkpoints.last_complete(job.folder)
    for step in checkpoints.set_aside_after(job.folder, start):
        log.warning("The checkpoint of step %d is incomplete, and is passed over", step)
    metrics.write_history(job.folder, metrics.read_history(job.folder), through=start)
    return start


def _settle(job: Job) -> None:
    logged = max((row["step"] for row in metrics.read_history(job.folder)), default=0)
    ledger.settle(job.folder, logged, checkpoints.last_complete(job.folder))


def _attempt(job: Job, network: Network, start: int, total: int, patience: float) -> Setback | None:
    job.attempt, job.commands = name_attempt(), []
    facts = {"attempt": job.attempt, "hosts": list(network.addresses), "from_step": start, "total_steps": total}
    try:
        with ledger.recorded(job.folder, **facts) as record:
            ready_environment(job, list(network.addresses))
            ending = Attempt(job, start, total, patience).run(network)
            setback = None if ending.reason == "finished" else explain(job, ending, network)
            record["failure"] = setback and {"kind": setback.kind, "cause": setback.cause}
            if ending.last_good_step is not None:
                _distrust_after(job, ending.last_good_step)
    finally:
        _settle(job)
    return setback


def _distrust_after(job: Job, last_good_step: int) -> None:
    good = checkpoints.last_complete(job.folder, last_good_step)
    if later := checkpoints.set_aside_after(job.folder, good, "suspect"):
        log.warning("The checkpoints from step %d on are kept as suspect_*, and will not be resumed from", later[0])
