"""What the rules ask of Jumar. Jumar decides what is finished; Snakemake orders and runs the rest."""

import os
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient, report
from snakemake.logging import logger

from jumar.config.project import Project
from jumar.errors import JumarError, explained, fault, raise_all
from jumar.store.claims import claim_for_run
from jumar.store.manifest import MANIFEST
from jumar.store.step import FORMATS, with_ancestors
from jumar.workflow.agenda import Agenda
from jumar.workflow.order import Order
from jumar.workflow.terminal import outlive_terminal

DEFAULT_TARGET = "all_smoke"
_EXPLAINED = "The stage has said why it did not finish."


@contextmanager
def _without_traceback() -> Iterator[None]:
    """Snakemake would wrap the message in a trace of the rules."""
    try:
        yield
    except (JumarError, OSError) as error:
        print(explained(error), file=sys.stderr)
        raise SystemExit(1) from None


def _pull_back_from_the_future(manifest: str) -> None:
    """Snakemake fails a job whose input is dated after its output, as a wrong clock or a copy can make it."""
    with suppress(OSError):
        if Path(manifest).stat().st_mtime > time.time():
            os.utime(manifest)


def _worth_a_rule(targets: list[str], workflow: Any) -> list[str]:
    """A thousand rules would slow every command down. Only a Snakefile with rules of its own can refer to one."""
    text = Path(workflow.main_snakefile).read_bytes() if Path(workflow.main_snakefile).is_file() else b"rule"
    is_bare = b"rule" not in text and text.count(b"include") == 1
    return sorted({*targets} & {*sys.argv} if is_bare else []) or targets


