"""GRPO on CPU beside TRL's GRPOTrainer, with the model, data, reward and batch of `smoke`. After `make run`.

Both run on the same torch and transformers, and every response has the full length, so that both do the same work.
A step is timed from outside, from one line of metrics to the next. Arguments pick trainers by a part of their names.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import psutil
from figures import figure

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.project import Workspace  # noqa: E402
from support.waiting import alive, wait_for  # noqa: E402

from jumar.envs.environment import Environment  # noqa: E402
from jumar.store.files import read_json_lines  # noqa: E402
from jumar.train.metrics import LIVE  # noqa: E402

TRL = "trl==1.21.0"
WARM_UP, TIMED = 2, 4
RECIPE = """
extend: smoke
train:
  overrides:
    algorithm.rollout_correction.bypass_mode: true  # TRL makes no pass for old log-probabilities either
    actor_rollout_ref.rollout.ignore_eos: true
    trainer.save_freq: 99
"""
NO_RECOMPUTING = {"gradient_checkpointing": False}
# Each with its settings, and whether it gets the stack's tuning of malloc and OpenMP too.
PEERS = {
    "TRL, defaults": ({}, False),
    "TRL, tuned": (NO_RECOMPUTING, True),
    "TRL, tuned, BF16 weights and optimizer": (NO_RECOMPUTING | {"model_init_kwargs": {"dtype": "bfloat16"}}, True),
}


def family(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def cpu_seconds(process):
    total = 0
    for member in family(process):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:2])
    return total


def measure(process, rows, log, tokens):
    """Seconds to the end of the first step, then the medians of seconds and CPU seconds a step, and the last rows."""
    began, marks = time.time(), []
    try:
        while len(marks) < WARM_UP + TIMED:
            wait_for(lambda: len(read_json_lines(rows)) > len(marks) or process.poll() is not None, 600)
            assert process.poll() is None, log.read_text()
            marks.append((rows.stat().st_mtime, cpu_seconds(process)))
        timed = [row["data"] for row in read_json_lines(rows)[WARM_UP : WARM_UP + TIMED]]
    finally:
        started = family(process) if process.poll() is None else []
        process.kill()
        wait_for(lambda: not alive(started))
    assert {row["response_length/mean"] for row in timed} == {tokens}
    spans = [[new - old for old, new in pairwise(clock)] for clock in zip(*marks[WARM_UP - 1 :], strict=True)]
    return marks[0][0] - began, *map(statistics.median, spans), timed


def main(scratch, wanted):
    workspace = Workspace.copy_to(scratch / "project")
    (store := workspace.root / "results/store").mkdir(parents=True)
    for stage in ("env", "model"):
        (store / stage).symlink_to(Path.cwd() / "results/store" / stage)
    workspace.recipe("timed", RECIPE)
    data, plan = workspace.build("timed", "data"), workspace.plan("timed")
    folders = {label: step.folder(plan.setup.results) for label, step in plan.steps.items()}
    environment, ours = Environment(plan.setup, plan.steps["env"]), plan.setup.recipe.value.train.overrides
    group, tokens = ours["actor_rollout_ref.rollout.n"], ours["data.max_response_length"]
    samples = group * ours["data.train_batch_size"]
    same_work = {
        "per_device_train_batch_size": samples,
        "num_generations": group,
        "max_completion_length": tokens,
        "generation_kwargs": {"min_new_tokens": tokens},
        "learning_rate": float(ours["actor_rollout_ref.actor.optim.lr"]),
        "lr_scheduler_type": "constant",
        "output_dir": str(scratch / "trl"),
    }
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", scratch / "packages", TRL]
    subprocess.run(install, check=True)

    def start(name, **output):
        if name not in PEERS:
            return workspace.start("snakemake", "train_timed", **output), folders["train"] / LIVE
        (settings, tuned), rows = PEERS[name], scratch / f"{name}.jsonl"
        job = {
            "model": folders["model"],
            "data": data / "train.parquet",
            "rows": rows,
            "settings": same_work | settings,
        }
        job["reward"] = workspace.root / "config/rewards/arithmetic.py"
        variables = os.environ | (environment.stack_variables if tuned else {})
        variables |= {"PYTHONPATH": str(scratch / "packages"), "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)
        argv = [environment.python, Path(__file__).with_name("grpo_peer.py"), json.dumps(job, default=str)]
        return subprocess.Popen(argv, env=variables, **output), rows

    print(f"{os.cpu_count()} cores; {TRL}; {samples} samples of {tokens} tokens a step; median of {TIMED} steps")
    print(f"{'':40}  samples/s  s/step  CPU s/step  first step ends  load  Jumar's lead")
    our_seconds, phases = None, {}
    for name in ("Jumar", *PEERS):
        if wanted and not any(part in name for part in wanted):
            continue
        with (log := scratch / "log").open("w") as file:
            first, seconds, cpu, rows = measure(*start(name, stdout=file, stderr=file), log, tokens)
        if name not in PEERS:
            our_seconds = seconds
            phases = {
                key: statistics.median(row[key] for row in rows) for key in rows[0] if key.startswith("timing_s/")
            }
        lead = f"{seconds / our_seconds:.2f}" if our_seconds else ""
        figures = f"{samples / seconds:9.2f}  {seconds:6.2f}  {cpu:10.2f}  {first:13.0f} s  {os.getloadavg()[0]:4.1f}"
        print(f"{name:40}  {figures}  {lead:>12}", flush=True)
        if name in PEERS and our_seconds:
            figure(f"GRPO step: {name} / Jumar", seconds / our_seconds, "x", at_least=2)
    for key, seconds in phases.items():
        print(f"{key:40}  {seconds:17.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder), sys.argv[1:])
