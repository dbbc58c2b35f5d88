"""The whole chain, for real. The tests share one run, which is killed once on its way."""

import csv
import json
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest
from support.project import ROOT, manifest
from support.waiting import alive, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def listening():
    return set()


@pytest.fixture(scope="module")
def smoke(real_workspace, listening):
    train = real_workspace.root / "results/smoke/train"
    with real_workspace.start("snakemake", "all_smoke") as first:
        wait_for(lambda: (train / "checkpoints/latest_checkpointed_iteration.txt").exists() or first.poll(), 900)
        assert first.poll() is None
        assert real_workspace.status("smoke")["train"]["state"] == "running"
        started = psutil.Process(first.pid).children(recursive=True)
        for process in alive(started):
            with suppress(psutil.NoSuchProcess):
                sockets = [each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
                listening |= {address.removeprefix("::ffff:") for address in sockets}
                assert "dashboard.py" not in " ".join(process.cmdline())  # it would ask cloud metadata services
        [worker] = [each for each in alive(started) if each.name().startswith("ray::WorkerDict")]
        assert "jumar.runtime.fork_server" in worker.parent().cmdline()
        first.kill()
    wait_for(lambda: not alive(started))
    assert "train_smoke continues from step 5" in real_workspace.snakemake("all_smoke")
    return real_workspace


def details(workspace, link):
    return manifest(workspace.root / "results" / link)["details"]


def test_a_killed_run_continues_and_counts_each_step_once(smoke):
    with (smoke.root / "results/smoke/train/metrics.csv").open() as table:
        rows = list(csv.DictReader(table))
    assert details(smoke, "smoke/train")["resumed_at"] == 5
    assert [int(row["step"]) for row in rows] == list(range(1, 15))
    assert list((smoke.root / "results/smoke/train/tensorboard").glob("events.out.tfevents.*"))


def test_the_trainer_and_the_rollout_agree_on_probabilities(smoke):
    rows = map(json.loads, (smoke.root / "results/smoke/train/metrics.jsonl").read_text().splitlines())
    assert max(row["training/rollout_probs_diff_mean"] for row in rows if len(row) > 1) < 0.03


def test_everything_listens_on_loopback(smoke, listening):
    assert listening == {"127.0.0.1"}


def test_training_raises_the_held_out_reward_and_w8a8_keeps_it(smoke):
    base, trained, w8a8 = (details(smoke, f"smoke/eval-{name}")["scores"] for name in ("base", "trained", "w8a8"))
    assert trained["score"]["low"] > base["score"]["high"]
    assert trained["correct"]["low"] > base["correct"]["high"]
    assert w8a8["score"]["mean"] > trained["score"]["mean"] - 0.15
    assert "Training raised the reward" in (smoke.root / "results/smoke/report.html").read_text()
    assert "180 int8 layers" in next((smoke.root / "results/smoke/serve/logs").glob("*/*/server.log")).read_text()


def test_a_second_run_does_nothing_and_nothing_is_left_running(smoke):
    assert "Nothing to be done" in smoke.snakemake("all_smoke")
    assert {entry["state"] for entry in smoke.status("smoke").values()} == {"done"}
    ours = [p for p in psutil.process_iter(["cmdline"]) if str(smoke.root) in " ".join(p.info["cmdline"] or [])]
    assert ours == []


def test_more_steps_continue_the_run_and_leave_it_whole(smoke):
    smoke.recipe("longer", "extend: smoke\ntrain:\n  overrides:\n    trainer.total_training_steps: 15\n")
    smoke.snakemake("train_longer")
    assert (details(smoke, "longer/train")["resumed_at"], details(smoke, "longer/train")["steps"]) == (14, 15)
    assert smoke.planned_rules("all_smoke") == []


def test_the_check_fails_on_scrambled_weights(real_workspace, smol_model, stack_python):
    shutil.copytree(smol_model, folder := real_workspace.root / "scrambled")
    scramble = (
        "import sys, torch; from safetensors.torch import load_file, save_file; w = load_file(sys.argv[1]);"
        "save_file({n: t.flip(0) if 'mlp' in n else t.clone() for n, t in w.items()}, sys.argv[2], {'format': 'pt'})"
    )
    subprocess.run(
        [stack_python, "-c", scramble, smol_model / "model.safetensors", folder / "model.safetensors"],
        check=True,
        cwd=ROOT,
    )
    real_workspace.recipe("scrambled", "stack: cpu\nmodel: {path: scrambled}\nserve: {request: {max_tokens: 32}}\n")
    assert "those of a broken model" in real_workspace.snakemake("serve_scrambled", code=1)
    assert real_workspace.status("scrambled")["serve"]["state"] == "failed"
