import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jumar.errors import JumarError
from jumar.quant.convert import dequantize, quantize
from jumar.quant.shard import read_header

from . import reference as ref

UP, NORM = "model.layers.0.mlp.up_proj.weight", "model.norm.weight"
FIRST, SECOND = "model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"
INDEX = "model.safetensors.index.json"
FP8 = ref.fp8_noise(UP, 4, 8)


@pytest.fixture
def source(tmp_path):
    return ref.save_model(tmp_path / "in", {UP: ref.noise(4, 8)}, {NORM: ref.noise(8)})


def refusal(source, destination=None, convert=quantize, **options):
    destination = destination or source.parent / "out"
    with pytest.raises(JumarError) as caught:
        convert(source, destination, **options)
    assert not (destination / "config.json").exists()
    return str(caught.value)


def entry(first=0, last=64, shape=(4, 8), dtype="BF16"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [first, last]}


def index(**changes):
    return json.dumps({"weight_map": {UP: FIRST, NORM: SECOND} | changes}).encode()


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        (FIRST, ref.framed({UP: entry()}, bytes(63)), [UP, "truncated"]),
        (FIRST, b"", ["truncated"]),
        (FIRST, ref.framed({UP: entry()}, bytes(65)), ["follow the last tensor"]),
        (FIRST, ref.framed({UP: entry(shape=(10**9, 10**9))}, bytes(64)), [UP, "header gives it 64"]),
        (FIRST, ref.framed({UP: entry(shape=(-4, -8))}, bytes(64)), [UP, "no valid"]),
        (FIRST, ref.framed({UP: entry(dtype="F4")}, bytes(64)), [UP, "F4"]),
        (FIRST, ref.framed({NORM: entry(), UP: entry(32, 96)}, bytes(96)), [UP, "overlaps"]),
        (FIRST, ref.framed({UP: entry(shape=[10**4000] * 30)}, bytes(64)), [UP, "no valid"]),
        (FIRST, ref.framed({UP: entry(shape=[1] * 10**5)}, bytes(64)), [UP, "no valid"]),
        (FIRST, ref.framed(b'{"a": ' + b"[" * 10**5), ["not valid JSON"]),
        (FIRST, ref.framed({UP: entry(8, 72)}, bytes(72)), [UP, "follows a gap"]),
        (FIRST, ref.framed(b"\xff{"), ["not valid JSON"]),
        (FIRST, b"\xff" * 64, ["header claims"]),
        (FIRST, b"version https://git-lfs.github.com/spec/v1\n", ["git lfs pull"]),
        (FIRST, ref.framed({}), [UP, "but it is not"]),
        (SECOND, ref.framed({UP: entry()}, bytes(64)), [UP, "holds this tensor too"]),
        ("extra.safetensors", ref.framed({"other": entry()}, bytes(64)), ["other", "does not list it"]),
        ("tokenizer.json", b"version https://git-lfs.github.com/spec/v1\n", ["LFS"]),
        (INDEX, index(**{UP: SECOND}), [UP, FIRST, f"puts it in {SECOND}"]),
        (INDEX, index(**{UP: f"../in/{FIRST}"}), [UP, "outside"]),
        (INDEX, index(other="gone.safetensors"), ["gone.safetensors", "missing"]),
        (INDEX, b"{}", ["weight_map"]),
        ("config.json", b"{", ["not valid JSON"]),
        ("config.json", b'{"model_type": "mamba"}', ["mamba", "qwen3_moe", "--layers up_proj"]),
        ("config.json", b'{"model_type": "qwen3", "num_hidden_layers": 2}', ["model.layers.1"]),
        ("config.json", b'{"quantization_config": {"quant_method": "awq"}}', ["already quantized (awq)"]),
        ("config.json", b'{"quantization_config": {"quant_method": "fp8"}}', ["weight_block_size"]),
        ("quant_model_description.json", b"{}", ["already quantized"]),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_damaged_file_is_named_before_anything_is_written(source, file, content, words):
    (source / file).write_bytes(content)
    message = refusal(source)
    assert [word for word in [file, *words] if word not in message] == []
    assert not (source.parent / "out").exists()


@pytest.mark.parametrize("dtype", ["BF16", "F16", "F32"])
@pytest.mark.parametrize("bad", [np.nan, -np.inf])
@pytest.mark.parametrize("name", [UP, NORM])
def test_values_that_are_not_finite(tmp_path, dtype, bad, name):
    values = np.zeros((3, 70))
    values[2, 69] = bad
    source = ref.save_model(tmp_path / "in", {UP: ref.noise(4, 8)} | {name: ref.rounded(dtype, values)})
    assert f"model.safetensors  {name}\n  This tensor holds NaN" in refusal(source)
    assert [path.name for path in (tmp_path / "out").rglob("*")] == ["UNFINISHED"]
    assert "unfinished" in refusal(tmp_path / "out", tmp_path / "again")


