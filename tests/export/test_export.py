import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from quant import reference as ref
from support.project import ROOT, manifest

from jumar.errors import JumarError
from jumar.store.job import Job, Outcome, execute
from jumar.workflow.dispatch import run_job

HERE = Path(__file__).parent
EXPERT = "model.layers.0.mlp.experts.1.up_proj.weight"
CONFIG = {"model_type": "deepseek_v3", "num_hidden_layers": 1, "num_nextn_predict_layers": 1}
RECIPE = """
extend: smoke
model: {hub: null, path: model, config: %s}
train: {config_name: ppo_megatron_trainer}
waive: [unknown-key]  # the stack's own settings are FSDP's
"""


def export(workspace, write_checkpoint):
    """The real export stage, after a training stage that only calls `write_checkpoint`."""
    plan = workspace.plan("mine")

    def train(job):
        write_checkpoint(job.folder / "last")
        return Outcome({"checkpoint": "last", "steps": 3})

    workspace.build("mine", "model")
    execute(Job(plan.steps["train"], plan.setup), train)
    run_job(job := Job(plan.steps["export"], plan.setup))
    return job.folder


def export_saved(workspace, tensors, edits="{}", place="huggingface", **config):
    ref.save_model(workspace.root / "model", ref.whole_model(2), **CONFIG | config)
    (workspace.root / "model/modeling_x.py").write_text("code")
    workspace.recipe("mine", RECIPE % edits)
    return export(workspace, lambda folder: ref.save_model(folder / "actor" / place, tensors, **CONFIG | config))


@pytest.mark.parametrize(
    ("layers", "edits", "place"),
    [(2, "{}", "huggingface"), (1, "{}", "model/huggingface"), (1, "{num_nextn_predict_layers: 0}", "huggingface")],
)
def test_the_result_says_what_became_of_the_prediction_layer(workspace, layers, edits, place):
    folder = export_saved(workspace, ref.whole_model(layers), edits, place)
    assert ref.load_tensors(folder) == ref.whole_model(layers)
    assert ref.load_json(folder / "config.json")["num_nextn_predict_layers"] == layers - 1
    assert manifest(folder)["details"]["mtp_tensors_removed"] == (2 - layers) * 13
    assert (folder / "modeling_x.py").read_text() == "code"


def test_stacked_experts_a_tied_head_and_another_float_type_are_no_fault(workspace):
    tensors = {
        name: tensor for name, tensor in ref.whole_model().items() if "experts" not in name and "head" not in name
    }
    tensors["model.layers.0.mlp.experts.gate_up_proj"] = ref.noise(2, 16, 8)
    tensors["model.layers.0.mlp.experts.down_proj"] = ref.noise(2, 8, 8, dtype="F32")
    assert manifest(export_saved(workspace, tensors, tie_word_embeddings=True))["details"]["retyped"] == {
        "BF16 to F32": 2
    }


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({EXPERT: None}, f"{EXPERT}\n  The export lacks"),
        ({"lm_head.weight": None}, "lm_head.weight\n  The export lacks"),
        ({"lm_head.weight": ref.noise(128, 8)}, "[128, 8], and [8, 8] in the starting model"),
        ({EXPERT: ref.as_stored("I64", [[0] * 8] * 8)}, "I64, and BF16"),
        ({"decoder.final_layernorm.weight": ref.noise(8)}, "no such tensor"),
        ({"model.layers.1.mlp.gate.weight": ref.noise(8, 8)}, "12 of 28"),
    ],
)
def test_an_export_that_differs_from_the_starting_model_is_refused(workspace, changes, words):
    with pytest.raises(JumarError) as caught:
        export_saved(workspace, {name: tensor for name, tensor in (ref.whole_model() | changes).items() if tensor})
    assert words in str(caught.value)
    assert not list(workspace.root.glob("results/store/export/*/config.json"))


@pytest.mark.full
def test_a_moe_model_comes_back_from_real_megatron_through_the_saver_and_the_merger(workspace, stack_python, tmp_path):
    packages = ref.install(tmp_path / "packages", "megatron-core==0.16.1", "mbridge==0.15.1", "einops==0.8.2")
    variables = {
        "PYTHONPATH": f"{packages}:{HERE}:{ROOT / 'src'}",
        "VERL_USE_EXTERNAL_MODULES": "jumar.runtime.verl_cpu,megatron_on_cpu",
        "VERL_PLATFORM": "cpu",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    site = {"environment": {"kind": "existing", "python": str(stack_python)}, "variables": variables}
    workspace.write("config/sites/local.yaml", yaml.safe_dump(site))

    def trainer(*arguments):
        subprocess.run([stack_python, HERE / "megatron_trainer.py", *arguments], env=os.environ | variables, check=True)

    trainer("make", workspace.root / "model")
    workspace.recipe("mine", RECIPE % "{num_nextn_predict_layers: 0}")
    trainer("save", workspace.build("mine", "model"), tmp_path)
    original = ref.load_tensors(workspace.root / "model")
    trained = {name: (-tensor.values).tolist() for name, tensor in original.items() if ".layers.3." not in name}

    for kind, made_by in {"bridge": "saver", "distributed": "merger"}.items():
        for stage in ("train", "export"):
            shutil.rmtree(workspace.root / "results/store" / stage, ignore_errors=True)
        folder = export(workspace, lambda last, kind=kind: shutil.copytree(tmp_path / kind, last))
        details = manifest(folder)["details"]
        assert (details["made_by"], details["mtp_tensors_removed"]) == (made_by, len(original) - len(trained))
        assert {name: tensor.values.tolist() for name, tensor in ref.load_tensors(folder).items()} == trained
        assert (folder / "tokenizer_config.json").exists()
