"""A model's files: config.json, the index, safetensors headers, chat templates and checksum lists."""

import json
from pathlib import Path

import numpy
import safetensors
import safetensors.numpy
from hypothesis import example
from hypothesis import strategies as st
from support.project import ROOT
from support.samples import model_files

from jumar.config.project import Project
from jumar.config.setup import load_setup
from jumar.models.plan import plan_download
from jumar.preflight.model import known_models
from jumar.preflight.prompts import NoTokenizer, prompt_lengths
from jumar.quant.checkpoint import read_checkpoint
from jumar.quant.lookups import check_lookups
from jumar.quant.plan import plan_w8a8
from jumar.quant.shard import read_header
from jumar.store.checksums import SUMS, read_sums, sums_text
from parsers.inputs import JSON, REFUSED, TEXT, altered, damaged, folder_with, outcome, target
from parsers.test_overrides import RUN, checked

ROPE = {"rope_scaling": {"factor": 4.0, "original_max_position_embeddings": 64}, "mlp_only_layers": [0]}
CONFIGS = [config | ROPE for config in known_models().values()]
LLAMA = {"num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4, "vocab_size": 100}
FILES = model_files(num_nextn_predict_layers=0, hidden_size=64, quantization_config=None)
DOCUMENTS = {name: json.loads(FILES[name]) for name in FILES if name.endswith(".json")}
SHARD = safetensors.numpy.save({"a": numpy.zeros((2, 3), "float32"), "b": numpy.zeros(2, "int8")}, {"format": "pt"})
TOKENIZER = {
    "chat_template": [{"name": "default", "template": "{{ messages[0].content }}"}],
    "eos_token": {"content": "e"},
}


@target(altered([*CONFIGS, LLAMA]), st.sampled_from(["dp", "megatron"]), examples=10)
@example(LLAMA | {"hidden_size": 2}, "dp")
@example(CONFIGS[0] | {"rope_scaling": {"factor": 2.0, "original_max_position_embeddings": 10**400}}, "dp")
def test_any_config_json_is_judged_or_refused(config, engine):
    verdict = checked([f"model_engine={engine}", *RUN], {"config.json": json.dumps(config)})
    assert (verdict is REFUSED) != isinstance(config, dict)


@target(altered([DOCUMENTS]), examples=15)
@example(DOCUMENTS | {"model.safetensors.index.json": {"weight_map": [1]}})
def test_any_model_folder_is_planned_or_refused(documents):
    changed = {
        name: json.dumps(documents[name]) for name in DOCUMENTS if isinstance(documents, dict) and name in documents
    }
    files = {f"model/{name}": body for name, body in (FILES | changed).items()}
    project = {"config/recipes/r.yaml": "{stack: cpu, model: {path: model}}", "config/sites/s.yaml": ""}
    with folder_with(files | project) as root:
        Path("envs").symlink_to(ROOT / "envs")
        outcome(plan_download, load_setup(Project(root), "r", Project(root).site("s")))
        outcome(lambda: check_lookups(plan_w8a8(read_checkpoint(Path("model")), "drop", "modelslim"), None))


@target(damaged([SHARD], ["F32", "I8", "24", "__metadata__", "null", "1e1", "-0"]) | st.just(SHARD), examples=30)
def test_a_header_reads_as_in_safetensors(data):
    with folder_with({"s.safetensors": data}):
        tensors = outcome(read_header, Path("s.safetensors"))
    try:
        expected = {name: (each["dtype"], each["shape"], each["data"]) for name, each in safetensors.deserialize(data)}
    except safetensors.SafetensorError:
        return  # it also reads the metadata, which Jumar does not need
    assert {t.name: (t.dtype, list(t.shape), data[t.offset : t.offset + t.size]) for t in tensors} == expected


@target(
    altered([TOKENIZER], JSON | st.sampled_from(["{{ 1 / 0 }}", "{% for %}", "{{ ''.__class__.x }}"])),
    st.none() | st.binary(max_size=3),
)
@example(TOKENIZER, None)
def test_any_chat_template_is_used_or_named_as_unusable(config, own):
    files = {"tokenizer.json": "{}", "tokenizer_config.json": json.dumps(config)}
    with folder_with(files | ({"chat_template.jinja": own} if own else {})) as folder:
        try:
            assert len(prompt_lengths([[{"role": "user", "content": "a"}]], folder, {}, None, 10_000)) == 1
        except NoTokenizer:
            assert config != TOKENIZER or own


@target(
    st.dictionaries(
        TEXT.map(lambda name: f"f{name}".replace("\n", "")), st.binary(min_size=16, max_size=16), min_size=1
    )
)
def test_a_checksum_list_reads_back(files):
    sums = {name.replace("/", "_"): f"xxh128:{value.hex()}" for name, value in files.items()}
    with folder_with({SUMS: sums_text(sums)}) as folder:
        assert read_sums(folder) == {folder / name: value for name, value in sums.items()}


@target(damaged([f"{'0' * 32}  a.json\n{'f' * 32}  b/c d\n"]))
def test_any_checksum_list_is_read_whole_or_refused(data):
    with folder_with({SUMS: data}) as folder:
        if (sums := outcome(read_sums, folder)) is not REFUSED:
            assert 0 < len(sums) <= len(data.splitlines())
