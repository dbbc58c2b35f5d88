import hashlib
import json

import pytest
import xxhash
from support.project import manifest
from support.samples import model_files, save_files
from typer.testing import CliRunner

import jumar.cli.verify
import jumar.cli.weights  # noqa: F401  (these add the commands)
from jumar.cli.app import app
from jumar.errors import JumarError
from jumar.quant.convert import quantize

from . import reference as ref


def problems(*arguments):
    result = CliRunner().invoke(app, ["verify", *map(str, arguments), "--json"], catch_exceptions=False)
    report = json.loads(result.stdout)
    assert result.exit_code == (not report["ok"])
    return {p["file"].rpartition("/")[2]: p["flaw"] for each in report["results"] for p in each["problems"]}


@pytest.fixture(autouse=True)
def _logging_left_alone(monkeypatch):
    monkeypatch.setattr("jumar.cli.verify.show_progress", lambda: None)


@pytest.fixture
def converted(tmp_path):
    (source := save_files(tmp_path / "in", model_files())).joinpath("词 表.json").write_text("{}")
    quantize(source, tmp_path / "out")
    return tmp_path / "out"


def test_a_conversion_lists_every_file_as_xxhsum_would(converted):
    files = ref.contents(converted)
    listed = files.pop("XXH128SUMS").decode().splitlines()
    assert listed == [f"{xxhash.xxh3_128_hexdigest(files[name])}  {name}" for name in sorted(files)]


def test_each_kind_of_damage_is_named(converted):
    assert problems(converted) == {}
    first, second = sorted(converted.glob("*.safetensors"))
    ref.flip_last_bit(first)
    second.rename(converted / "old.safetensors")
    assert problems(converted) == {
        first.name: "has changed since it was written",
        second.name: "is gone",
        "old.safetensors": "is no part of the result, but vLLM may load it",
    }


def test_a_list_that_an_editor_saved_still_reads(converted):
    sums = converted / "XXH128SUMS"
    sums.write_bytes(b"\xef\xbb\xbf" + sums.read_bytes().replace(b"\n", b"\r\n\r\n"))
    (converted / "manifest.json").write_text("[1]")
    assert problems(converted) == {}


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("XXH128SUMS", "", "lists nothing"),
        ("XXH128SUMS", "abc  config.json", "XXH128SUMS:1"),
        ("manifest.json", "{", "damaged"),
        ("config.json", "{}", "no finished result"),
    ],
)
def test_a_folder_without_a_sound_record_never_passes(tmp_path, name, text, words):
    (tmp_path / name).write_text(text)
    with pytest.raises(JumarError, match=words):
        problems(tmp_path)


def test_a_recipe_is_rechecked_whichever_algorithm_each_stage_used(workspace, monkeypatch):
    save_files(workspace.root / "model", model_files(2, stored_layers=3, num_nextn_predict_layers=1))
    workspace.recipe("mine", "stack: cpu\nmodel: {path: model, config: {num_nextn_predict_layers: 0}}\nquantize:\n")
    monkeypatch.chdir(workspace.root)
    with pytest.raises(JumarError, match="no finished stage"):
        problems("mine")
    with pytest.raises(JumarError, match="Did you mean `mine`"):
        problems("mien")
    folder = workspace.build("mine", "quantize")
    assert problems("mine") == problems(folder) == problems("results/store") == {}

    shard, original = min(folder.glob("*.safetensors")), workspace.root / "model/model-00001-of-00002.safetensors"
    assert (
        manifest(folder)["files"][shard.name]["checksum"] == f"xxh128:{xxhash.xxh3_128_hexdigest(shard.read_bytes())}"
    )
    variant = manifest(workspace.build("mine", "model"))["files"]
    assert variant[original.name]["checksum"] == f"sha256:{hashlib.sha256(original.read_bytes()).hexdigest()}"
    ref.flip_last_bit(shard)
    assert problems("mine").keys() == {shard.name}
    ref.flip_last_bit(original)
    assert problems("results/store").keys() == {shard.name, original.name}
