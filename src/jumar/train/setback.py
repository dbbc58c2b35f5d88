"""Why an attempt failed, and whether another one can do better."""

import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

from jumar.cluster.facts import Network
from jumar.diagnose.verdict import Diagnosis, diagnose
from jumar.errors import JumarError, fault
from jumar.store.job import Job
from jumar.store.journal import LOGS
from jumar.train.attempt import Ending

_FULL_BYTES = 1 << 20
_SIGNALLED = {128 + number for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)}
_WATCHED = {
    "lost": ("network", "Check the host and its link, and list a spare in the site."),
    "hang": ("hang", "If the run is only slow, raise `hang_seconds` or `load_seconds` in the site's `supervision`."),
    "actor_died": ("ray_cluster", "Look for the kernel's out-of-memory killer in the hosts' `dmesg -T`."),
    "killed": ("ray_cluster", "Look for an out-of-memory kill in the host's `dmesg -T`, or a scheduler's time limit."),
}


@dataclass(frozen=True)
class Setback:
    kind: str
    cause: str
    fix: str
    retry_helps: bool
    bad_hosts: frozenset[str] = frozenset()

    def as_error(self, job: Job, why_stopped: str) -> JumarError:
        lines = [self.fix, why_stopped, f"All hosts' logs are in {job.folder / LOGS / job.attempt}"]
        return fault(f"Training failed ({self.kind}):", self.cause, "\n".join(filter(None, lines)))


def explain(job: Job, ending: Ending, network: Network) -> Setback:
    if ending.reason == "numerics":
        fix = (
            "Lower the learning rate, and check the reward. `nan_steps` and `collapse_steps` in the site set this stop."
        )
        return Setback("numerics", ending.seen, fix, retry_helps=False)
    # A disk that is full has no room for the log that would say so.
    refused = next((node.log_error.strerror for node in ending.nodes if node.log_error), None)
    if refused or shutil.disk_usage(job.folder).free < _FULL_BYTES:
        cause = f"{job.setup.results} takes no more data: {refused or 'the disk is full'}."
        return Setback("disk", cause, "Free some space, or raise the quota.", retry_helps=False)
    if ending.reason == "lost":
        lost = frozenset(node.host for node in ending.nodes if node.is_unreachable)
        return Setback(_WATCHED["lost"][0], ending.seen, _WATCHED["lost"][1], True, lost)

    code = ending.culprit.wait() if ending.culprit else None
    watched = _WATCHED.get("killed" if code in {*_SIGNALLED, os.EX_TEMPFAIL} else ending.reason)
    logs = job.folder / LOGS / job.attempt
    found = _diagnosis(logs, look_at_ray=not watched)
    if found.kind in ("none", "unknown") and watched:
        return Setback(watched[0], ending.seen, watched[1], retry_helps=True)
    if found.kind in ("none", "unknown"):
        assert ending.culprit
        said = str(ending.culprit.failure("Training")).splitlines()[1:-1]
        # What fails before the first step is nearly always a mistake, and would fail again.
        return Setback("unknown", "\n".join([ending.seen, *map(str.strip, said)]), "", retry_helps=ending.stepped)
    first = found.evidence[0]
    host = next(
        (name for name, address in network.addresses.items() if address == first.host),
        first.file.relative_to(logs).parts[0],
    )
    cause = f"{found.cause}\nThe first error, on {host}, is in {first.as_text()}"
    return Setback(
        found.kind, cause, found.fix, found.retry_helps or found.bad_host, frozenset([host] * found.bad_host)
    )


def _diagnosis(logs: Path, look_at_ray: bool) -> Diagnosis:
    """Ray's own logs come second: taking a run down fills them with errors."""
    own = [*logs.glob("*/training.log"), *(path for path in logs.glob("*/cann/**/*.log"))]
    found = diagnose(own) if own else Diagnosis("unknown", False, "", "")
    if found.kind in ("none", "unknown") and look_at_ray and any(logs.glob("*/ray/*")):
        deeper = diagnose([logs])
        return found if deeper.kind == "ray_cluster" else deeper
    return found
