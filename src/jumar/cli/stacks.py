"""Commands that pin and collect software."""

from pathlib import Path
from typing import Annotated

import typer

from jumar.cli.app import Recipe, Site, app, load_plans, names_of, show_progress


@app.command()
def lock(
    stack: Annotated[
        str, typer.Argument(help="A file in envs/, without its ending.", autocompletion=names_of("stack"))
    ],
    site: Site = "local",
) -> None:
    """Resolve a stack's packages for both architectures, and write its lock."""
    from jumar.config.project import Project
    from jumar.envs.indexes import pip_config
    from jumar.envs.lock import write_lock
    from jumar.runtime.pip_settings import uv_settings

    project = Project(Path.cwd())
    loaded = project.stack(stack)
    if loaded.value.extend and project.stack(loaded.value.extend).value.lock == loaded.value.lock:
        cause = f"This would overwrite the lock of `{loaded.value.extend}`."
        raise loaded.fault("extend", cause=cause, fix=f"Add `lock: {stack}.lock`.")
    written, settings = f"envs/{loaded.value.lock}", uv_settings(pip_config(project, project.site(site).value))
    # The present versions, or else those of the stack that it extends, stay wherever they fit.
    earlier = project.path(written)
    if not earlier.exists() and loaded.value.extend:
        earlier = project.path(f"envs/{project.stack(loaded.value.extend).value.lock}")
    project.keep_borrowed()
    write_lock(loaded.value, project.root / written, settings, earlier)
    print(f"Wrote {written}")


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

    show_progress()
    make_bundle(load_plans(recipe, site), (destination or Path(f"{recipe}-bundle")).absolute(), python, model)
