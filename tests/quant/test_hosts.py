"""A conversion shared by two hosts with real ssh, in the oldest numba and numpy that a shipped stack has."""

import numpy as np
import pytest
import yaml
from support.hosts import INTERFACE, bare_hosts, require, start_sshd
from support.project import ROOT, manifest

from jumar.quant.convert import dequantize, quantize

from . import reference as ref

pytestmark = pytest.mark.slow

PACKAGES = ("llvmlite", "msgspec", "numba", "numpy", "xxhash")
# The host that first has two shards to its name dies in the middle of the second.
DYING = """
import os, signal, sys
if "jumar.runtime.shards" in sys.orig_argv and "/derive/" in sys.orig_argv[-1]:
    def replace(*names, replace=os.replace, count=[]):
        count += [0] * str(names[1]).endswith(".safetensors")
        if len(count) == 2 and not os.system('mkdir "$DEATH" 2>/dev/null'):
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*names)
    os.replace = replace
"""


def test_two_hosts_write_the_same_bytes_as_one_process_even_if_one_dies(workspace, tmp_path):
    require("sshd", "ssh")
    shards = [ref.fp8_noise(f"model.layers.{n}.mlp.up_proj.weight", 300 + n, 200) for n in range(8)]
    source = ref.save_model(workspace.root / "model", *shards, **ref.fp8_config())
    pins = [pin for pin in (ROOT / "envs/ascend-vllm013.lock").read_text().splitlines() if pin.startswith(PACKAGES)]
    workspace.write("envs/small.lock", "\n".join(pins))
    workspace.write("envs/small.yaml", "{accelerator: cpu, python: '>=3.11', lock: small.lock}")
    workspace.recipe("mine", "{stack: small, model: {path: model, dequantize: true}, quantize: {nodes: 2}}")
    hook = workspace.write("hook/sitecustomize.py", DYING)
    workspace.build("mine", "env")  # here, since the hosts reach no index

    with bare_hosts(tmp_path / "ssh", 2) as (workspace.prefix, hosts):
        site = start_sshd(tmp_path / "ssh", hosts) | {"interface": INTERFACE}
        site["variables"] = {"PYTHONPATH": str(hook.parent), "DEATH": str(tmp_path / "death")}
        workspace.write("config/sites/local.yaml", yaml.safe_dump(site))
        said = workspace.snakemake("quantize_mine")
        results = {label: (workspace.root / "results/mine" / label).resolve() for label in ("model", "quantize")}

        ref.save_model(workspace.root / "bad", *shards[:2], {"norm": ref.rounded("BF16", [np.nan])}, **ref.fp8_config())
        workspace.recipe("bad", "{stack: small, model: {path: bad}, quantize: {nodes: 2}}")
        assert "safetensors  norm\n  This tensor holds NaN" in workspace.snakemake("quantize_bad", code=1)

    assert "The other hosts take over its shards" in said
    for label, convert in {"model": dequantize, "quantize": quantize}.items():
        convert(source, tmp_path / label)
        record = manifest(results[label])
        assert {name: (results[label] / name).read_bytes() for name in record["files"]} == ref.contents(
            tmp_path / label
        )
        assert {command["host"] for command in record["commands"]} == {"npu1", "npu2"}