@pytest.mark.parametrize("ending", ["up_proj.weight", "norm.weight"])
def test_the_flawed_one_among_small_tensors_is_named(tmp_path, ending):
    tensors = {UP: ref.noise(4, 8)} | {f"model.layers.0.{n}.{ending}": ref.noise(2, 3) for n in range(9)}
    tensors[f"model.layers.0.5.{ending}"] = ref.rounded("BF16", [[np.inf, 0, 0], [0, 0, 0]])
    assert f"  model.layers.0.5.{ending}\n" in refusal(ref.save_model(tmp_path / "in", tensors))


@pytest.mark.parametrize("convert", [quantize, dequantize])
@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        ({UP: FP8[UP]}, "is missing"),
        (FP8 | {UP: ref.noise(4, 8)}, "has no F8_E4M3 tensor"),
        (FP8 | {UP: ref.as_stored("F8_E4M3", [[1, 0xFF]])}, "NaN"),
        (FP8 | {f"{UP}_scale_inv": ref.as_stored("F32", [[np.nan]])}, "NaN"),
        (FP8 | {f"{UP}_scale_inv": ref.as_stored("F32", [[3e38]])}, "infinite"),
        (FP8 | {f"{UP}_scale_inv": ref.as_stored("F32", [[1, 1]])}, "needs a scale of [1, 1]"),
        (FP8 | {f"{UP}_scale_inv": ref.as_stored("I8", [[1]])}, "The scale is I8"),
    ],
)
def test_damaged_fp8(tmp_path, convert, tensors, cause):
    message = refusal(ref.save_model(tmp_path / "in", tensors, **ref.fp8_config()), convert=convert)
    assert f"model.safetensors  {UP}" in message
    assert cause in message


@pytest.mark.parametrize(
    ("tensors", "cause"),
    [
        (FP8, "no quantization_config"),
        ({UP: ref.as_stored("I8", [[1]])}, "already quantized"),
        ({UP: ref.noise(8)}, "matrix"),
        ({UP: ref.Stored("BF16", (1, 2**20 + 1), bytes(2**21 + 2))}, "beyond the largest matrix"),
        ({NORM: ref.noise(8)}, "No tensor is named like"),
        ({"model.layers.0.mlp.experts.gate_up_proj": ref.noise(2, 8, 6)}, "hidden_size of 8"),
    ],
)
def test_tensors_that_cannot_be_quantized(tmp_path, tensors, cause):
    assert cause in refusal(ref.save_model(tmp_path / "in", tensors, hidden_size=8))


def test_a_missing_shard_is_noticed_without_an_index(source):
    (source / INDEX).unlink()
    (source / SECOND).unlink()
    assert f"{SECOND}\n  This shard is missing" in refusal(source)


def test_a_broken_link(source):
    (source / SECOND).unlink()
    (source / SECOND).symlink_to("gone")
    assert f"{SECOND}\n  This link points to gone" in refusal(source)


def test_wrong_arguments(source):
    assert "no such folder" in refusal(source.parent / "absent")
    assert "no FP8 tensor" in refusal(source, convert=dequantize)
    assert "1 or more" in refusal(source, threads=0)
    assert "Did you mean `float`" in refusal(source, mtp="flaot")
    assert "Did you mean `modelslim`" in refusal(source, format="msmodelslim")
    assert "Did you mean `up_proj`" in refusal(source, layers=["up_prj"])


def test_a_destination_that_is_not_free_is_left_alone(source, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/notes.txt").write_text("mine")
    (tmp_path / "alias").symlink_to(source)
    before = ref.contents(tmp_path)
    assert "such as notes.txt" in refusal(source)
    assert "inside the source" in refusal(source, tmp_path / "alias/w8a8")
    assert "not a folder" in refusal(source, tmp_path / "out/notes.txt")
    assert "Not a directory" in refusal(source, tmp_path / "out/notes.txt/below")
    assert ref.contents(tmp_path) == before


def test_free_space_is_checked_first(source, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    assert "10 bytes is free" in refusal(source)
    assert ref.contents(source.parent / "out") == {}


JSON = st.recursive(st.none() | st.integers(-1, 9) | st.floats() | st.sampled_from(["U8", ""]), st.lists, max_leaves=4)


@settings(deadline=None, database=None)
@given(JSON | st.fixed_dictionaries({"dtype": JSON, "shape": JSON, "data_offsets": JSON}))
def test_any_header_is_either_true_or_refused(tmp_path_factory, claimed):
    path = tmp_path_factory.getbasetemp() / "claimed.safetensors"
    path.write_bytes(ref.framed({"x": claimed}, bytes(4)))
    try:
        assert [tensor.size for tensor in read_header(path)] == [4]
    except JumarError as error:
        assert path.name in str(error)
