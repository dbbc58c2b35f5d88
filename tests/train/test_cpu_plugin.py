"""The shortcuts that make the `cpu` stack fast change no result."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from support.project import ROOT
from support.waiting import wait_for

pytestmark = pytest.mark.slow

WORKER = """
import json, os, sys
seen = {"forked": "torch" in sys.modules, "argv": sys.argv[1:], "folder": os.getcwd(), "own": os.environ.get("OWN")}
seen["servers"] = os.environ.get("SERVERS")
if seen["forked"]:
    seen["draws"] = [sys.modules["torch"].rand(2).tolist(), sys.modules["numpy"].random.rand()]
print(json.dumps(seen))
"""


@pytest.fixture
def variables():
    own = {"PYTHONPATH": str(ROOT / "src"), "PATH": os.defpath, "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    return own | {"VERL_USE_EXTERNAL_MODULES": "jumar.runtime.verl_cpu", "VERL_PLATFORM": "cpu"}


def test_shared_prefixes_and_sampling_give_the_numbers_of_verl_and_transformers(stack_python, variables, tmp_path):
    subprocess.run([stack_python, Path(__file__).with_name("cpu_plugin_probe.py"), tmp_path], env=variables, check=True)
    found = json.loads((tmp_path / "found.json").read_text())
    assert {
        name: each["gaps"] for name, each in found.items() if not all(g < 1e-4 for g in each["gaps"].values())
    } == {}
    assert found.pop("gpt_neox")["tokens"] == [70, 70]  # a kind that is not on the list takes verl's own way
    assert {tuple(each["tokens"]) for each in found.values()} == {(14, 70)}


def test_a_forked_worker_is_like_a_new_python(stack_python, variables, tmp_path):
    variables["JUMAR_SCRATCH"] = "."  # a socket's path must be short
    (script := tmp_path / "worker.py").write_text(WORKER)

    def worker(**changes):
        argv = [stack_python, "-S", "-m", "jumar.runtime.fork_server", script, "a b", "--c=$(d)"]
        seen = json.loads(subprocess.check_output(argv, env=variables | {"OWN": "项目"} | changes, cwd=tmp_path))
        forked, draws = seen.pop("forked"), seen.pop("draws", None)
        assert seen == {"argv": ["a b", "--c=$(d)"], "folder": str(tmp_path), "own": "项目", "servers": None}
        return forked and draws

    assert not worker()
    argv = [stack_python, "-m", "jumar.runtime.fork_server"]
    server = subprocess.Popen(argv, env=variables | {"SERVERS": "1"}, cwd=tmp_path)
    try:
        first, second = wait_for(worker, 300), worker()
        assert all(one != other for one, other in zip(first, second, strict=True))
        assert not worker(OMP_NUM_THREADS="2")  # torch has read this one already
    finally:
        server.kill()
        server.wait()
    assert not worker()
