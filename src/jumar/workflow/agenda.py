"""What one Snakemake command asks for, and which of its steps must run."""

import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from jumar.config.project import Loaded, Project
from jumar.config.site import Site
from jumar.errors import fault, suggest
from jumar.preflight.finding import enforce
from jumar.store.links import note_points, refresh_links
from jumar.store.step import Step, with_ancestors
from jumar.store.survey import Survey
from jumar.train.lineage import describe_start, read_runs
from jumar.workflow.plan import TARGETS, Plan
from jumar.workflow.sweep import plans_of

_JUDGED_AS = {"train": "train", "eval": "serve", "tasks": "serve", "serve": "serve"}


class Agenda:
    def __init__(self, project: Project, site: Loaded[Site]) -> None:
        self.project, self.site = project, site
        self.survey = Survey(project.path(site.value.results))
        self.targets = [f"{target}_{name}" for name in project.names("recipe") for target in TARGETS]
        self.goals: dict[str, list[Step]] = {}
        self.plans: dict[str, Plan] = {}
        self.steps: dict[str, tuple[Step, Plan]] = {}
        self.running: set[str] = set()
        self.forced: set[str] = set()
        self._members: dict[str, list[Plan]] = {}
        self._forcing: tuple[set[str], bool] = (set(), False)
        self._snapshots: dict[str, dict[str, Any]] = {}

    def ask(self, name: str) -> None:
        target, _, recipe = name.partition("_")
        if target not in TARGETS or not recipe:
            meant = f"all_{name}" if f"all_{name}" in self.targets else name
            raise fault(name, "There is no such target.", suggest(meant, self.targets))
        if recipe not in self._members:
            self._members[recipe] = plans_of(self.project, recipe, self.site)
            for plan in self._members[recipe]:
                self.plans[plan.setup.recipe.name] = plan
                for step in plan.steps.values():
                    self.steps.setdefault(step.key, (step, plan))
        plans = self._members[recipe]
        if not (goals := {step.key: step for plan in plans for step in plan.goals(target)}):
            others = ", ".join(f"{other}_{recipe}" for other in TARGETS if plans[0].goals(other))
            cause = f"This recipe has no {target} stage."
            raise fault(plans[0].setup.recipe.document.line(), cause, f"Its targets: {others}.")
        self.goals[name] = list(goals.values())
        self.force(*self._forcing)

    def force(self, names: set[str], everything: bool) -> None:
        """Names are targets, stages or store keys. Forcing `all_` redoes only the report, as a last rule would."""
        self._forcing = names, everything
        named = [step for name in names for step in self.goals.get(name, [])[-1 if name.startswith("all_") else 0 :]]
        by_rule = [step for step in with_ancestors(self._wanted()) if everything or {step.stage, step.key} & names]
        self.forced = {step.key for step in [*named, *by_rule]}

    def decide(self) -> None:
        """Only what is about to run is judged: a finished result stays finished, whatever a later rule says."""
        before, self.running = self.running, self.survey.to_run(self._wanted(), self.forced)
        new, findings = self.running - before, []
        for plan in self.plans.values():
            stages = {step.stage for step in plan.steps.values() if step.key in new}
            if judged := {_JUDGED_AS[stage] for stage in stages & _JUDGED_AS.keys()}:
                from jumar.preflight.recipe import check_recipe

                findings += [each for each in check_recipe(plan.setup) if each.stage in judged and each not in findings]
        enforce(findings)
        self._announce([key for key in self.steps if key.startswith("train/") and key in new - self.forced])

    def require_ready(self) -> None:
        """The runs of a sweep mostly ask the same of the hosts, which are checked once for that."""
        from jumar.workflow.needs import hosts_needed
        from jumar.workflow.readiness import require_ready

        checked = set()
        for plan in self.plans.values():
            steps = [step for step in plan.steps.values() if step.key in self.running]
            needs = frozenset((plan.setup.stack.name, step.stage, hosts_needed(plan.setup, step)) for step in steps)
            if needs not in checked:
                checked.add(needs)
                require_ready(plan.setup, steps)

    def snapshot(self, plan: Plan) -> dict[str, Any]:
        """The project's files as they were when this was first asked for."""
        from jumar.workflow.snapshot import take_snapshot

        if (name := plan.setup.recipe.name) not in self._snapshots:
            self._snapshots[name] = take_snapshot(plan)
        return self._snapshots[name]

    def refresh_links(self, starting: Collection[str] = ()) -> None:
        with suppress(OSError):  # a colleague's results, or a full disk, can still be planned against
            for name, plan in self.plans.items():
                refresh_links(self.survey.results, name, plan.steps, starting)
            for name, plans in self._members.items():
                note_points(self.survey.results, name, [plan.setup.recipe.name for plan in plans[:-1]])

    def _announce(self, trainings: list[str]) -> None:
        runs = read_runs(self.survey.results) if trainings else {}
        for step, plan in map(self.steps.__getitem__, trainings):
            if start := describe_start(plan.setup, step, runs):
                print(f"train_{plan.setup.recipe.name} {start}", file=sys.stderr)

    def _wanted(self) -> list[Step]:
        return [step for steps in self.goals.values() for step in steps]
