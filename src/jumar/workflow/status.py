"""Where each step of a recipe stands, and why it would run."""

import os
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from jumar.config.project import Project
from jumar.errors import JumarError, fault
from jumar.store.journal import MESSAGES, last_lines
from jumar.store.links import changes_since_last_run
from jumar.store.survey import NEVER_RAN, Survey
from jumar.train.lineage import Runs, describe_start, read_runs
from jumar.workflow.plan import Plan
from jumar.workflow.sweep import plans_of

Entry = dict[str, Any]


def project_status(project: Project, site_name: str, recipe: str | None) -> tuple[list[Entry], list[JumarError]]:
    """When all recipes are asked for, a broken one is reported beside the others."""
    site = project.site(site_name)
    survey = Survey(project.path(site.value.results))
    entries, faults, runs = [], [], read_runs(survey.results)
    if not recipe and not project.names("recipe", own=True):
        raise fault(project.root, "There is no config/recipes/ here.", "Go to a project, or run `jumar init DIR`.")
    for name in [recipe] if recipe else project.names("recipe", own=True):
        try:
            entries += [entry for plan in plans_of(project, name, site) for entry in _status_of(plan, survey, runs)]
        except JumarError as error:
            if recipe:
                raise
            faults.append(error)
    return entries, faults


def as_table(entries: list[Entry], brief: bool) -> Iterator[str]:
    for recipe, group in groupby(entries, key=lambda entry: entry["recipe"]):
        steps = list(group)
        if brief and all(step["reason"] == NEVER_RAN for step in steps):
            yield f"{recipe}: not started"
            continue
        yield f"{recipe}:"
        width = max(len(step["step"]) for step in steps)
        for step in steps:
            note = step["reason"] or os.path.relpath(step["path"])
            yield f"  {step['step']:{width}}  {step['state']:7}  " + note.replace("\n", "\n    ")


def _status_of(plan: Plan, survey: Survey, runs: Runs) -> list[Entry]:
    recipe, entries = plan.setup.recipe.name, []
    for label, step in plan.steps.items():
        state, reason = survey.state(step)
        if reason == NEVER_RAN:
            reason = changes_since_last_run(survey.results, recipe, label, step) or reason
        if state == "running":
            reason = next(iter(last_lines(step.folder(survey.results) / MESSAGES, 1)[0]), None)
        if step.stage == "train" and state == "pending" and (start := describe_start(plan.setup, step, runs)):
            reason = f"{reason}; {start}"
        path = str(step.folder(survey.results))
        entries.append(
            {"recipe": recipe, "stage": step.stage, "step": label, "state": state, "path": path, "reason": reason}
        )
    return entries
