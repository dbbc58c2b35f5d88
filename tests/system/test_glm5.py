"""The whole `train_glm5` graph, through its profile, on two hosts with real ssh and Ray.

Git hosts and hubs are small local ones. CANN, torch_npu and verl's trainer are stand-ins, and the lock is cut to Ray.
"""

import json
import os
import pickle
import platform
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import yaml
from support.hosts import INTERFACE, bare_hosts, require, start_sshd
from support.npu import write_npu_tools
from support.project import ROOT, manifest
from support.samples import dapo_rows, model_files, parquet
from support.sources import commit, git, one_line_patch, package

from jumar.bundle.wheelhouse import collect_wheels
from jumar.config.project import Project
from jumar.envs.lock import write_lock
from jumar.runtime.pip_settings import read_pip_config, uv_settings

pytestmark = pytest.mark.slow

STACK = Project(ROOT).stack("ascend-glm5").value
TOO_SMALL = "[device-grid, expert-grid, rollout-grid, model-shape]"  # two hosts, and a model without dimensions
BUILD_RECORD = """
with open(os.environ["RECORD"] + ".builds", "a") as record:
    print("%s", os.environ["CANN_SOURCED"], os.environ.get("VLLM_TARGET_DEVICE"), file=record)
"""


def original_of(patch):
    """The file that one of our patches changes, as far as the patch shows it."""
    header, hunk = patch.read_text().split("\n@@", 1)
    return {
        re.search(r"\+\+\+ b/(.*)", header)[1]: "".join(
            line[1:] for line in hunk.splitlines(True)[1:] if line[0] in " -"
        )
    }


def make_upstreams(hosting):
    """Returns the pins that must change: no local commit can have an upstream commit's full hash."""
    files = {name: package(name.replace("-", "_"), on_build=BUILD_RECORD % name) for name in STACK.sources}
    files["megatron"] |= {"megatron/core/__init__.py": ""}
    files["megatron-bridge"] |= {"src/megatron/bridge/__init__.py": "import megatron.core"}
    files["mindspeed"] |= {"mindspeed/megatron_adaptor.py": ""}
    files["verl"] |= {"verl/trainer/main_ppo.py": Path(__file__).with_name("glm5_trainer.py").read_text()}
    for name, source in STACK.sources.items():
        for patch in source.patches:
            if patch.source:
                files[name]["patched"] = "no\n"
                files[patch.source][patch.path] = one_line_patch("patched", "no", "yes")
            else:
                files[name] |= original_of(ROOT / "patches" / patch.path)
    pins = {}
    for name, source in STACK.sources.items():
        head = commit(folder := hosting / source.git.removeprefix("https://"), files[name])
        if source.ref.startswith("refs/"):
            git(folder, "update-ref", source.ref, head)
        else:
            pins[name] = {"ref": head[: len(source.ref)]}
    return pins


def make_cann(home):
    files = {
        "ascend-toolkit/set_env.sh": f"export CANN_SOURCED=toolkit PYTHONPATH={home}/python:$PYTHONPATH\n",
        "nnal/atb/set_env.sh": "export CANN_SOURCED=$CANN_SOURCED+atb\n",
        f"cann/{platform.machine()}-linux/ascend_toolkit_install.info": "version=8.5.1\n",
        "driver/version.info": "Version=25.3.rc1\n",
        "python/torch.py": "",
        "python/torch_npu.py": "",
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)


def make_wheelhouse(workspace, wheels):
    lock, config = workspace.root / "envs/ray.lock", read_pip_config()
    ray = next(line for line in (ROOT / "envs" / STACK.lock).read_text().splitlines() if line.startswith("ray=="))
    only_ray = STACK.model_copy(update={"packages": [ray.replace("ray", "ray[default]")], "package_overrides": []})
    write_lock(only_ray, lock, uv_settings(config))
    assert (
        collect_wheels(lock.read_text().splitlines(), platform.machine(), sys.version_info[:2], [config], wheels) == []
    )


