"""Find a recipe's `config.json`, downloaded or not."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from jumar.config.document import read_document
from jumar.config.schema import typed
from jumar.config.setup import Setup
from jumar.models.plan import plan_download
from jumar.preflight.finding import Finding
from jumar.preflight.shape import ModelShape, ShapeError, read_config, shape_of
from jumar.store.manifest import read_manifest


def known_models() -> dict[str, dict[str, Any]]:
    path = Path(__file__).with_name("known_models.yaml")
    models: dict[str, dict[str, Any]] = typed(read_document(path, path.name).values)
    return models


def model_folder(setup: Setup) -> Path | None:
    """The user's own folder, or a finished download."""
    if written := setup.recipe.value.model.path:
        if not (folder := setup.project.path(written)).is_dir():
            raise setup.project.missing(written, setup.recipe.document.where("model", "path"), "folder")
        return folder
    folder = plan_download(setup).folder(setup.results)
    return folder if read_manifest(folder) and (folder / "config.json").is_file() else None


def model_config(setup: Setup) -> tuple[dict[str, Any] | None, list[Finding]]:
    """As training will see it, with the recipe's edits."""
    model, document = setup.recipe.value.model, setup.recipe.document
    expected = known_models().get(model.hub or "")
    if model.shape:
        if not (path := setup.project.path(model.shape)).exists():
            raise setup.project.missing(model.shape, document.where("model", "shape"))
        expected = read_config(path)
    folder, cause, fix = model_folder(setup), "", ""
    config = read_config(folder) if folder else expected
    if config is None:
        cause = f"The dimensions of `{model.hub}` are not known before it is downloaded."
        fix = "Save its config.json in the project, and name that file under `model.shape`."
    elif folder and expected and (changed := _differences(expected, config)):
        cause = f"The model differs from what was assumed before the download, in: {', '.join(changed)}."
        fix = "This check used the real config.json."
    findings = [Finding(("model",), cause, fix, "warning", "model-shape", line=document.line("model"))] if cause else []
    edits = ({"quantization_config": None} if model.dequantize else {}) | model.config
    return config and config | edits, findings


def _differences(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    try:
        shapes = shape_of(one), shape_of(other)
    except ShapeError:
        return []
    return [field.name for field in fields(ModelShape) if len({getattr(shape, field.name) for shape in shapes}) > 1]
