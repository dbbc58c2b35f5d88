"""Commands for hosts and for what runs on them."""

from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, Recipe, Site, app, print_json, show_progress, site_results


@app.command()
def doctor(
    recipe: Annotated[str | None, typer.Argument(help="Also check what this recipe's stack needs.")] = None,
    site: Site = "local",
    nodes: Annotated[int | None, typer.Option(min=1, help="How many hosts to check, or to ask Slurm for.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check a site's hosts, all at once."""
    from jumar.config.project import Project
    from jumar.workflow.doctor import examine

    show_progress()
    checkup = examine(Project(Path.cwd()), site, recipe, nodes)
    hosts = sorted({each.host for each in checkup.facts} | checkup.unfit)
    if as_json:
        print_json({"ok": not checkup.unfit, "hosts": hosts, "problems": list(map(vars, checkup.problems))})
    else:
        for level, blocking in (("Error", True), ("Warning", False)):
            for message in checkup.messages(blocking):
                print(f"{level}: {message}")
        print(f"{len(hosts) - len(checkup.unfit)} of {len(hosts)} hosts are fit.")
    raise typer.Exit(1 if checkup.unfit else 0)


@app.command()
def logs(
    recipe: Recipe,
    site: Site = "local",
    step: Annotated[str | None, typer.Option(help="As `jumar status` names it; the latest if unset.")] = None,
    host: Annotated[str | None, typer.Option(help="Show this host's own output, such as verl's.")] = None,
    lines: Annotated[int, typer.Option("--lines", "-n", min=1)] = 50,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on for as long as the step runs.")] = False,
) -> None:
    """Print the end of a step's log."""
    from jumar.store import journal
    from jumar.workflow.control import choose_log

    path, folder = choose_log(site_results(site), recipe, step, host)
    typer.echo(path, err=True)
    for line in journal.follow(path, folder, lines) if follow else journal.last_lines(path, lines)[0]:
        print(line, flush=True)


@app.command()
def stop(recipe: Recipe, site: Site = "local") -> None:
    """Stop a recipe's running steps, and wait until the hosts are free."""
    from jumar.workflow.control import stop_recipe

    for line in stop_recipe(site_results(site), recipe):
        print(line, flush=True)


@app.command()
def node(
    targets: Annotated[
        list[str] | None, typer.Argument(help="One pod runs Snakemake on these; all end with it.")
    ] = None,
    site: Site = "pods",
) -> None:
    """Offer this pod as a host. Start the same command in every pod."""
    from jumar.config.project import Project
    from jumar.workflow.node import run_node

    show_progress()
    raise typer.Exit(run_node(Project(Path.cwd()), site, targets or []))