def test_train_glm5_runs_from_sources_to_a_checkpoint(workspace, tmp_path):
    require("sshd", "ssh")
    if sys.version_info[:2] != (3, 11):
        pytest.skip("the stack needs Python 3.11")
    pins = make_upstreams(tmp_path / "git")
    make_cann(tmp_path / "Ascend")
    make_wheelhouse(workspace, tmp_path / "wheels")
    small = {"extend": "ascend-glm5", "packages": [], "lock": "ray.lock", "sources": pins}
    workspace.write("envs/small.yaml", yaml.safe_dump(small))
    workspace.edit("config/recipes/glm5.yaml", "stack: ascend-glm5", f"stack: small\nwaive: {TOO_SMALL}")
    workspace.edit("config/recipes/glm5.yaml", "nodes: 32", "nodes: 2")
    workspace.variables = {"PIP_NO_INDEX": "true", "PIP_FIND_LINKS": str(tmp_path / "wheels")}
    repositories = {
        "zai-org/GLM-5": model_files(2, stored_layers=3, num_nextn_predict_layers=1),
        "BytedTsinghua-SIA/DAPO-Math-17k": {"data/dapo-math-17k.parquet": parquet(dapo_rows(400))},
    }
    (tmp_path / "hub").write_bytes(pickle.dumps(repositories))

    def path_of(host):
        return f"{write_npu_tools(tmp_path / host.name, 16, host=int(host.name[3:]), chips=2)}:{os.defpath}"

    with bare_hosts(tmp_path / "ssh", 2) as (workspace.prefix, hosts):
        site = yaml.safe_load((ROOT / "config/sites/ascend-cluster.yaml").read_text()) | {
            **start_sshd(tmp_path / "ssh", hosts, path_of),
            "interface": INTERFACE,
            "architecture": platform.machine(),
            "ascend_home": str(tmp_path / "Ascend"),
            "environment": {"python": str(Path(sys.executable).resolve())},
            "mirrors": {"git": {"https://": f"{tmp_path}/git/"}, "huggingface": "http://127.0.0.1:8000"},
            "variables": {"RECORD": str(tmp_path / "record")},
        }
        workspace.write("config/sites/ascend-cluster.yaml", yaml.safe_dump(site))
        shown = json.loads(workspace.run("jumar", "show", "glm5", "--site", "ascend-cluster", "--json").stdout)
        with workspace.start(
            "python", ROOT / "tests/support/hub.py", "8000", tmp_path / "hub", stdout=subprocess.PIPE
        ) as hub:
            try:
                hub.stdout.readline()
                workspace.snakemake("--profile", "ascend-cluster", "train_glm5")
            finally:
                hub.terminate()
        assert not [
            p for p in psutil.process_iter(["cmdline"]) if str(workspace.root) in " ".join(p.info["cmdline"] or [])
        ]
        assert "Nothing to be done" in workspace.snakemake("--profile", "ascend-cluster", "train_glm5")

    env = (workspace.root / "results/glm5/env").resolve()
    builds = (tmp_path / "record.builds").read_text().splitlines()
    assert builds == ["transformers toolkit+atb None", "vllm toolkit+atb empty", "vllm-ascend toolkit+atb None"]
    assert "dispose_layer" not in (env / "site-packages/vllm_ascend/attention/sfa_v1.py").read_text()
    assert (env / "sources/mindspeed/patched").read_text() == "yes\n"
    assert manifest(env)["details"]["cann"] == "8.5.1"

    record = json.loads((tmp_path / "record").read_text())
    assert record["argv"] == ["--config-name=ppo_megatron_trainer", *shown["overrides"]]
    assert sorted(node["variables"]["HCCL_IF_IP"] for node in record["nodes"]) == ["192.0.2.1", "192.0.2.2"]
    expected = {
        "VLLM_VERSION": "0.17.0",
        "HCCL_BUFFSIZE": "400",
        "HCCL_SOCKET_IFNAME": INTERFACE,
        "CANN_SOURCED": "toolkit+atb",
    }
    for node in record["nodes"]:
        assert expected.items() <= node["variables"].items()
        assert node["variables"]["ASCEND_CUSTOM_OPP_PATH"].startswith(f"{env}/site-packages/vllm_ascend/")
        assert node["jemalloc"]
        assert node["files"][0] >= min(32768, node["files"][1])
