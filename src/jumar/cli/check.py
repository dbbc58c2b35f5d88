"""Commands that judge a run before it starts."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jumar.cli.app import AsJson, Site, app, print_json
from jumar.errors import JumarError

if TYPE_CHECKING:
    from jumar.preflight.devices import Device

DEFAULT_STACK = "ascend-verl09"
_DEVICE_HELP = "A2, A2-32GB, A3, or a size such as 80GB."
_MODEL_HELP = "A folder with the model's config.json; no weights are needed."

Stack = Annotated[str | None, typer.Option(help=f"The stack whose releases apply; {DEFAULT_STACK} if unset.")]
Nodes = Annotated[int | None, typer.Option(min=1, help="How many hosts train.")]
PerNode = Annotated[int | None, typer.Option(min=1, help="How many devices a host has.")]
HostMemory = Annotated[int | None, typer.Option(min=1, metavar="GIB", help="A host's memory; not judged if unset.")]
Verl = Annotated[str | None, typer.Option(help="A verl release in place of the stack's.")]


@app.command()
def check(
    words: Annotated[list[str] | None, typer.Argument(metavar="RECIPE | -- OVERRIDE...", show_default=False)] = None,
    site: Site = "local",
    model: Annotated[Path | None, typer.Option(help=_MODEL_HELP)] = None,
    stack: Stack = None,
    nodes: Nodes = None,
    devices_per_node: PerNode = None,
    device: Annotated[str | None, typer.Option(help=f"Judge memory too: {_DEVICE_HELP}")] = None,
    host_memory: HostMemory = None,
    verl: Verl = None,
    variable: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="One that the run will have.")
    ] = None,
    waive: Annotated[list[str] | None, typer.Option(metavar="RULE", help="A rule to pass over.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say in a second whether a run can work: a recipe, or the arguments of a verl command.

    \b
      jumar check glm5 --site ascend-cluster
      jumar check --model DIR --nodes 2 --devices-per-node 8 --device A2 -- data.train_batch_size=64 ...
    """
    from jumar.preflight import display
    from jumar.preflight.finding import finding_of, passes
    from jumar.preflight.judge import require_rules
    from jumar.preflight.verdict import Verdict

    words, waived = words or [], waive or []
    is_recipe = len(words) == 1 and "=" not in words[0] and not model
    if not is_recipe and not model and not any("=" in word for word in words):
        raise typer.BadParameter("Name one recipe, or give `--model DIR` and verl's overrides after `--`.")
    if is_recipe and (stack or nodes or devices_per_node or verl or variable):
        raise typer.BadParameter("A recipe sets its own stack, sizes and variables; these options are for overrides.")
    if any("=" not in pair for pair in variable or []):
        raise typer.BadParameter("Write NAME=VALUE.", param_hint="--variable")
    chosen = _device(device, host_memory) if device else None
    try:
        require_rules(waived, "--waive")
        if is_recipe:
            from jumar.workflow.check import examine_recipe

            verdict = examine_recipe(Path.cwd(), words[0], site, chosen, host_memory)
        else:
            from jumar.preflight.bare import Command, check_command

            variables = dict(pair.split("=", 1) for pair in variable or [])
            verdict = check_command(
                Command(words, model, stack or DEFAULT_STACK, nodes, devices_per_node, chosen, verl, variables)
            )
    except JumarError as error:
        if not as_json:
            raise
        verdict = Verdict([finding_of(error, "input")])
    verdict = verdict.settled(waived)
    if as_json:
        print_json(display.as_json(verdict))
    else:
        print("\n".join(display.as_text(verdict)))
    raise typer.Exit(0 if passes(verdict.findings) else 1)


@app.command()
def plan(
    model: Annotated[Path, typer.Option(help=_MODEL_HELP)],
    device: Annotated[str, typer.Option(help=_DEVICE_HELP)],
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- OVERRIDE...]", help="Settings to keep, such as lengths and batch sizes."),
    ] = None,
    nodes: Annotated[int | None, typer.Option(min=1, help="How many hosts; the fewest that can work if unset.")] = None,
    devices_per_node: PerNode = None,
    host_memory: Annotated[int, typer.Option(min=1, metavar="GIB", help="A host's memory.")] = 2048,
    stack: Stack = None,
    verl: Verl = None,
    top: Annotated[int, typer.Option(min=1, help="How many layouts to show; --json has all.")] = 10,
    pick: Annotated[int, typer.Option(min=1, help="The rank whose overrides are printed.")] = 1,
    as_json: AsJson = False,
) -> None:
    """List the parallel layouts that pass every rule and fit, best first."""
    from jumar.preflight import listing
    from jumar.preflight.bare import Command
    from jumar.preflight.planner import plan_layouts

    chosen = _device(device, host_memory)
    layouts = plan_layouts(Command(words or [], model, stack or DEFAULT_STACK, nodes, devices_per_node, chosen, verl))
    if as_json:
        print_json(listing.as_json(layouts))
    else:
        print("\n".join(listing.as_text(layouts, top, pick)))
    raise typer.Exit(0 if layouts.choices else 1)


def _device(name: str, host_memory: int | None) -> "Device":
    from jumar.preflight.devices import GIB, device_named

    try:
        return replace(device_named(name), host_memory=host_memory and host_memory * GIB)
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--device") from None
