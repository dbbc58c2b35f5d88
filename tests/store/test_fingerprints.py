import os

import pytest
import yaml
from support.samples import model_files, save_files

SMOKE, REWARD = "config/recipes/smoke.yaml", "config/rewards/arithmetic.py"
FROM_TRAINING = {"train", "export", "quantize", "eval-trained", "eval-w8a8", "serve", "report"}


def changed(before, after):
    return {label for label in after if after[label] != before[label]}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        (SMOKE, "stack: cpu", "# why\nstack: 'cpu'  # because", set()),
        (SMOKE, "lr: 2e-5", "lr: 0.00002", set()),
        (SMOKE, "save_freq: 5", "save_freq: 1", set()),
        (REWARD, "import re\n", "import re  # for numbers\n\n\n", set()),
        (REWARD, "Half is for form", "One half is for form", set()),
        ("envs/cpu.lock", "verl==", "# the trainer\n\nverl==", set()),
        (
            "config/sites/local.yaml",
            "kind: local",
            "kind: ssh\nhosts: [a]\nmirrors: {pypi: x}\nvariables: {A: b}",
            set(),
        ),
        (SMOKE, "train:\n", "train:\n  variables: {WANDB_API_KEY: hunter2}\n", set()),
        (SMOKE, "lr: 2e-5", "lr: 3e-5", FROM_TRAINING),
        (REWARD, ") / 2", ") / 3", FROM_TRAINING | {"eval-base"}),
        (SMOKE, "held_out: 128", "held_out: 100", FROM_TRAINING | {"data", "eval-base"}),
        (SMOKE, "  max_tokens: 16", "  max_tokens: 17", {"eval-base", "eval-trained", "eval-w8a8", "report"}),
        ("envs/cpu.lock", "\nsix==", "\nsix==1!", FROM_TRAINING | {"env", "eval-base"}),
        ("config/sites/local.yaml", "kind: local", "environment: {kind: existing, python: /bin/python}", {"env"}),
    ],
)
def test_an_edit_changes_exactly_its_dependants(workspace, file, old, new, expected):
    before = workspace.keys("smoke")
    workspace.edit(file, old, new)
    assert changed(before, workspace.keys("smoke")) == expected


def test_the_order_of_keys_does_not_matter(workspace):
    before, path = workspace.keys("smoke"), workspace.root / SMOKE
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()), sort_keys=True))
    assert workspace.keys("smoke") == before


def test_recipes_share_what_they_have_in_common(workspace):
    workspace.recipe("twin", "extend: smoke")
    assert changed(workspace.keys("smoke"), workspace.keys("twin")) == {"report"}


def test_a_local_model_is_known_by_its_content_even_when_size_and_time_stay(workspace):
    folder = save_files(workspace.root / "model", model_files() | {"tokenizer.json": bytes(2 << 20)})
    workspace.recipe("mine", "extend: smoke\nmodel: {path: model}")
    before = workspace.keys("mine")
    folder.rename(folder := workspace.root / "模型")
    workspace.recipe("mine", "extend: smoke\nmodel: {path: 模型}")
    assert workspace.keys("mine") == before

    status = (path := folder / "tokenizer.json").stat()
    path.write_bytes(b"x" + bytes((2 << 20) - 1))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert "model" in changed(before, workspace.keys("mine"))


def test_fingerprints_stay_the_same_between_releases(workspace):
    """If this fails, every user's finished work would rerun after an upgrade."""
    workspace.write("envs/fixed.lock", "six==1.17.0\n")
    workspace.write("envs/fixed.yaml", "{accelerator: cpu, python: '>=3.11', lock: fixed.lock, server: transformers}")
    workspace.write(
        "reward.py", "def compute_score(solution_str, **_):\n    return len(f'{solution_str!r:>{3}}') / 2\n"
    )
    workspace.recipe(
        "fixed",
        "{stack: fixed, model: {hub: a/b}, data: {dataset: gsm8k}, reward: {file: reward.py},"
        " train: {overrides: {x: 1e-6}}, quantize: , evaluate: , serve: }",
    )
    assert workspace.keys("fixed")["report"] == "report/fixed-d3509f72f3e9ff8d"
