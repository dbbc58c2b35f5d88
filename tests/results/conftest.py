import json

import pytest
from support.project import Workspace
from support.stored_runs import StoredRun, attempt, history, point, solved

from jumar.errors import fault
from jumar.store.lock import locked

HOSTILE = "<script>alert('中')</script><img src=//example.invalid/x>{{{{7*7}}}}\u202e" + "长W" * 300


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE.format()


def finished_run(workspace, hostile):
    rows = history(2000)
    rows[1234]["actor/grad_norm"], rows[700]["actor/grad_norm"], rows[799] = 900, None, {"step": 800}
    attempts = [attempt(0, 8800, 0, "network", last_step=850), attempt(9000, 12300, 800, last_step=2000)]
    run = (
        StoredRun(workspace, "finished", recipe="description: 用 GRPO 教模型做算术 <b>\n")
        .train(rows, attempts)
        .quantize()
    )
    rewards = {"base": [0] * 70 + [1] * 30, "step-500": solved(50), "step-1000": solved(95), "trained": solved(80)}
    for model, each in (rewards | {"w8a8": solved(78)}).items():
        run.evaluate(model, each, texts=(hostile, "=1+1"))
    gate = {"passed": True, "limit": 0.05, "score": "score", "loss": {"mean": 0.02, "low": -0.01, "high": 0.047}}
    run.add("eval-gate").store("eval-gate", files={"gate.json": gate | {"problems": 100}})
    for model, mean in {"base": 0.31, "trained": 0.35}.items():
        tasks = {"gsm8k": {"exact_match": {"mean": mean, "low": mean - 0.02, "high": mean + 0.02}}}
        run.add(f"eval-tasks-{model}").store(f"eval-tasks-{model}", {"tasks": tasks})
    return run.serve(hostile).report()


@pytest.fixture(scope="session")
def shown(tmp_path_factory, hostile):
    """A project with a finished run, a failed one, a running one, and a sweep. Tests only read it."""
    workspace = Workspace.copy_to(tmp_path_factory.mktemp("shown") / "项目 folder")
    results = finished_run(workspace, hostile).results
    error = fault("Training failed (out_of_memory):", f"显存不足 {hostile}", "Lower `ppo_micro_batch_size_per_gpu`.")
    ended = [attempt(0, 500, 0, "out_of_memory", last_step=37, kept_step=30)]
    StoredRun(workspace, "failed", {"data.seed": 8}).train_until(error, history(37), {"attempts.jsonl": ended})
    running = StoredRun(workspace, "running", {"data.seed": 9}).evaluate("base", solved(30))
    running.train_until(KeyboardInterrupt(), history(60), {".attempt": attempt(0, 700, 0, "killed", total_steps=420)})
    counts = {1e-5: (52, 55, 50), 3e-5: (80, 78, 83), 9e-5: (79, 70, 81)}
    points = [point(workspace, lr, seed, solved(n), 200) for lr in counts for seed, n in enumerate(counts[lr], 11)]
    (results / "mine").mkdir()
    (results / "mine/.points").write_text(json.dumps([each.name for each in points]))
    with locked(running.folder("train"), pytest.fail):
        yield workspace