class Graph:
    def __init__(self, workflow: Any) -> None:
        self._workflow, project = workflow, Project(Path.cwd())
        with _without_traceback():
            self._agenda = Agenda(project, project.site(str(workflow.config.get("site", "local"))))
        self.targets = _worth_a_rule(self._agenda.targets, workflow)
        self._started: set[str] = set()
        self._claims: list[ExitStack] = []
        self._linking = threading.Lock()
        self._workers: list[subprocess.Popen[bytes]] = []

        # Snakemake learns which targets were asked for only after it has read the rules, and has no public hook
        # between that and building its graph.
        prepare_dag = workflow._prepare_dag

        def plan_then_prepare_dag(*arguments: Any, **options: Any) -> None:
            with _without_traceback():
                self._take_targets()
                prepare_dag(*arguments, **options)
                self._decide()
            self._start_before(workflow._onstart)

        workflow._prepare_dag = plan_then_prepare_dag

    # The rules' side

    def manifest(self, stage: str) -> str:
        return f"{self._pattern('store')}/{stage}/{{step,[^/]+}}/{MANIFEST}"

    def log(self, stage: str) -> str:
        return f"{self._pattern('logs')}/{stage}/{{step}}.log"

    def benchmark(self, stage: str) -> str:
        return f"{self._pattern('logs')}/{stage}/{{step}}.tsv"

    def device_threads(self) -> int:
        """A job that holds devices runs alone, unless a scheduler keeps such jobs apart."""
        return 1 if self._agenda.site.value.kind in ("slurm", "ray") else int(self._workflow.cores)

    def inputs(self, stage: str) -> Any:
        agenda = self._agenda

        def manifests(wildcards: Any) -> list[str]:
            if (key := f"{stage}/{wildcards.step}") not in agenda.steps:
                with _without_traceback():
                    raise fault(wildcards.step, "A stored file is not a target.", f"Name one such as `{stage}_RECIPE`.")
            # Modification times mean nothing, and a finished step does not need an input that was deleted since.
            inputs = agenda.steps[key][0].inputs.values()
            done = [e for e in inputs if e.key not in agenda.running and agenda.survey.is_done(e)]
            # Snakemake skips all that follows an ancient input which exists and is made again, finished or not.
            awaited = [e for e in [*inputs, *with_ancestors(done)] if {key, e.key} <= agenda.running]
            return [*(ancient(self._manifest(e.key)) for e in done), *sorted({self._manifest(e.key) for e in awaited})]

        return manifests

    def goals(self, target: str) -> Any:
        agenda = self._agenda

        def manifests_and_page(_: Any) -> list[str]:
            if target not in agenda.goals:  # a rule of the user's needs it
                with _without_traceback():
                    agenda.ask(target)
                    self._decide()
            goals = agenda.goals[target]
            # Only a finished page can be an input, which is what lets `snakemake --report` include it.
            pages = [step.key for step in goals if step.stage == "report" and step.key not in agenda.running]
            return [
                *(self._manifest(step.key) for step in goals),
                *(report(f"{self._shown('store')}/{key}/report.html", category="Report") for key in pages),
            ]

        return manifests_and_page

    def run(self, stage: str, name: str, log_file: str) -> None:
        """The job gets the plan as it was made: an edit during a long run must not change what later jobs do."""
        step, plan = self._agenda.steps[f"{stage}/{name}"]
        with self._linking:
            self._started.add(step.key)
            self._agenda.refresh_links(self._started)
            order = Order(step, plan.setup, step.key in self._agenda.forced, str(log_file), self._agenda.snapshot(plan))
        with subprocess.Popen([sys.executable, "-P", "-m", "jumar.workflow.worker"], stdin=subprocess.PIPE) as worker:
            assert worker.stdin
            self._workers.append(worker)
            pickle.dump(order, worker.stdin)
            worker.stdin.flush()
            if (code := worker.wait()) < 0:
                print(f"The {stage} stage was killed by signal {-code}. Give the same command again.", file=sys.stderr)
            if code:
                raise WorkflowError(_EXPLAINED)

    # Planning

    def _take_targets(self) -> None:
        workflow, settings, agenda = self._workflow, self._workflow.dag_settings, self._agenda
        workflow.default_target = workflow.default_target or DEFAULT_TARGET
        if workflow.execution_settings:  # a job starts its own process, and needs no second Snakemake
            workflow.execution_settings.use_threads = True
        asked = sorted(settings.targets) or [workflow.default_target]
        faults = []
        for name in filter(self._is_ours, [*asked, *sorted(settings.forcerun), *sorted(settings.until)]):
            try:
                agenda.ask(name)
            except JumarError as error:
                faults.append(error)
        raise_all(faults)
        forced = {*settings.forcerun, *(asked if settings.forcetargets else [])}
        agenda.force(forced | {key for key in agenda.steps if self._manifest(key) in forced}, settings.forceall)
        settings.forcerun = {name for name in settings.forcerun if name not in {*agenda.goals, *FORMATS}}
        settings.targets, settings.until = self._as_files(settings.targets), self._as_files(settings.until)
        if agenda.forced:  # no finished step leads to a forced download or environment
            settings.targets = self._as_files({*asked}) | set(map(self._manifest, agenda.forced))

    def _is_ours(self, name: str) -> bool:
        """A name that nothing else can make is taken for a misspelt target."""
        if name in self._agenda.targets:
            return True
        is_file = "/" in name or Path(name).exists() or any(rule.is_producer(name) for rule in self._workflow.rules)
        return not is_file and not self._workflow.is_rule(name)

    def _as_files(self, names: set[str]) -> set[str]:
        """For targets without a rule, such as a sweep's points: finding their names would take reading every recipe."""
        points = {name for name in names if name in self._agenda.goals and name not in self.targets}
        return {*names} - points | {self._manifest(step.key) for name in points for step in self._agenda.goals[name]}

    def _decide(self) -> None:
        agenda = self._agenda
        # First, so that what is found finished stays so. A run that is refused leaves no store behind.
        if not self._workflow.output_settings.dryrun and (agenda.survey.results / "store").exists():
            self._claim()
        agenda.decide()
        if not self._workflow.output_settings.dryrun:
            agenda.refresh_links()
            for key in agenda.running:
                agenda.snapshot(agenda.steps[key][1])
        # Snakemake takes a manifest that exists for finished work.
        self._workflow.dag.forcefiles |= {
            path for key in self._agenda.running if Path(path := self._manifest(key)).exists()
        }

    def _claim(self) -> None:
        agenda = self._agenda
        if keys := {name: [step.key for step in plan.steps.values()] for name, plan in agenda.plans.items()}:
            self._claims.append(claim_for_run(agenda.survey.results, agenda.project.root, keys))

    # Running

    def _start_before(self, users_handler: Any) -> None:
        """A workflow has only one `onstart`, which belongs to the Snakefile that includes these rules."""

        def start(log: Any) -> None:
            if self._agenda.running:
                self._start()
            users_handler(log)

        self._workflow.onstart(start)

    def _start(self) -> None:
        from jumar.progress import show_messages

        agenda = self._agenda
        show_messages()
        with _without_traceback():
            agenda.require_ready()
            if kept := agenda.project.keep_borrowed():
                print(f"Copied into the project, so that no upgrade changes them: {', '.join(kept)}", file=sys.stderr)
        self._claim()
        for key in agenda.steps:
            _pull_back_from_the_future(self._manifest(key))
        logger.addFilter(lambda record: _EXPLAINED not in str(record.msg))  # a trace of the rules would bury the reason
        outlive_terminal()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        """Ctrl-C reaches the jobs too, but `kill -INT` does not, and Snakemake would wait a week for them."""
        for worker in self._workers:
            worker.send_signal(signal.SIGINT)
        raise KeyboardInterrupt

    def _shown(self, folder: str) -> str:
        path, root = self._agenda.survey.results / folder, self._agenda.project.root
        return str(path.relative_to(root) if path.is_relative_to(root) else path)

    def _pattern(self, folder: str) -> str:
        return re.sub(r"[{}]", r"\g<0>\g<0>", self._shown(folder))

    def _manifest(self, key: str) -> str:
        return f"{self._shown('store')}/{key}/{MANIFEST}"
