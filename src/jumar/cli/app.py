"""What the commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from jumar.workflow.plan import Plan

app = typer.Typer(
    help="Inspect and support Jumar's workflow. Snakemake runs the stages: `snakemake all_smoke`.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


def names_of(kind: str) -> Callable[[str], list[str]]:
    """Shell completion for a recipe, site or stack."""

    def complete(incomplete: str) -> list[str]:
        from jumar.config.project import Project

        return [name for name in Project(Path.cwd()).names(kind) if name.startswith(incomplete)]

    return complete


Recipe = Annotated[
    str, typer.Argument(help="A file in config/recipes/, without its ending.", autocompletion=names_of("recipe"))
]
Site = Annotated[
    str, typer.Option(help="A file in config/sites/, without its ending.", autocompletion=names_of("site"))
]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def site_results(site: str) -> Path:
    from jumar.config.project import Project

    project = Project(Path.cwd())
    return project.path(project.site(site).value.results)


def load_plan(recipe: str, site: str) -> "Plan":
    from jumar.config.project import Project
    from jumar.workflow.sweep import one_plan

    project = Project(Path.cwd())
    return one_plan(project, recipe, project.site(site))


def load_plans(recipe: str, site: str) -> list["Plan"]:
    from jumar.config.project import Project
    from jumar.workflow.sweep import plans_of

    project = Project(Path.cwd())
    return plans_of(project, recipe, project.site(site))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False))


def show_progress() -> None:
    from jumar.progress import show_messages

    show_messages()
