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
VARIABLES = {"PYTHONPATH": str(ROOT / "src"), "PATH": os.defpath, "OMP_NUM_THREADS": "1"}


@pytest.fixture(scope="module")
def found(stack_python, tmp_path_factory):
    folder, probe = tmp_path_factory.mktemp("models"), Path(__file__).with_name("cpu_plugin_probe.py")
    plugin = {"VERL_USE_EXTERNAL_MODULES": "jumar.runtime.verl_cpu", "VERL_PLATFORM": "cpu", "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([stack_python, probe, folder], env=VARIABLES | plugin, check=True)
    return json.loads((folder / "found.json").read_text())


def test_shared_prefixes_and_sampling_give_the_numbers_of_verl_and_transformers(found):
    gaps = {(name, what): gap for name, each in found["models"].items() for what, gap in each["gaps"].items()}
    assert gaps == pytest.approx(dict.fromkeys(gaps, 0), abs=1e-4)


def test_each_prefix_goes_through_a_listed_model_once(found):
    tokens = {name: tuple(each["tokens"]) for name, each in found["models"].items()}
    assert tokens.pop("gpt_neox") == (70, 70)  # a kind that is not on the list takes verl's own way
    assert set(tokens.values()) == {(14, 70)}


@pytest.mark.parametrize(("setting", "tolerance"), [("bf16", 0.05), ("fp32", 1e-4), ("lora", 1e-4)])
def test_training_goes_as_with_verls_own_engine(found, setting, tolerance):
    ours, theirs = found[setting]
    assert ours == pytest.approx(theirs, rel=tolerance)
    assert ours[0] != ours[1]


def test_a_forked_worker_is_like_a_new_python(stack_python, tmp_path):
    variables = VARIABLES | {"JUMAR_SCRATCH": "."}  # a socket's path must be short
    (script := tmp_path / "worker.py").write_text(WORKER)

    def worker(**changes):
        argv = [stack_python, "-S", "-m", "jumar.runtime.fork_server", "-s", script, "a b", "--c=$(d)"]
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
