import json
import shutil

import pytest
from support.project import manifest
from support.samples import model_files, save_files

from jumar.errors import JumarError
from jumar.hubs import fetch
from jumar.quant.checkpoint import read_checkpoint

FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"


@pytest.fixture
def files(workspace, hub, monkeypatch):
    monkeypatch.setattr(fetch, "_TRIES_WITHOUT_PROGRESS", 2)
    workspace.recipe("mine", "stack: cpu\nmodel: {hub: org/tiny, modelscope: other/tiny}\n")
    files = model_files()
    hub.repositories["org/tiny"] = hub.repositories["other/tiny"] = files | {
        "pytorch_model.bin": b"x",
        "onnx/a.json": b"x",
    }
    return files


def contents(folder):
    return {name: (folder / name).read_bytes() for name in manifest(folder)["files"]}


@pytest.mark.parametrize(
    ("name", "token", "revision"),
    [("huggingface", "HF_TOKEN", "a" * 40), ("modelscope", "MODELSCOPE_API_TOKEN", "master")],
)
def test_either_hub_gives_the_models_files_and_the_token_is_stored_nowhere(
    workspace, hub, files, name, token, revision
):
    workspace.edit("config/sites/local.yaml", "mirrors:", f"hub: {name}\nmirrors:")
    workspace.variables[token] = "hunter2"
    said = workspace.snakemake("model_mine")
    folder = workspace.root / "results/mine/model"
    assert (contents(folder), manifest(folder)["details"]["revision"]) == (files, revision)
    assert all("hunter2" in credential for credential in hub.credentials)
    assert "hunter2" not in said
    assert not [path for path in workspace.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def test_a_broken_download_continues_at_its_byte_and_its_commit(workspace, hub, files):
    allowed = iter([1000])
    hub.tamper = lambda name, body: body[: next(allowed, 0)] if name == FIRST else body
    with pytest.raises(JumarError, match=f"{FIRST}\n.*the connection failed"):
        workspace.build("mine", "model")
    hub.tamper, hub.commit, hub.downloads = lambda name, body: body, "b" * 40, []
    assert contents(workspace.build("mine", "model")) == files
    assert hub.downloads == [(FIRST, 1000, "a" * 40)]


@pytest.mark.parametrize("victim", [FIRST, "config.json"])
def test_wrong_bytes_are_never_accepted(workspace, hub, files, victim):
    hub.tamper = lambda name, body: body[::-1] if name == victim else body
    with pytest.raises(JumarError, match=f"{victim}\n.*checksum"):
        workspace.build("mine", "model")
    assert not list(workspace.root.glob(f"results/store/model/*/{victim}"))


def test_only_damaged_shards_are_fetched_again(workspace, hub, files):
    folder = workspace.build("mine", "model")
    (folder / SECOND).write_bytes(files[SECOND][:-1])
    hub.downloads = []
    assert contents(workspace.build("mine", "model")) == files
    assert [name for name, *_ in hub.downloads] == [SECOND]


def test_free_space_is_checked_first(workspace, hub, files, monkeypatch):
    usage = shutil.disk_usage(workspace.root)._replace(free=10)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(JumarError, match="GB are free"):
        workspace.build("mine", "model")
    assert hub.downloads == []


def test_an_unknown_repository_points_at_the_recipe(workspace, hub):
    with pytest.raises(JumarError, match=r"smoke.yaml:\d+  model.hub\n.*could not be listed"):
        workspace.build("smoke", "model")


def test_a_local_folder_is_linked_and_a_truncated_one_refused(workspace):
    local = save_files(workspace.root / "模型 a", files := model_files())
    workspace.recipe("mine", "stack: cpu\nmodel: {path: 模型 a}\n")
    folder = workspace.build("mine", "model")
    assert (contents(folder), (folder / FIRST).resolve()) == (files, local / FIRST)
    (local / FIRST).write_bytes(files[FIRST][:-1])
    with pytest.raises(JumarError, match="truncated"):
        workspace.build("mine", "model")


def test_a_variant_drops_the_prediction_layer_and_leaves_the_download_alone(workspace, hub):
    files = hub.repositories["org/tiny"] = model_files(
        2, stored_layers=3, num_nextn_predict_layers=1, extra=1, kept=None
    )
    workspace.recipe("mine", "stack: cpu\nmodel: {hub: org/tiny, config: {num_nextn_predict_layers: 0, extra: null}}\n")
    variant, download = workspace.build("mine", "model"), workspace.build("mine", "download")
    assert contents(download) == files
    assert json.loads((variant / "config.json").read_text()) == {
        "model_type": "llama",
        "num_hidden_layers": 2,
        "num_nextn_predict_layers": 0,
        "kept": None,
    }
    assert list(read_checkpoint(variant).tensors) == [f"model.layers.{n}.mlp.up_proj.weight" for n in (0, 1)]
    assert (variant / FIRST).resolve() == download / FIRST
    assert (variant / SECOND).read_bytes()[-16384:] == model_files(2)[SECOND][-16384:]
