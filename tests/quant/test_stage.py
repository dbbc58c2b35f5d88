"""How a recipe's `quantize` section becomes steps and commands."""

import pytest
from support.project import manifest
from support.samples import model_files, save_files

from jumar.errors import JumarError
from jumar.quant.calibration import read_prompts
from jumar.quant.step import setup_for
from jumar.store.job import Job
from jumar.workflow.dispatch import run_job
from jumar.workflow.show import describe

from . import reference as ref

CLUSTER = "{kind: ssh, hosts: ['npu[1-3]'], interface: eth0, device: A3}"
CALIBRATED = "extend: smoke\nquantize: {method: calibrated, calibration: {stack: modelslim-cpu, %s}}"


def commands(plan, label):
    return next(stage["commands"] for stage in describe(plan)["stages"] if stage["step"] == label)


def test_hosts_share_a_conversion_without_changing_what_it_is(workspace):
    workspace.write("config/sites/three.yaml", CLUSTER)
    workspace.write("config/sites/one.yaml", CLUSTER.replace("[1-3]", "1"))
    shared, alone = (workspace.plan("deepseek_v32", site) for site in ("three", "one"))
    assert workspace.keys("deepseek_v32", "three") == workspace.keys("deepseek_v32", "one")
    for label in ("bf16", "quantize"):
        assert shared.steps[label].inputs["env"] is shared.steps["env"]
        assert [command["host"] for command in commands(shared, label)] == ["npu1", "npu2", "npu3"]
        assert "env" not in alone.steps[label].inputs


@pytest.mark.parametrize(
    ("recipe", "section", "format", "flag"),
    [
        ("qwen3_8b_fsdp", "{}", "modelslim", True),
        ("qwen3_8b_fsdp", "{format: compressed-tensors}", "compressed-tensors", False),
        ("qwen3_8b_cuda", "{}", "compressed-tensors", False),
    ],
)
def test_the_server_is_told_only_of_modelslims_format(workspace, recipe, section, format, flag):
    workspace.recipe("mine", f"extend: {recipe}\nquantize: {section}")
    plan = workspace.plan("mine")
    assert plan.steps["quantize"].settings["format"] == format
    assert ("--quantization" in commands(plan, "serve")[0]["argv"]) == flag


@pytest.mark.parametrize(("recipe", "mtp"), [("pangu_w8a8", "none"), ("pangu_w8a8_mtp", "mix")])
def test_pangu_runs_the_guides_script_in_the_vendors_stack(workspace, recipe, mtp):
    plan = workspace.plan(recipe, "ascend-cluster")
    [command] = commands(plan, "quantize")
    python, script, *options = command["argv"]
    env = plan.steps["env-calibration"].folder(plan.setup.results)
    assert (python, script) == (f"{env}/venv/bin/python", f"{command['cwd']}/quant_pangu_ultra_moe_w8a8.py")
    assert options[2:] == ["--dynamic", f"--quant_mtp={mtp}"]
    stacks = {label: setup_for(plan.setup, step).stack.name for label, step in plan.steps.items()}
    assert [label for label, name in stacks.items() if name != "ascend-pangu"] == [
        "source-msit-calibration",
        "env-calibration",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("extend: qwen3_8b_cuda\nquantize: {format: modelslim}", "only vllm-ascend"),
        ("extend: smoke\nquantize: {method: calibrated}", "stack: modelslim-cpu"),
        ("extend: smoke\nquantize: {method: calibrated, format: compressed-tensors}", "only the `modelslim`"),
        (CALIBRATED % "script: msit/quant.py", "no source `msit`"),
        (CALIBRATED % "prompts: Snakefle", "Did you mean `Snakefile`"),
    ],
)
def test_a_section_that_cannot_work_is_refused_when_planned(workspace, text, words):
    workspace.recipe("mine", text)
    with pytest.raises(JumarError, match=rf"(?s)mine.yaml:2.*{words}"):
        workspace.plan("mine")


def test_prompts_count_by_their_text_however_they_are_saved(workspace):
    def plan(name, data):
        (workspace.root / name).write_bytes(data)
        workspace.recipe("mine", CALIBRATED % f"prompts: {name}")
        return workspace.plan("mine")

    saved = {
        "a.txt": "\ufeff7\r\n\r\n你好\r\n",
        "b.JSON": '["7", "", "你好"]',
        "c.jsonl": '{"Prompt": "7"}\n\n{"inputs_pretokenized": "你好"}',
    }
    keys = set()
    for name, text in saved.items():
        planned = plan(name, text.encode())
        assert read_prompts(planned.setup) == ["7", "你好"]
        keys.add(planned.steps["quantize"].key)
    assert len(keys) == 1
    assert plan("a.txt", b"other").steps["quantize"].key not in keys
    bad = {"UTF-8": "你好".encode("gbk"), "d.jsonl:2": b'"a"\n7', "no prompt": b"\n", "valid JSON": b"[" * 10**5}
    for words, data in bad.items():
        with pytest.raises(JumarError, match=words):
            plan("d.jsonl", data)


def test_a_path_that_modelslim_refuses_is_named_before_it_starts(workspace):
    save_files(workspace.root / "model", model_files())
    workspace.recipe("mine", "stack: cpu\nmodel: {path: model}\n" + CALIBRATED.partition("\n")[2] % "arguments: []")
    workspace.build("mine", "model")
    plan = workspace.plan("mine")
    with pytest.raises(JumarError, match=r"(?s)results.*ModelSlim refuses any path"):
        run_job(Job(plan.steps["quantize"], plan.setup))


def test_the_report_has_the_error_of_each_layer(workspace):
    ref.save_model(workspace.root / "model", ref.whole_model(), model_type="deepseek_v3")
    workspace.recipe("mine", "stack: ascend-vllm018\nmodel: {path: model}\nquantize:\n")
    page, folder = (workspace.build("mine", "report") / "report.html").read_text(), workspace.build("mine", "quantize")
    layers = ref.load_json(folder / "quantization_error.json")["layers"]
    assert len(layers) == 5
    for row in layers:
        assert f"<code>{row['layer']}</code></td><td>{row['error']:.2%}" in page
    assert manifest(folder)["details"]["checked_for_vllm_ascend"] == "0.18.0"
