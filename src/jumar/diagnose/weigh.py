"""Decide which hits belong to the failure, and which of them came first."""

from dataclasses import replace
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from jumar.diagnose.catalog import Weight
from jumar.diagnose.clock import comparable
from jumar.diagnose.scan import LONG_AGO, Hit, Log

_CLEARLY = timedelta(seconds=30)
"""More than hosts' clocks, and lines on their way to the log, are apt to differ by."""
_GRAVE_KINDS = ("device_fault", "device_oom", "disk", "host_oom")


def unresolved(logs: list[Log]) -> list[Hit]:
    """Leave out what the run got over, and the noise of shutting down after it finished."""
    finished = any(map(finish, logs))
    main: list[Hit] = []
    side: list[Hit] = []
    for log in logs:
        last = finish(log)
        errors = [hit for hit in log.hits if hit.line_number > last and not hit.signature.recurring]
        errors = [hit for hit in errors if hit.signature.weight < Weight.FINISHED]
        if not finished or _is_more_than_shutdown(errors):
            (main if log.shows_progress else side).extend(_since_progress(errors))
    errors = main + _not_outlived(side, main, logs)
    lasting = [hit for log in logs for hit in _still_recurring(log.hits)]
    if any(not hit.age or _is_grave(hit) for hit in errors):
        return [hit for hit in lasting if hit.age] + errors
    return lasting


def first_cause_first(hits: list[Hit]) -> list[Hit]:
    """By how much each says, then by time, then by place."""
    timed = _timed(hits)
    symptoms = [time for hit, time in timed if hit.signature.weight is Weight.SYMPTOM and hit.stamp_is_own]
    first_symptom = min(symptoms, default=datetime.min)
    losses = [(hit, time) for hit, time in timed if hit.signature.weight is Weight.LOSS and not hit.age]
    first_loss = min((time for hit, time in losses if hit.stamp_is_own), default=datetime.max)
    lost_at = {hit.file: hit.line_number for hit, _ in losses}  # the topmost of each file comes last

    def order(entry: tuple[Hit, datetime]) -> tuple[object, ...]:
        hit, time = entry
        weight = hit.signature.weight
        follows_a_loss = lost_at.get(hit.file, hit.line_number) < hit.line_number or (hit.stamp and first_loss < time)
        if weight is Weight.LOSS and hit.stamp_is_own and first_symptom - time > _CLEARLY:
            weight = Weight.SYMPTOM  # the others were waiting for a process that had died
        elif weight is Weight.SYMPTOM and hit.signature.by_frames and follows_a_loss:
            weight = Weight.ECHO  # code that lost its peer raises all sorts of things
        if hit.age and not hit.signature.recurring:
            weight = Weight.SUSPECT if _is_grave(hit) else max(weight, Weight.LOSS)
        return weight, hit.age > 0, weight is Weight.ECHO and hit.signature.fallback, time, hit.line_number

    return [hit for hit, _ in sorted(timed, key=order)]


def finish(log: Log) -> int:
    """The line at which the run finished, unless another started after it; else 0."""
    finishes = (hit for hit in log.hits if hit.signature.weight is Weight.FINISHED and hit.age < LONG_AGO)
    return max((hit.line_number for hit in finishes), default=0)


def _timed(hits: list[Hit]) -> list[tuple[Hit, datetime]]:
    """A line with no time of its own is no later than the lines below it. The last line comes first."""
    hits = sorted(hits, key=lambda hit: -hit.line_number)
    below: dict[Path, datetime] = {}
    timed = []
    for hit, time in zip(hits, comparable([hit.stamp for hit in hits]), strict=True):
        below[hit.file] = min(time, below.get(hit.file, time))
        timed.append((hit, time if hit.stamp_is_own else below[hit.file]))
    return timed


def _since_progress(errors: list[Hit]) -> list[Hit]:
    """Progress can be printed late, so the job's latest ending marks the present.

    Hits that keep an age are doubtful: the run went on after them, or after an earlier one like them.
    """
    endings = {hit.age for hit in errors if hit.signature.ends}
    present = min(endings, default=0)
    restarted = present < LONG_AGO and LONG_AGO in endings
    older = [hit for hit in errors if hit.age > present and not restarted]
    routine = {hit.signature for hit in older if hit.signature.weight is not Weight.CAUSE and not hit.signature.ends}
    current = [replace(hit, age=int(hit.signature in routine)) for hit in errors if hit.age <= present]
    return current + [hit for hit in older if hit.signature.weight is Weight.CAUSE]


def _is_more_than_shutdown(errors: list[Hit]) -> bool:
    signatures = [hit.signature for hit in errors]
    has_cause = any(each.weight is Weight.CAUSE for each in signatures)
    return any(each.fails_job or (each.ends and has_cause) for each in signatures)


def _not_outlived(side: list[Hit], main: list[Hit], logs: list[Log]) -> list[Hit]:
    """A worker's or CANN's log shows no steps, so the logs that do must tell whether the run went on."""
    outlived = {hit.signature for log in logs if log.shows_progress for hit in log.hits if hit.age}
    outlived -= {hit.signature for hit in main if not hit.age}
    starts = list(filter(None, (log.started_at for log in logs)))
    alive = list(filter(None, (log.alive_at for log in logs)))
    times = iter(comparable([*starts, *alive, *(hit.stamp for hit in side)]))
    start = min(islice(times, len(starts)), default=datetime.min)
    last_alive = max(islice(times, len(alive)), default=datetime.min)

    def is_open(hit: Hit, time: datetime) -> bool:
        if _is_grave(hit) or hit.signature.ends:  # unless an earlier run left it in the kernel's or CANN's log
            return not (hit.stamp_is_own and start - time > _CLEARLY)
        return hit.signature not in outlived and not (hit.stamp_is_own and last_alive - time > _CLEARLY)

    return [hit for hit, time in zip(side, times, strict=True) if is_open(hit, time)]


def _is_grave(hit: Hit) -> bool:
    """Worth reporting even though the log goes on."""
    return hit.signature.weight is Weight.CAUSE and hit.signature.kind in _GRAVE_KINDS


def _still_recurring(hits: list[Hit]) -> list[Hit]:
    """Its first sight, if the last two steps show it; its latest, if the last step alone does."""
    recurring = [hit for hit in hits if hit.signature.recurring]
    ages = {hit.age for hit in recurring}
    if 0 not in ages:
        return []
    return [min(recurring, key=lambda hit: (hit.age > 0 and 1 not in ages, hit.line_number))]
