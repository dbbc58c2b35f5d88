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
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from snakemake.exceptions import WorkflowError
from snakemake.io import ancient, report

from jumar.config.project import Project
from jumar.errors import JumarError, explained, fault, raise_all, suggest
from jumar.preflight.finding import enforce
from jumar.store.links import refresh_links
from jumar.store.manifest import MANIFEST
from jumar.store.step import FORMATS, Step, with_ancestors
from jumar.store.survey import Survey
from jumar.train.lineage import describe_start
from jumar.workflow.order import Order
from jumar.workflow.plan import TARGETS, Plan, plan_recipe
from jumar.workflow.terminal import outlive_terminal

DEFAULT_TARGET = "all_smoke"
_JUDGED_AS = {"train": "train", "eval": "serve", "serve": "serve"}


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


class Graph:
    def __init__(self, workflow: Any) -> None:
        self._project = Project(Path.cwd())
        self._plans: dict[str, Plan] = {}
        self._steps: dict[str, Step] = {}
        self._goals: dict[str, list[Step]] = {}
        self._running: set[str] = set()
        self._forced: set[str] = set()
        self._started: set[str] = set()
        self._linking = threading.Lock()
        self._workers: list[subprocess.Popen[bytes]] = []
        with _without_traceback():
            self._site = self._project.site(str(workflow.config.get("site", "local")))
        self._survey = Survey(self._project.path(self._site.value.results))
        self.targets = [f"{target}_{name}" for name in self._project.names("recipe") for target in TARGETS]

        # Snakemake learns which targets were asked for only after it has read the rules, and has no public hook
        # between that and building its graph.
        prepare_dag = workflow._prepare_dag

        def plan_then_prepare_dag(*arguments: Any, **options: Any) -> Any:
            with _without_traceback():
                self._plan(workflow)
            return prepare_dag(*arguments, **options)

        workflow._prepare_dag = plan_then_prepare_dag

    # The rules' side

    def manifest(self, stage: str) -> str:
        return f"{self._pattern('store')}/{stage}/{{step}}/{MANIFEST}"

    def log(self, stage: str) -> str:
        return f"{self._pattern('logs')}/{stage}/{{step}}.log"

    def benchmark(self, stage: str) -> str:
        return f"{self._pattern('logs')}/{stage}/{{step}}.tsv"

    def inputs(self, stage: str) -> Any:
        def manifests(wildcards: Any) -> list[str]:
            if not (step := self._steps.get(f"{stage}/{wildcards.step}")):
                with _without_traceback():
                    raise fault(wildcards.step, "A stored file is not a target.", f"Name one such as `{stage}_RECIPE`.")
            # Modification times mean nothing, and a finished step does not need an input that was deleted since.
            needed = (e for e in step.inputs.values() if e.key in self._running or self._survey.is_done(e))
            return [ancient(self._manifest(earlier.key)) for earlier in needed]

        return manifests

    def goals(self, target: str) -> Any:
        def manifests_and_page(_: Any) -> list[str]:
            goals = self._goals.get(target, [])
            # Only a finished page can be an input, which is what lets `snakemake --report` include it.
            pages = [step.key for step in goals if step.stage == "report" and step.key not in self._running]
            return [
                *(self._manifest(step.key) for step in goals),
                *(report(f"{self._shown('store')}/{key}/report.html", category="Report") for key in pages),
            ]

        return manifests_and_page

    def start(self) -> None:
        from jumar.progress import show_messages
        from jumar.workflow.readiness import require_ready

        show_messages()
        with _without_traceback():
            for plan in self._plans.values():
                require_ready(plan.setup, [step for step in plan.steps.values() if step.key in self._running])
        for key in self._steps:
            _pull_back_from_the_future(self._manifest(key))
        outlive_terminal()
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, *_: object) -> None:
        """Ctrl-C reaches the jobs too, but `kill -INT` does not, and Snakemake would wait a week for them."""
        for worker in self._workers:
            worker.send_signal(signal.SIGINT)
        raise KeyboardInterrupt

    def run(self, stage: str, step: str, log_file: str) -> None:
        """The job gets the plan as it was made: an edit during a long run must not change what later jobs do."""
        key = f"{stage}/{step}"
        plan = next(plan for plan in self._plans.values() if any(each.key == key for each in plan.steps.values()))
        with self._linking:
            self._started.add(key)
            self._refresh_links()
        with subprocess.Popen([sys.executable, "-P", "-m", "jumar.workflow.worker"], stdin=subprocess.PIPE) as worker:
            assert worker.stdin
            self._workers.append(worker)
            pickle.dump(Order(self._steps[key], plan.setup, key in self._forced, str(log_file)), worker.stdin)
            worker.stdin.flush()
            if worker.wait():
                raise WorkflowError(f"The {stage} stage did not finish, for the reason above.")

    # Planning

    def _plan(self, workflow: Any) -> None:
        settings = workflow.dag_settings
        workflow.default_target = workflow.default_target or DEFAULT_TARGET
        if workflow.execution_settings:  # a job starts its own process, and needs no second Snakemake
            workflow.execution_settings.use_threads = True
        asked = sorted(settings.targets) or [workflow.default_target]
        faults = []
        for name in [*asked, *sorted(settings.forcerun), *sorted(settings.until)]:
            if name in self.targets or not (workflow.is_rule(name) or "/" in name):
                try:
                    self._goals[name] = self._goals_of(name)
                except JumarError as error:
                    faults.append(error)
        raise_all(faults)
        goals = [step for steps in self._goals.values() for step in steps]
        forced = {*settings.forcerun, *(asked if settings.forcetargets else [])}
        self._forced = self._forced_steps(forced, goals, settings.forceall)
        self._running = self._survey.to_run(goals, self._forced)
        self._preflight()
        self._announce()
        if not workflow.output_settings.dryrun:
            self._refresh_links()
        # Snakemake takes a manifest that exists for finished work.
        stale = {path for key in self._running if Path(path := self._manifest(key)).exists()}
        settings.forcerun = {name for name in settings.forcerun if name not in {*self._goals, *FORMATS}} | stale

    def _goals_of(self, name: str) -> list[Step]:
        target, _, recipe = name.partition("_")
        if target not in TARGETS or not recipe:
            meant = f"all_{name}" if name in self._project.names("recipe") else name
            raise fault(name, "There is no such target.", suggest(meant, self.targets))
        if recipe not in self._plans:
            self._plans[recipe] = plan_recipe(self._project, recipe, self._site)
            self._steps |= {step.key: step for step in self._plans[recipe].steps.values()}
        plan = self._plans[recipe]
        if not (goals := plan.goals(target)):
            others = ", ".join(f"{other}_{recipe}" for other in TARGETS if plan.goals(other))
            raise fault(
                plan.setup.recipe.document.line(), f"This recipe has no {target} stage.", f"Its targets: {others}."
            )
        return goals

    def _forced_steps(self, names: set[str], goals: list[Step], everything: bool) -> set[str]:
        """Forcing `all_` alone redoes only the report, as forcing a last rule would."""
        named = [step for name in names for step in self._goals.get(name, [])[-1 if name.startswith("all_") else 0 :]]
        by_rule = [s for s in with_ancestors(goals) if everything or s.stage in names or self._manifest(s.key) in names]
        return {step.key for step in [*named, *by_rule]}

    def _preflight(self) -> None:
        """Only what is about to run is judged: a finished result stays finished, whatever a later rule says."""
        findings = []
        for plan in self._plans.values():
            stages = {step.stage for step in plan.steps.values() if step.key in self._running}
            if judged := {_JUDGED_AS[stage] for stage in stages & _JUDGED_AS.keys()}:
                from jumar.preflight.recipe import check_recipe

                findings += [finding for finding in check_recipe(plan.setup) if finding.stage in judged]
        enforce(findings)

    def _announce(self) -> None:
        for name, plan in self._plans.items():
            train = plan.steps.get("train")
            if train and train.key in self._running - self._forced and (start := describe_start(plan.setup, train)):
                print(f"train_{name} {start}", file=sys.stderr)

    def _refresh_links(self) -> None:
        for name, plan in self._plans.items():
            with suppress(OSError):  # a colleague's results, or a full disk, can still be planned against
                refresh_links(self._survey.results, name, plan.steps, self._started)

    def _shown(self, folder: str) -> str:
        path = self._survey.results / folder
        return str(path.relative_to(self._project.root) if path.is_relative_to(self._project.root) else path)

    def _pattern(self, folder: str) -> str:
        return re.sub(r"[{}]", r"\g<0>\g<0>", self._shown(folder))

    def _manifest(self, key: str) -> str:
        return f"{self._shown('store')}/{key}/{MANIFEST}"
