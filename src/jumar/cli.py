"""The `jumar` command. Each command imports what it needs, so that the others start quickly."""

import json
import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jumar.errors import JumarError, explained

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
Threads = Annotated[int | None, typer.Option(min=1, help="All cores if unset.")]


class Mtp(StrEnum):
    QUANTIZE = "quantize"
    FLOAT = "float"
    DROP = "drop"


def _plan(recipe: str, site: str) -> "Plan":
    from jumar.config.project import Project
    from jumar.workflow.plan import plan_recipe

    project = Project(Path.cwd())
    return plan_recipe(project, recipe, project.site(site))


def _print_json(value: Any) -> None:
    print(json.dumps(value, indent=1, ensure_ascii=False))


def _show_progress() -> None:
    from jumar.progress import show_messages

    show_messages()


@app.command()
def status(
    recipe: Annotated[str | None, typer.Argument(help="Every recipe if unset.")] = None,
    site: Site = "local",
    as_json: AsJson = False,
) -> None:
    """Say which stages are done, and why the others would run."""
    from jumar.config.project import Project
    from jumar.workflow.status import as_table, project_status

    entries, faults = project_status(Project(Path.cwd()), site, recipe)
    if as_json:
        _print_json(entries)
    else:
        print("\n".join(as_table(entries, brief=recipe is None)))
    for each in faults:
        print(each, file=sys.stderr)
    raise typer.Exit(1 if faults else 0)


@app.command()
def show(recipe: Recipe, site: Site = "local", as_json: AsJson = False) -> None:
    """Print the exact commands and environment of each host."""
    from jumar.workflow.show import as_text, describe

    description = describe(_plan(recipe, site))
    if as_json:
        _print_json(description)
    else:
        print("\n".join(as_text(description)))


@app.command()
def quantize(
    source: Path,
    destination: Path,
    mtp: Annotated[Mtp, typer.Option(help="What becomes of the multi-token prediction layer.")] = Mtp.QUANTIZE,
    threads: Threads = None,
) -> None:
    """Write a model as data-free dynamic W8A8, in ModelSlim's format."""
    from jumar.quant import convert

    _show_progress()
    convert.quantize(source, destination, mtp=mtp.value, threads=threads)


@app.command()
def dequantize(source: Path, destination: Path, threads: Threads = None) -> None:
    """Expand a block FP8 model to BF16."""
    from jumar.quant import convert

    _show_progress()
    convert.dequantize(source, destination, threads=threads)


@app.command()
def lock(
    stack: Annotated[str, typer.Argument(help="A file in envs/, without its ending.")], site: Site = "local"
) -> None:
    """Resolve a stack's packages for both architectures, and write its lock."""
    from jumar.config.project import Project
    from jumar.envs.indexes import pip_config
    from jumar.envs.lock import write_lock
    from jumar.runtime.pip_settings import uv_settings

    project = Project(Path.cwd())
    loaded = project.stack(stack).value
    write_lock(loaded, project.path(f"envs/{loaded.lock}"), uv_settings(pip_config(project, project.site(site).value)))
    print(f"Wrote envs/{loaded.lock}")


@app.command()
def bundle(
    recipe: Recipe,
    destination: Annotated[Path | None, typer.Argument(help="A new folder; RECIPE-bundle if unset.")] = None,
    site: Annotated[str, typer.Option(help="The site that will run it, for its architecture and mirrors.")] = "local",
    python: Annotated[
        str | None, typer.Option(help="Python on the other side, such as 3.11; this one if unset.")
    ] = None,
    model: Annotated[bool, typer.Option(help="Include the model's weights.")] = True,
) -> None:
    """Collect all that a recipe needs, Jumar included, for a cluster without internet."""
    from jumar.bundle.collect import make_bundle

    _show_progress()
    make_bundle(_plan(recipe, site), (destination or Path(f"{recipe}-bundle")).absolute(), python, model)


def main() -> None:
    try:
        app()
    except (JumarError, OSError) as error:
        print(explained(error), file=sys.stderr)
        if "--json" in sys.argv:
            _print_json({"error": str(explained(error))})
        sys.exit(1)
