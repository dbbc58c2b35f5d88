import re
import runpy

import jsonschema
import pytest
import yaml
from support.project import ROOT

from jumar.config.json_schema import KINDS, schema_of

FILES = {"recipe": "config/recipes", "site": "config/sites", "stack": "envs"}
STALE = "Run `python scripts/reference.py`."


@pytest.fixture(scope="module")
def complaints():
    validators = {kind: jsonschema.Draft7Validator(schema_of(kind)) for kind in KINDS}
    return lambda kind, text: [e.message for e in validators[kind].iter_errors(yaml.load(text, yaml.CSafeLoader))]


@pytest.mark.parametrize("kind", KINDS)
def test_the_stored_schema_is_current_and_takes_every_shipped_file(kind, complaints, command):
    jsonschema.Draft7Validator.check_schema(schema_of(kind))
    assert (ROOT / f"schemas/{kind}.json").read_text() == command("schema", kind), STALE
    found = {path.name: complaints(kind, path.read_bytes()) for path in ROOT.glob(f"{FILES[kind]}/*.yaml")}
    assert len(found) > 3
    assert not any(found.values()), found


def test_the_reference_is_current_and_explains_every_key():
    page = runpy.run_path(str(ROOT / "scripts/reference.py"))["reference"]()
    assert (ROOT / "docs/reference.md").read_text() == page, STALE
    assert not [
        line for line in page.partition("## Commands")[0].splitlines() if re.search(r"(?<!section \|  )\|  \|$", line)
    ]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("recipe", "{extend: 配方, quantize: false, serve: null, evaluate: true, reward: {function: f}}"),
        ("recipe", "{extend: a, train: {variables: {A: 1, B: true, C: 0.5}, overrides: {a: {b: [1]}}}}"),
        ("recipe", "{extend: a, data: {file: a.csv, test_file: [b.csv], test: {dataset: gsm8k}, keep: overlap}}"),
        ("stack", "{extend: a, verl: 0.9, sources: {verl: {ref: 1234567}}}"),
    ],
)
def test_what_jumar_takes_is_not_marked(complaints, kind, text):
    assert complaints(kind, text) == []


@pytest.mark.parametrize(
    ("kind", "text", "word"),
    [
        ("recipe", "{extend: a, trian: {}}", "trian"),
        ("recipe", "{extend: a, train: {node: 2}}", "'node' was unexpected"),
        ("recipe", "{extend: a, train: {nodes: 0}}", "minimum"),
        ("recipe", "{extend: a, quantize: {method: dynamik}}", "dynamik"),
        ("recipe", "{extend: a, data: {test: {datset: gsm8k}}}", "datset"),
        ("recipe", "{model: {hub: a/b}}", "'stack' is a required"),
        ("recipe", "{stack: a, model: {hub: a/b}, reward: {function: f}}", "'file' is a required"),
        ("site", "{mirrors: {pipy: x}}", "pipy"),
        ("site", "{hosts: npu01}", "array"),
        ("stack", "{extend: a, sources: {verl: {patchs: []}}}", "patchs"),
        ("stack", "{extend: a, sources: {verl: {patches: [{source: b}]}}}", "'path' is a required"),
    ],
)
def test_a_mistake_is_marked(complaints, kind, text, word):
    assert word in "".join(complaints(kind, text))
