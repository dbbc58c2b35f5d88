"""The steps that give a recipe its starting model: model, and derive if it needs a variant."""

from pathlib import Path

from jumar.config.model_json import read_object, read_weight_map
from jumar.config.setup import Setup
from jumar.models.selection import is_model_file
from jumar.store.checksums import content_of
from jumar.store.step import Step, digest, make_step


def local_files(setup: Setup) -> dict[str, Path]:
    written = setup.recipe.value.model.path or ""
    if not (folder := setup.project.path(written)).is_dir():
        raise setup.project.missing(written, setup.recipe.document.where("model", "path"), "folder")
    paths = {
        str(path.relative_to(folder)): path for path in [*folder.iterdir(), *folder.glob("additional_chat_templates/*")]
    }
    files = {name: path for name, path in sorted(paths.items()) if is_model_file(name) and not path.is_dir()}
    index = files.get("model.safetensors.index.json")
    shards = set(read_weight_map(index).values()) if index and index.exists() else set()
    lacking = [name for name in ["config.json", *sorted(shards)] if name not in files]
    lacking += [name for name, path in files.items() if not path.exists()]
    if not any(name.endswith(".safetensors") for name in files):
        lacking.append("*.safetensors")
    if lacking:
        cause = f"`{written}` is not a whole model: it lacks {', '.join(lacking[:5])}."
        raise setup.recipe.fault(
            "model", "path", cause=cause, fix="Name the folder with config.json and all the weights."
        )
    return files


def local_content(setup: Setup) -> dict[str, str]:
    files = local_files(setup)
    content = content_of(list(files.values()), setup.results)
    return {name: content[path] for name, path in files.items()}


def plan_download(setup: Setup) -> Step:
    model = setup.recipe.value.model
    if not model.path:
        assert model.hub
        return make_step("model", model.hub.rpartition("/")[2], {"hub": model.hub, "revision": model.revision})
    content = digest(local_content(setup))
    config = read_object(setup.project.path(model.path) / "config.json")
    return make_step("model", str(config.get("model_type", "local")), {"content": content})


def plan_variant(setup: Setup, download: Step) -> Step | None:
    model = setup.recipe.value.model
    if not model.dequantize and not model.config:
        return None
    # Two steps, so that another edit of the config does not expand 700B weights again.
    step = (
        make_step("derive", download.name, {"dequantize": True}, {"model": download}) if model.dequantize else download
    )
    return make_step("derive", download.name, {"config": model.config}, {"model": step}) if model.config else step
