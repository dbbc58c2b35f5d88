"""Decide which hits belong to the failure, and which of them came first."""

from dataclasses import replace
from datetime import timedelta

from jumar.diagnose.catalog import Weight
from jumar.diagnose.clock import comparable
from jumar.diagnose.scan import LONG_AGO, Hit

_CLEARLY_EARLIER = timedelta(seconds=30)


def unresolved(logs: list[list[Hit]]) -> list[Hit]:
    """Leave out what the run got over, and the noise of shutting down after it finished."""
    finished = any(_finish(hits) for hits in logs)
    open_hits, lasting = [], []
    for hits in logs:
        lasting += _still_recurring(hits)
        errors = [hit for hit in hits if hit.signature.weight < Weight.FINISHED and not hit.signature.recurring]
        if finish := _finish(hits):
            errors = [hit for hit in errors if hit.line_number > finish]
        if not finished or any(hit.signature.ends for hit in errors):
            open_hits += _since_progress(errors)
    if any(hit.age == 0 or hit.signature.ends or _is_grave(hit) for hit in open_hits):
        return [hit for hit in lasting if hit.age] + open_hits
    return lasting


def first_cause_first(hits: list[Hit]) -> list[Hit]:
    """By how much each says, then by time, then by place."""
    times = comparable([hit.stamp for hit in hits])
    timed = [
        time for hit, time in zip(hits, times, strict=True) if hit.signature.weight is Weight.SYMPTOM and hit.stamp
    ]
    first_symptom = min(timed, default=None)

    def order(index: int) -> tuple[object, ...]:
        hit, time = hits[index], times[index]
        weight = hit.signature.weight
        if weight is Weight.LOSS and hit.stamp_is_own and first_symptom and first_symptom - time > _CLEARLY_EARLIER:
            weight = Weight.SYMPTOM  # the others were waiting for a process that had died
        if hit.age and not hit.signature.recurring:
            weight = max(weight, Weight.SUSPECT)
        return weight, hit.age > 0, weight is Weight.ECHO and hit.signature.fallback, time, hit.line_number

    return [hits[index] for index in sorted(range(len(hits)), key=order)]


def _finish(hits: list[Hit]) -> int:
    """The line at which the run finished, unless another started after it."""
    finishes = (hit for hit in hits if hit.signature.weight is Weight.FINISHED and hit.age < LONG_AGO)
    return max((hit.line_number for hit in finishes), default=0)


def _since_progress(errors: list[Hit]) -> list[Hit]:
    """A line of progress can be printed late, so the latest ending of the job is what marks the present."""
    present = min((hit.age for hit in errors if hit.signature.ends), default=0)
    if any(hit.age < present and hit.signature.weight < Weight.ECHO for hit in errors) and present == LONG_AGO:
        present = 0
    return [replace(hit, age=0) for hit in errors if hit.age <= present] + [
        hit for hit in errors if hit.age > present and _is_grave(hit)
    ]


def _is_grave(hit: Hit) -> bool:
    """Worth reporting even though the log goes on."""
    return hit.signature.weight is Weight.CAUSE and hit.signature.kind in (
        "device_fault",
        "device_oom",
        "disk",
        "host_oom",
    )


def _still_recurring(hits: list[Hit]) -> list[Hit]:
    """Its first sight, if the last two steps show it; its only sight, if the last step alone does."""
    recurring = [hit for hit in hits if hit.signature.recurring]
    ages = {hit.age for hit in recurring}
    if 0 not in ages:
        return []
    return [min(recurring, key=lambda hit: (hit.age > 0 and 1 not in ages, hit.line_number))]
