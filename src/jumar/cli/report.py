"""The command that reports on runs, finished or not."""

import re
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, app, print_json, site_results
from jumar.errors import JumarError, fault

_IN_JSON = ("verdicts", "runs", "ranking", "scores", "changes")


def _results_of(site: str | None) -> Path:
    """A project is not needed, and a broken one is no obstacle unless a site was named."""
    if not site and Path("store").is_dir() and not Path("results").exists():
        return Path.cwd()
    try:
        return site_results(site or "local")
    except JumarError:
        if site:
            raise
        return Path("results")


@app.command()
def report(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            help="Recipes, sweeps or folders in the store; several are compared. All runs, if none is named."
        ),
    ] = None,
    results: Annotated[Path | None, typer.Option(help="The folder of results, or a copy of it.")] = None,
    site: Annotated[str | None, typer.Option(help="Read the results of this site.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A folder or an .html file; reports/NAME/ if unset.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page and its tables, for runs that have finished, have failed or are running."""
    from jumar.report.lookup import PAGE, find_runs
    from jumar.report.output import write_report
    from jumar.report.tables import Report

    if results and site:
        raise typer.BadParameter("Give --results or --site, not both.")
    runs = find_runs(names or [], results.expanduser() if results else _results_of(site))
    named = Path(names[0]).name if names and len(names) == 1 else ""
    title = runs[0].name if len(runs) == 1 else named or "comparison"
    page = output.expanduser() if output else Path("reports", re.sub(r"[^\w.@-]+", "_", title))
    page = page if page.suffix.lower() in (".html", ".htm") and not page.is_dir() else page / PAGE
    stores = {stage.store.root.resolve() for run in runs for stage in run.stages.values()}
    homes = {store.parent / run.name for store in stores for run in runs}
    if page.parent.resolve() in homes or any(page.resolve().is_relative_to(store) for store in stores):
        raise fault(page, "That place is the workflow's own.", "Choose another with --output.")
    found = Report(runs)
    tables = write_report(found, page, title, runs[0].description if len(runs) == 1 else "")
    if as_json:
        files = {"page": str(page), "tables": {name: str(path) for name, path in tables.items()}}
        print_json(files | {name: found.rows(name) if name in tables else [] for name in _IN_JSON})
        return
    for verdict in found.verdicts:
        print(verdict.line, *filter(None, [*verdict.quote.splitlines(), verdict.detail]), sep="\n  ")
    print(f"The report is {page}, with {len(tables)} CSV files beside it.")
