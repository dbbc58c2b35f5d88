"""One launch of verl, watched until it finishes or something goes wrong."""

import os
import re
import secrets
import statistics
import time
from dataclasses import dataclass, field

from jumar.cluster import process
from jumar.cluster.facts import Network
from jumar.config.verl.settings import KEEP, values_of, written_overrides
from jumar.progress import Bar, log, progress
from jumar.runtime.fence import NOT_FENCED
from jumar.store.job import Job
from jumar.train import checkpoints, metrics, numerics
from jumar.train.hang import HangWatch, default_load_seconds, schedule, step_seconds
from jumar.train.interval import save_interval
from jumar.train.launch import train_commands

_DEFAULT_KEEP = 2
_TICK_SECONDS = 0.25
_SILENT_SECONDS = 5
_LAST_WORDS_SECONDS = 3
# verl may wait for ever on a helper that has died.
_ACTOR_DIED = re.compile(r"\(raylet[^)]*\) (A worker died or was killed|.*Workers \(tasks / actors\) killed due to)")


@dataclass
class Ending:
    reason: str
    """`finished`, `exited`, `actor_died`, `lost`, `hang` or `numerics`."""
    seen: str = ""
    """What was observed, as a sentence."""
    culprit: process.Process | None = None
    last_good_step: int | None = None
    stepped: bool = False
    nodes: list[process.Process] = field(default_factory=list)


class Attempt:
    def __init__(self, job: Job, start: int, total: int, patience: float) -> None:
        self._job, self._start, self._total = job, start, total
        self._limits = limits = job.setup.site.value.supervision
        values = values_of(written_overrides(job.setup))
        self._keep = values.get(KEEP) or _DEFAULT_KEEP
        self._live = metrics.LiveMetrics(job.folder)
        self._history = [row for row in metrics.read_history(job.folder) if metrics.REWARD in row]
        self._hang = HangWatch(
            patience * limits.hang_seconds,
            patience * (limits.load_seconds or default_load_seconds(job.input_bytes("model"))),
            total,
            schedule(save_interval(job.setup, job.step), values.get("trainer.test_freq")),
            self._history,
            time.monotonic(),
        )
        self._warned = False
        self._silent: set[str] = set()
        self._actor_died_at: float | None = None

    def run(self, network: Network) -> Ending:
        job = self._job
        commands = train_commands(job.setup, job.step, network, self._start, secrets.token_hex(32), job.attempt)
        with process.started(job, "training", commands, self._on_line) as nodes:
            log.info("Starting Ray and verl; their output goes to %s", nodes[0].log_file)
            with progress("train", self._total, "step", self._start) as bar:
                while not (ending := self._look(nodes, bar)):
                    nodes[0].wait(_TICK_SECONDS)
            if ending.reason != "finished":
                log.warning("%s Taking the run down.", ending.seen)
            for node in nodes:
                node.ask_to_stop()
            for node in nodes:
                node.stop(wait_for_silent_host=True)
        if nodes[0].wait() == 0 and ending.reason != "numerics":  # the others may end a moment before the head
            ending = Ending("finished")
        elif lost := next((node for node in nodes if node.is_unreachable), None):
            ending = Ending("lost", lost.how_lost(), lost)
        ending.nodes, ending.stepped = nodes, self._hang.stepped
        return ending

    def _on_line(self, line: str) -> None:
        self._hang.note_line(line, time.monotonic())
        if _ACTOR_DIED.match(line):
            self._actor_died_at = self._actor_died_at or time.monotonic()
        if line.startswith(NOT_FENCED) and not self._warned:
            self._warned = True
            log.warning("%s", line)
        if not metrics.has_file_logger(self._job.setup.stack.value.verl):
            metrics.record_console_line(self._job.folder, line)

    def _look(self, nodes: list[process.Process], bar: Bar) -> Ending | None:
        ended = next((node for node in nodes if node.wait(0) is not None), None)  # before the rows: none may be missed
        for row in self._live.new_rows():
            self._hang.note_row(row, time.monotonic())
            if metrics.REWARD in row and (ending := self._after_step(row, bar)):
                return ending
        if ended is nodes[0] and ended.wait() == 0:
            return Ending("finished")
        if ended and ended.is_unreachable:
            return Ending("lost", ended.how_lost(), ended)
        if ended:
            said = next((line for line in reversed(list(ended.tail)) if line.startswith("Error: ")), None)
            what = (
                said[7:] if said and ended.wait() == os.EX_TEMPFAIL else f"the run ended with exit code {ended.wait()}."
            )
            return Ending("exited", f"On {ended.host}, {what}", ended)
        self._report_silence(nodes)
        if self._actor_died_at and time.monotonic() - self._actor_died_at > _LAST_WORDS_SECONDS:
            return Ending("actor_died", "One of verl's worker processes has died.")
        complaint = self._hang.complaint(time.monotonic())
        return Ending("hang", complaint) if complaint else None

    def _report_silence(self, nodes: list[process.Process]) -> None:
        silent = {node.host for node in nodes if node.silence > _SILENT_SECONDS}
        for host in sorted(silent - self._silent):
            log.warning("%s has fallen silent; it is given up after %g s", host, self._limits.lost_seconds)
        for host in sorted(self._silent - silent):
            log.info("%s answers again", host)
        self._silent = silent

    def _after_step(self, row: metrics.Row, bar: Bar) -> Ending | None:
        reward, pace = row[metrics.REWARD], statistics.median(map(step_seconds, self._history[-10:]))
        note = "reward NaN" if reward is None else f"reward {reward:.3f}"
        bar.advance(note=note, seconds_left=pace * (self._total - row["step"]))
        spells = [
            (numerics.nan_spell, self._limits.nan_steps, "The gradient, the loss or the reward has been NaN"),
            (numerics.collapse_spell, self._limits.collapse_steps, "The reward has collapsed, and stayed at its floor"),
        ]
        suspect = False
        for find, limit, what in spells:
            if limit and (spell := find(self._history)).length:
                suspect = True
                if spell.length >= limit:
                    # A step's rollout uses the weights of the step before, so those were already wrong.
                    return Ending("numerics", f"{what} since step {spell.first}.", last_good_step=spell.first - 2)
        if metrics.SAVE_SECONDS in row and not suspect:  # the checkpoints from before may be the last good ones
            checkpoints.rotate(self._job.folder, self._keep, checkpoints.chosen_steps(self._job.setup))
        return None
