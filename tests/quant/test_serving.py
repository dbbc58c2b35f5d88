import json
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from jumar.quant.convert import quantize

from . import reference as ref

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
ENVIRONMENT = os.environ | {"PYTHONPATH": str(HERE.parents[1] / "src"), "HF_HUB_OFFLINE": "1"}
NAME = "team/model@1"
QUESTIONS = ["What is 2 + 3?", "Name a colour.", "Who wrote Hamlet?", "Tell me about the sea. " * 20]
LAYER = "model.layers.0.mlp.up_proj"
DAMAGE = {
    "no_scale": ({f"{LAYER}.weight_scale": None}, f"missing from the folder: {LAYER}.weight_scale"),
    "no_norm": ({"model.norm.weight": None}, "missing from the folder: model.norm.weight"),
    "extra": ({"model.extra.weight": ref.noise(2)}, "not part of the model: model.extra.weight"),
    "flat_scale": ({f"{LAYER}.weight_scale": ref.noise(96, dtype="F32")}, f"shape or type: {LAYER}.weight_scale"),
    "float_weight": ({f"{LAYER}.weight": ref.noise(96, 64)}, f"shape or type: {LAYER}.weight"),
}


def probe(python, *arguments, also_from=""):
    variables = ENVIRONMENT | {"PYTHONPATH": f"{ENVIRONMENT['PYTHONPATH']}:{also_from}".rstrip(":")}
    return json.loads(subprocess.check_output([python, HERE / "stack_probe.py", *arguments], env=variables))


def command(python, folder, port, *options):
    return [python, "-m", "jumar.runtime.cpu_server", folder, f"--port={port}", f"--served-model-name={NAME}", *options]


@contextmanager
def serving(python, folder, log, *options):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with (
        log.open("w") as output,
        subprocess.Popen(
            command(python, folder, port, *options), env=ENVIRONMENT, stdout=output, stderr=output
        ) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as client,
    ):
        try:
            for _ in range(3000):
                assert server.poll() is None, log.read_text()
                with suppress(httpx.ConnectError):
                    client.get("/health").raise_for_status()
                    break
                time.sleep(0.1)
            yield client
        finally:
            server.kill()


def ask(client, question, **settings):
    body = {"model": NAME, "messages": [{"role": "user", "content": question}], "temperature": 0, "max_tokens": 8}
    return client.post("/v1/chat/completions", json=body | settings)


def answers(client, questions):
    with ThreadPoolExecutor(len(questions)) as pool:
        replies = pool.map(lambda question: ask(client, question).raise_for_status().json(), questions)
        return [reply["choices"][0]["message"]["content"] for reply in replies]


@pytest.fixture(scope="module")
def small_models(stack_python, tmp_path_factory):
    root = tmp_path_factory.mktemp("small")
    probe(stack_python, "make", root)
    for folder in (root / "float").iterdir():
        quantize(folder, root / "int8" / folder.name)
        quantize(folder, root / "compressed" / folder.name, format="compressed-tensors")
    for name, (changes, _) in DAMAGE.items():
        folder = shutil.copytree(root / "int8/qwen2", root / "damaged" / name)
        tensors = {key: tensor for key, tensor in (ref.load_tensors(folder) | changes).items() if tensor}
        ref.save_shard(next(folder.glob("*.safetensors")), tensors)
    return root


@pytest.fixture(scope="module")
def measured(stack_python, small_models, smol_model):
    packages = ref.install(small_models / "packages", *ref.COMPRESSED_TENSORS)
    return probe(stack_python, "measure", small_models, smol_model, *QUESTIONS, also_from=packages)


@pytest.mark.parametrize(("model_type", "layers"), [("qwen2", 14), ("qwen3_moe", 32), ("deepseek_v3", 26)])
def test_w8a8_is_held_as_int8_and_stays_close_to_float(measured, model_type, layers):
    assert measured[model_type]["layers"] == measured[model_type]["int8_tensors"] == layers
    assert 0 < measured[model_type]["error"] == measured[model_type]["compressed_error"] < 0.03


def test_compressed_tensors_loads_in_stock_transformers(measured):
    assert 0 < measured["stock_error"] < 0.03


def test_a_static_layer_rounds_on_its_calibrated_scale(measured):
    assert measured["static_by_hand"] == (2 + 127 * 2 + 0 + 7) * 0.5


def test_each_token_is_rounded_on_its_own_scale(measured):
    assert measured["by_hand"] == [(127 + 2) * 0.5, (127 + 2) * 0.5 * 2, 0]


def test_processors_without_an_int8_unit_get_the_same_integers(measured):
    assert measured["fallback_is_exact"]


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_folder_is_refused(measured, damage):
    assert DAMAGE[damage][1] in measured[damage]


def test_the_server_exits_when_the_load_fails(stack_python, small_models, smol_model, tmp_path):
    folder = shutil.copytree(small_models / "damaged/no_scale", tmp_path / "model")
    for path in smol_model.glob("tokenizer*"):
        shutil.copy(path, folder)
    result = subprocess.run(command(stack_python, folder, 0), env=ENVIRONMENT, capture_output=True, timeout=300)
    assert result.returncode == 1
    assert DAMAGE["no_scale"][1] in result.stderr.decode()
    assert b"Traceback" not in result.stderr


def test_batched_answers_equal_plain_generation(stack_python, smol_model, measured, tmp_path):
    with serving(stack_python, smol_model, tmp_path / "log", "--dtype=float32", "--cb-max-batch-tokens=64") as client:
        assert answers(client, QUESTIONS) == measured["generated"]


def test_a_w8a8_model_answers_and_outlives_requests_it_cannot_serve(stack_python, smol_model, tmp_path):
    folder = tmp_path / "模 型"
    quantize(smol_model, folder)
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    with serving(stack_python, folder, tmp_path / "log") as client:
        assert [model["id"] for model in client.get("/v1/models").json()["data"]] == [NAME]
        assert ask(client, "Hello").status_code == 200
        for settings in [{"model": "other"}, {"max_tokens": 10**6}, {"stop": ["."]}]:
            assert ask(client, "Hello", **settings).status_code == 400
        assert all("Paris" in answer for answer in answers(client, ["What is the capital of France?"] * 32))
    assert "180 int8 layers" in (tmp_path / "log").read_text()
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before
