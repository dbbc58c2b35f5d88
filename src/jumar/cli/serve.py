"""The command that keeps a server up."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import AsJson, Recipe, Site, app, load_plan, print_json, show_progress


@app.command()
def serve(
    recipe: Recipe,
    site: Site = "local",
    model: Annotated[str | None, typer.Option(help="base, trained or w8a8; the recipe's last one if unset.")] = None,
    host: Annotated[
        str | None, typer.Option(help="The address to listen on; loopback, or the site's interface, if unset.")
    ] = None,
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="8000 if unset and free, else a free one.")] = None,
    key_file: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Ask for the key in this file, which is generated if missing.")
    ] = None,
    no_key: Annotated[bool, typer.Option("--no-key", help="Answer anyone, also beyond loopback.")] = False,
    as_json: AsJson = False,
) -> None:
    """Serve a recipe's model until Ctrl-C or `jumar stop`. Beyond loopback, requests need a key."""
    from jumar.serve.access import Access
    from jumar.workflow.serving import Offer, keep_serving

    def announce(offer: Offer) -> None:
        if as_json:
            print_json(vars(offer))
        else:
            print(f"Address: {offer.url}\nModel:   {offer.model}\nKey:     {offer.key_file or 'none'}\n\n{offer.curl}")
        sys.stdout.flush()

    if key_file and no_key:
        raise typer.BadParameter("Give --key-file or --no-key, not both.")
    show_progress()
    keep_serving(load_plan(recipe, site), model, Access(host, port, key_file, no_key), announce)
