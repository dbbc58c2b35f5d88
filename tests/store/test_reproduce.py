import hashlib
import json
import shutil

import pytest
from store.finishing import COMMIT, finish, plans
from support.project import manifest
from support.samples import model_files, save_files

from jumar.errors import JumarError
from jumar.store.files import read_json
from jumar.store.job import RESOLVED, Job, Outcome, execute
from jumar.workflow.snapshot import take_snapshot

MINE = "config/recipes/mine.yaml"
PATCH = "Why.\n--- a/x\n+++ b/x\n@@ -1 +1 @@\n-a\n+é\n"


def keys(root, recipe="mine"):
    return [step.key for plan in plans(root, recipe) for step in plan.steps.values()]


@pytest.fixture
def theirs(tmp_path):
    return tmp_path / "同事's"


@pytest.fixture
def handed(own, tmp_path):
    """Only the manifest of one step reaches the colleague."""
    return lambda label, recipe="mine": shutil.copy(
        finish(own.root, recipe, only=label if recipe == "mine" else None)[label] / "manifest.json", tmp_path
    )


def test_a_manifest_alone_gives_the_same_steps(own, handed, theirs, command, tmp_path):
    (outside := tmp_path / "题目.csv").write_bytes("question,answer\n一加一,2\n".encode("gb18030"))
    own.write("patches/own/x.patch", PATCH)
    own.write("envs/base.yaml", (own.root / "envs/own.yaml").read_text())
    own.write(
        "envs/own.yaml", "extend: base\nsources: {x: {git: 'git://a/x', ref: main, patches: [{path: own/x.patch}]}}"
    )
    own.write("envs/量化.yaml", "extend: base")
    own.write("prompts.txt", "One.\n")
    own.recipe("base", (own.root / MINE).read_text())
    own.recipe(
        "mine",
        f"""
        extend: base
        data: {{file: {outside}, encoding: gb18030, system: "two\\nlines: # no"}}
        reward: {{kwargs: {{a: "1e-6", b: 1e-6, c: 007, d: "null", e: null, f: [no, "true", ''], "1": 1_000}}}}
        quantize: {{method: calibrated, calibration: {{stack: 量化, prompts: prompts.txt}}}}
        evaluate: false
        """,
    )
    assert "&& snakemake export_mine" in command("reproduce", handed("export"), theirs)
    expected = keys(own.root)
    outside.unlink()
    assert keys(theirs) == expected
    assert (theirs / "patches/own/x.patch").read_text() == PATCH
    assert (theirs / "Snakefile").exists()


def test_branches_are_fetched_as_they_were_resolved_even_after_the_download_is_gone(own, theirs, command):
    own.edit(MINE, "hub: a/b", "hub: a/b, dequantize: true")
    shutil.rmtree(finish(own.root, "mine", only="model")["download"])
    [plan] = plans(own.root, "mine")
    execute(job := Job(plan.steps["eval-base"], plan.setup, snapshot=take_snapshot(plan)), lambda _: Outcome())
    command("reproduce", job.folder, theirs)
    [plan] = plans(theirs, "mine")
    execute(job := Job(plan.steps["download"], plan.setup), lambda job: Outcome(read_json(job.folder / RESOLVED)))
    assert manifest(job.folder)["details"] == {"huggingface": COMMIT}


def test_large_files_are_named_with_their_checksums_and_checked_once_brought(own, handed, theirs, command):
    files = save_files(own.root / "model", model_files())
    rows = own.write("rows.csv", "question,answer\n" + "a,b\n" * 70_000).read_bytes()
    own.edit(MINE, "hub: a/b", "path: model")
    own.edit(MINE, "dataset: arithmetic", "file: rows.csv")
    arguments = ["reproduce", handed("train"), theirs, "--json"]
    bring = {file["path"]: file["checksum"] for file in command(*arguments, code=1)["bring"]}
    assert bring.pop(str(theirs / "rows.csv")) == f"sha256:{hashlib.sha256(rows).hexdigest()}"
    assert set(bring) == {str(theirs / "model" / name) for name in model_files()}

    shutil.copytree(files, theirs / "elsewhere")
    (theirs / MINE).write_text((theirs / MINE).read_text().replace("path: model", "path: elsewhere"))
    (theirs / "rows.csv").write_bytes(rows.replace(b"a,b", b"a,c"))
    assert [file["flaw"] for file in command(*arguments, code=1)["bring"]] == ["differs"]
    (theirs / "rows.csv").write_bytes(rows)
    assert command(*arguments)["command"] == "snakemake train_mine"


def test_no_secret_and_nothing_of_the_site_is_recorded(own, theirs, command):
    token = "hf_" + "a1" * 17
    own.site("local", variables={"A": "of-the-site"}, mirrors={"pypi": "https://of-the-site.invalid"})
    own.edit(MINE, "train:\n", "train:\n  variables: {WANDB_API_KEY: hunter2, P: 'http://me:hunter2@a.invalid'}\n")
    own.edit("envs/own.yaml", "lock:", "sources: {x: {git: 'https://me:hunter2@a.invalid/x', ref: v1}}, lock:")
    folder = finish(own.root, "mine", only="train")["train"]
    assert len(command("reproduce", folder, theirs, "--json")["withheld"]) == 2
    assert keys(theirs) == keys(own.root)
    own.edit(MINE, "reward.py", "reward.py, kwargs: {eos_token: <eos>}")
    own.write("reward.py", f"def compute_score(**_):\n    return '{token}'\n")
    snapshot = take_snapshot(plans(own.root, "mine")[0])
    recorded = json.dumps([manifest(folder), snapshot])
    assert not [text for text in ("hunter2", "of-the-site", token, own.root.parent.name) if text in recorded]
    assert (list(snapshot["bring"]), "<eos>" in recorded) == (["reward.py"], True)


def test_a_sweep_and_each_of_its_runs(own, handed, theirs, command):
    own.write("other.py", "def compute_score(**_):\n    return 2\n")
    own.recipe(
        "many",
        "extend: mine\nquantize: false\nevaluate: false\n"
        "sweep: {overrides: {x.lr: [1e-5]}, settings: {reward.file: [reward.py, other.py]}}",
    )
    command("reproduce", handed("report", "many"), theirs)
    assert keys(theirs, "many") == keys(own.root, "many")
    name = plans(own.root, "many")[1].setup.recipe.name
    assert f"snakemake train_{name}" in command("reproduce", own.root / "results" / name / "train", theirs / "one")


def test_an_edit_is_kept_and_named(own, handed, theirs, command):
    command("reproduce", file := handed("train"), theirs)
    (theirs / "reward.py").write_text("def compute_score(**_):\n    return 2\n")
    with pytest.raises(JumarError, match=r"first at the step `train`.\n  reward.py was edited"):
        command("reproduce", file, theirs)
    with pytest.raises(JumarError, match="holds other files"):
        command("reproduce", file, own.root)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version": 1', '"format_version": 2', "newer release"),
        ('"reward.py": {', '"../reward.py": {', "no file of a project"),
        ('"bring": {}', '"bring": 3', "snapshot.bring"),
        ("{", "[", "not a whole manifest"),
    ],
)
def test_a_bad_manifest_is_refused_before_anything_is_written(own, theirs, command, old, new, message):
    file = finish(own.root, "mine", only="env")["env"] / "manifest.json"
    file.write_text(file.read_text().replace(old, new, 1))
    with pytest.raises(JumarError, match=message):
        command("reproduce", file, theirs)
    assert not theirs.exists()
