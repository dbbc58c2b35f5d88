"""Our patches, applied to the PyPI releases whose files they were written against, and run where a CPU can."""

import ast
import functools
import json
import re
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import pytest

from jumar.config.project import Project

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
Tree = Callable[[str, str], Path]
PATCHED = sorted({(path.parent.parent.name, path.parent.name) for path in (ROOT / "patches").rglob("*.patch")})


@pytest.fixture(scope="module")
def patched(tmp_path_factory: pytest.TempPathFactory) -> Tree:
    @functools.cache
    def tree(stack_name: str, package: str) -> Path:
        stack = Project(ROOT).stack(stack_name).value
        source = stack.sources[package]
        release = source.pypi or next(line for line in stack.packages if line.startswith(f"{package}=="))
        folder = tmp_path_factory.mktemp(package)
        download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
        subprocess.run([*download, "--python-version=3.11", f"--dest={folder}", release], check=True)
        with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
            wheel.extractall(folder, [name for name in wheel.namelist() if name.endswith(".py")])
        subprocess.run(["git", "init", "--quiet"], cwd=folder, check=True)
        for patch in source.patches:
            subprocess.run(
                ["git", "apply", "--whitespace=error", ROOT / "patches" / patch.path], cwd=folder, check=True
            )
        return folder

    return tree


def definition(file: Path, name: str) -> str:
    """One function's code, since importing these modules needs vLLM, Megatron or an NPU."""
    nodes = ast.walk(ast.parse(file.read_text()))
    code = ast.unparse(next(node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == name))
    return f"from __future__ import annotations\n{code}\n"


