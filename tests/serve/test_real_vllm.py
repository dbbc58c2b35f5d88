"""Pangu's recipe on two ssh hosts, with its own vLLM release and a real model. Only the device is a stand-in."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from support.hosts import bare_hosts, require, start_sshd
from support.project import ROOT, Workspace

from .running import serving, shell, without_key

pytestmark = pytest.mark.full

NOT_ON_CPU = ("torch", "sympy", "ray", "cmake", "numba", "llvmlite", "#")
PLUGIN = {
    "cpu_device-0.dist-info/METADATA": "Metadata-Version: 2.1\nName: cpu_device\nVersion: 0\n",
    "cpu_device-0.dist-info/entry_points.txt": "[vllm.platform_plugins]\ncpu_device = cpu_plugin:register\n",
    "cpu_plugin.py": "def register():\n    return 'cpu_device.Cpu'\n",
}
RECIPE = """
extend: pangu_bf16
stack: vllm-on-cpu
waive: [engine-experts]
model: {path: %s, hub: null}
serve:
  nodes: 2
  devices_per_node: 2
  replicas_per_node: 2
  arguments:
    hf-overrides: {num_experts: 2}  # vLLM refuses expert parallelism without experts
  variables: {VLLM_ALLOW_LONG_MAX_MODEL_LEN: 1}
  request: {max_tokens: 12}
"""


def write_stack(workspace):
    def pins(name):
        return (ROOT / "envs" / name).read_text().splitlines()

    kept = [pin for pin in pins("ascend-pangu.lock") if not pin.startswith(NOT_ON_CPU)]
    kept += [pin for pin in pins("cpu.lock") if pin.startswith(("torch==", "sympy=="))]
    workspace.write("envs/vllm-on-cpu.lock", "\n".join(kept))
    for name, text in PLUGIN.items():
        workspace.write(f"plugin/{name}", text)
    shutil.copy(Path(__file__).with_name("cpu_device.py"), workspace.root / "plugin")
    pangu = yaml.safe_load((ROOT / "envs/ascend-pangu.yaml").read_text())
    stack = {key: pangu[key] for key in ("python", "server", "variables")} | {
        "accelerator": "cpu",
        "lock": "vllm-on-cpu.lock",
        "sources": {"vllm": pangu["sources"]["vllm"]},
        "search_paths": {"PYTHONPATH": [str(workspace.root / "plugin")]},
    }
    workspace.write("envs/vllm-on-cpu.yaml", json.dumps(stack))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, smol_model):
    require("sshd", "ssh", "curl")
    folder = tmp_path_factory.mktemp("vllm")
    write_stack(workspace := Workspace.copy_to(folder / "project"))
    workspace.recipe("pangu", RECIPE % json.dumps(str(smol_model)))
    workspace.snakemake("env_pangu", "model_pangu")
    with bare_hosts(folder / "ssh", 2) as (workspace.prefix, hosts):
        site = start_sshd(folder / "ssh", hosts)
        workspace.site("two", **site)
        workspace.site("full", **site, variables={"FULL_HOST": "npu2"})
        yield workspace, hosts


def test_a_headless_rank_that_dies_while_loading_is_diagnosed(cluster):
    workspace, hosts = cluster
    said = workspace.snakemake("--profile", "full", "serve_pangu", code=1)
    assert "The server failed while loading (" in said
    assert "The first error, on npu2" in said
    assert "NPU out of memory" in said
    assert not [process for host in hosts for process in host.processes("python")]


def test_the_check_passes_with_answers_from_both_hosts(cluster):
    workspace, hosts = cluster
    workspace.snakemake("--profile", "two", "serve_pangu")
    folder = workspace.root / "results/pangu/serve"
    result = json.loads((folder / "check.json").read_text())
    assert [check["name"] for check in result["checks"] if check["passed"]][-2:] == ["answers", "sampling"]
    logs = {host.name: max(folder.glob(f"logs/*/{host.name}/server.log")).read_text() for host in hosts}
    assert (
        "Launching 2 data parallel engine(s) in headless mode, with head node address tcp://192.0.2.1:" in logs["npu2"]
    )
    assert all("A request with" in text for text in logs.values())
    assert "extra_args={'top_n_sigma': 0.05}" in "".join(logs.values())
    assert not [process for host in hosts for process in host.processes("python")]


def test_the_key_also_guards_the_paths_that_vllm_leaves_open(cluster):
    workspace, _ = cluster
    workspace.recipe("single", "extend: pangu\nserve: {nodes: 1, devices_per_node: 1, replicas_per_node: 1}\n")
    with serving(workspace, "single", "--site", "two") as (server, offer):
        assert "Paris" in shell(workspace, offer["curl"])
        other_path = offer["curl"].replace("/v1/chat/completions", "/invocations")
        assert "Paris" in shell(workspace, other_path)
        assert "Unauthorized" in shell(workspace, without_key(other_path))
        workspace.run("jumar", "stop", "single", "--site", "two")
        assert server.wait() == 0
