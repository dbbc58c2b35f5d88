"""What the commands share."""

import json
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

Recipe = Annotated[str, typer.Argument(help="A file in config/recipes/, without its ending.")]
Site = Annotated[str, typer.Option(help="A file in config/sites/, without its ending.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def load_plan(recipe: str, site: str) -> "Plan":
    from jumar.config.project import Project
    from jumar.workflow.plan import plan_recipe

    project = Project(Path.cwd())
    return plan_recipe(project, recipe, project.site(site))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False))


def show_progress() -> None:
    from jumar.progress import show_messages

    show_messages()