def run(python: Path, code: str, folder: Path) -> str:
    done = subprocess.run([python, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


# Lets a file deep in verl be imported without running the `__init__` of each package above it.
BARE_VERL = """
import sys, types
for name in ("verl", "verl.utils"):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [name.replace(".", "/")]
"""


@pytest.mark.parametrize(("stack", "package"), PATCHED)
def test_patches_yield_exactly_the_files_that_they_record(patched: Tree, stack: str, package: str) -> None:
    tree = patched(stack, package)
    for patch in (ROOT / "patches" / stack / package).glob("*.patch"):
        results = re.findall(r"^index \w+\.\.(\w+).*\n.*\n\+\+\+ b/(.+)$", patch.read_text(), re.MULTILINE)
        assert results
        for blob, file in results:
            assert subprocess.check_output(["git", "hash-object", file], cwd=tree, text=True).strip() == blob
            ast.parse((tree / file).read_text())


def test_rollout_is_built_with_the_real_compile_and_mindspeed_still_patches(patched: Tree, stack_python: Path) -> None:
    tree = patched("ascend-vllm011", "verl")
    worker = (tree / "verl/workers/megatron_workers.py").read_text()
    (tree / "mindspeed").mkdir()
    (tree / "mindspeed/megatron_adaptor.py").write_text("import torch\ntorch.compile = repatch = 'mindspeed'\n")
    build = next(
        node
        for node in ast.walk(ast.parse(worker))
        if isinstance(node, ast.With) and "_build_rollout" in ast.dump(node)
    )
    code = f"""{BARE_VERL}
{worker.partition("from megatron.core import")[0]}
def failing_build(trust_remote_code):
    print(torch.compile.__module__)
    raise MemoryError
self = types.SimpleNamespace(config=types.SimpleNamespace(model={{}}), _build_rollout=failing_build)
try:
    exec({ast.unparse(build)!r})
except MemoryError:
    print(torch.compile, repatch)
"""
    assert run(stack_python, code, tree).split() == ["torch", "mindspeed", "mindspeed"]


def data_parallel_variables(tree: Path, rank: int, devices: int, tensor: int, data: int) -> dict[str, str]:
    def all_gather_object(addresses: list[str], own: str) -> None:
        addresses[:] = [f"host{other // 4}" for other in range(devices)]

    distributed = SimpleNamespace(
        get_rank=lambda: rank, get_world_size=lambda: devices, all_gather_object=all_gather_object
    )
    variables = {"MASTER_PORT": "29500"}
    scope: dict[str, Callable[..., None] | SimpleNamespace] = {
        "os": SimpleNamespace(environ=variables),
        "torch": SimpleNamespace(distributed=distributed),
        "ray": SimpleNamespace(util=SimpleNamespace(get_node_ip_address=lambda: f"host{rank // 4}")),
        "config": SimpleNamespace(tensor_model_parallel_size=tensor, rollout_data_parallel_size=data),
    }
    code = definition(tree / "verl/workers/rollout/vllm_rollout/vllm_rollout_spmd.py", "_init_dp_env")
    exec(f"{code}_init_dp_env(None, config)", scope)
    return variables


def test_ranks_that_differ_only_in_data_rank_share_a_master(patched: Tree) -> None:
    tree = patched("ascend-vllm011", "verl")
    groups: dict[str, dict[str, int]] = {}
    for rank in range(12):
        found = data_parallel_variables(tree, rank, devices=12, tensor=2, data=3)
        assert found["VLLM_DP_SIZE"] == "3"
        master = f"{found['VLLM_DP_MASTER_IP']}:{found['VLLM_DP_MASTER_PORT']}"
        groups.setdefault(master, {})[found["VLLM_DP_RANK"]] = rank
    assert groups == {
        "host0:29501": {"0": 0, "1": 2, "2": 4},
        "host0:29502": {"0": 1, "1": 3, "2": 5},
        "host1:29503": {"0": 6, "1": 8, "2": 10},
        "host1:29504": {"0": 7, "1": 9, "2": 11},
    }


def test_groups_that_do_not_fill_the_devices_are_refused(patched: Tree) -> None:
    with pytest.raises(ValueError, match="12 devices do not divide"):
        data_parallel_variables(patched("ascend-vllm011", "verl"), 0, devices=12, tensor=4, data=2)


def test_numpy_rewards_are_dumped_as_json_values(patched: Tree, stack_python: Path, tmp_path: Path) -> None:
    code = definition(patched("ascend-glm5", "verl") / "verl/trainer/ppo/ray_trainer.py", "_dump_generations")
    code += """
import json, os, types, numpy
extra = {"acc": numpy.array([True, False]), "tries": numpy.array([1, 2])}
_dump_generations(types.SimpleNamespace(global_steps=1), ["a", "b"], ["c", "d"], [1, 2], [1.0, -1.0], extra, ".")
"""
    run(stack_python, code, tmp_path)
    rows = [json.loads(line) for line in (tmp_path / "1.jsonl").read_text().splitlines()]
    assert [(row["acc"], row["tries"]) for row in rows] == [(True, 1), (False, 2)]


def test_sparse_attention_takes_a_second_set_of_weights(patched: Tree, stack_python: Path) -> None:
    tree = patched("ascend-glm5", "vllm-ascend")
    code = definition(tree / "vllm_ascend/attention/sfa_v1.py", "process_weights_after_loading")
    code += """
import torch
from types import SimpleNamespace as Bag
from unittest.mock import MagicMock
torch_npu, ACL_FORMAT_FRACTAL_ND = Bag(npu_format_cast=lambda tensor, layout: tensor), 2
UnquantizedLinearMethod, maybe_trans_nz, AscendSFAImpl = object, lambda tensor: tensor, MagicMock()
def dispose_layer(layer):
    layer.weight = torch.empty(0)
self = MagicMock(kv_lora_rank=4, local_num_heads=2, qk_nope_head_dim=3, v_head_dim=5)
self.enable_dsa_cp = self.enable_mlapo = self.use_sparse_c8_indexer = False
self.kv_b_proj.weight = torch.empty(16, 4)
for step in (1, 2):
    self.kv_b_proj.weight.fill_(step)
    process_weights_after_loading(self, torch.bfloat16)
    print(int(self.W_UV.mean()), int(self.W_UK_T.mean()))
"""
    assert run(stack_python, code, tree).split() == ["1", "1", "2", "2"]


def test_padding_needs_no_flash_attn(patched: Tree, stack_python: Path) -> None:
    code = f"""{BARE_VERL}
sys.modules["verl.utils.device"] = types.SimpleNamespace(is_torch_npu_available=lambda check_device: False)
sys.modules.setdefault("einops", types.SimpleNamespace(rearrange=None, repeat=None))  # the CPU stack has none
from verl.utils.attention_utils import _get_attention_functions
print(_get_attention_functions()[-1].__module__)
"""
    assert run(stack_python, code, patched("cuda", "verl")).strip() == "verl.utils.npu_flash_attn_utils"
