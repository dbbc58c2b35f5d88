"""The plans that a recipe's name stands for: its own, or those of a sweep's points and of their comparison."""

from jumar.config.project import Loaded, Project
from jumar.config.setup import load_setup
from jumar.config.site import Site
from jumar.errors import JumarError, raise_all
from jumar.store.step import make_step
from jumar.workflow.plan import Plan, plan_recipe


def plans_of(project: Project, name: str, site: Loaded[Site]) -> list[Plan]:
    if not (points := project.points(name)):
        return [plan_recipe(project, name, site)]
    plans, faults = [], []
    for point in points:
        try:
            plans.append(plan_recipe(project, point, site))
        except JumarError as error:
            faults.append(error)
    raise_all(faults)
    _require_distinct(plans)
    setup = load_setup(project, name, site)
    reports = {plan.setup.recipe.name: plan.steps["report"] for plan in plans if "report" in plan.steps}
    settings = {"recipe": name, "description": setup.recipe.value.description, "points": list(reports)}
    return [*plans, Plan(setup, {"report": make_step("report", name, settings, reports)} if reports else {})]


def one_plan(project: Project, name: str, site: Loaded[Site]) -> Plan:
    if points := list(project.points(name)):
        shown = ", ".join([*points[:20], *["..."] * (len(points) > 20)])
        raise project.recipe(name).fault("sweep", cause=f"`{name}` is a sweep.", fix=f"Name one of its runs: {shown}.")
    return plan_recipe(project, name, site)


def _require_distinct(plans: list[Plan]) -> None:
    seen: dict[frozenset[str], str] = {}
    for plan in plans:
        recipe = plan.setup.recipe
        work = frozenset(step.key for step in plan.steps.values() if step.stage != "report")
        if (other := seen.setdefault(work, recipe.name)) != recipe.name:
            cause = f"`{other}` and `{recipe.name}` are the same run: what differs changes no result."
            raise recipe.fault("sweep", cause=cause, fix="Remove that key from the sweep.")
