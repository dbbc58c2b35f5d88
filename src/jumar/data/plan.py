"""The data step."""

from contextlib import suppress
from functools import partial
from typing import Any

from jumar.config.setup import Setup
from jumar.data.columns import wanted_by
from jumar.data.sources import Part, draw_keys, local_files, parts_of
from jumar.store.checksums import content_of
from jumar.store.files import read_json, write_json
from jumar.store.step import Step, digest, make_step

_SHAPING = {"columns", "template", "system", "sheet", "encoding", "data_source", "max_characters", "rows", "repeat"}


def recipe_parts(setup: Setup) -> list[Part]:
    assert setup.recipe.value.data
    return parts_of(setup.recipe.value.data, partial(setup.recipe.document.where, "data"))


def _settings_of(setup: Setup, part: Part) -> dict[str, Any]:
    source, files = part.source, local_files(part, setup.project)
    wanted_by(part)  # a mistake in the template shows before anything runs
    content = content_of([path for paths in files.values() for path in paths], setup.results)
    settings = source.model_dump(include={"dataset", *_SHAPING}, exclude_defaults=True) | {
        "content": files and digest({split: [content[path] for path in paths] for split, paths in files.items()}),
        "name": source.file and part.data_source,
        "keep": sorted(set(source.keep)),
        "for_test": part.for_test,
    }
    return {key: value for key, value in settings.items() if value}


def plan_data(setup: Setup) -> Step:
    data, parts = setup.recipe.value.data, recipe_parts(setup)
    assert data
    described = [_settings_of(setup, part) for part in parts]
    settings = described[0] if len(parts) == 1 else {"sources": described}
    settings |= {key: getattr(data, key) for key in draw_keys(parts)}
    return make_step("data", "mix" if data.mix else data.dataset or "custom", settings)


def data_sources(setup: Setup) -> set[str]:
    """The names by which verl will pick scorers. A user's files are read for them once, and the answer is kept."""
    names = set()
    for part in recipe_parts(setup):
        if not part.source.file or part.source.data_source:
            names.add(part.data_source)
            continue
        note = setup.results / "cache" / "data-sources" / digest(_settings_of(setup, part))
        if not (found := read_json(note)):
            from jumar.data.reading import named_sources

            paths = [path for paths in local_files(part, setup.project).values() for path in paths]
            found = sorted({name or part.data_source for path in paths for name in named_sources(path, part)})
            with suppress(OSError):  # planning must work on a store that the user may only read
                write_json(note, found)
        names.update(found)
    return names
