"""A report over many long runs: `python benchmarks/report.py [RUNS [STEPS]]`. Needs 2.2 GB in the temporary folder."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from figures import figure

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.project import Workspace
from support.stored_runs import LR, StoredRun, attempt

from jumar.train.metrics import HISTORY

RUNS, STEPS = [*map(int, sys.argv[1:]), *(50, 10_000)[len(sys.argv) - 1 :]]
SEEDS, PROBLEMS, ROUNDS = 5, 1319, 3
# The 90 metrics that verl 0.9.1 logs at each step of `smoke`.
RANGES = """critic/score critic/rewards critic/advantages critic/returns response_length response_length_non_aborted
prompt_length num_turns global_seqlen training/num_turns training/off_policy/trajectory_spans
training/off_policy/trajectory_staleness training/off_policy/trajectory_staleness_worst"""
GROUPS = {
    "global_seqlen": "minmax_diff balanced_min balanced_max",
    "training": """rollout_probs_diff_valid rollout_probs_diff_max rollout_probs_diff_mean rollout_probs_diff_std
        rollout_actor_probs_pearson_corr global_step epoch""",
    "rollout_corr": """training_ppl training_log_ppl kl k3_kl rollout_ppl rollout_log_ppl log_ppl_diff log_ppl_abs_diff
        log_ppl_diff_max log_ppl_diff_min ppl_ratio chi2_token chi2_seq""",
    "actor": """entropy pg_clipfrac ppo_kl pg_clipfrac_lower pg_loss loss grad_norm lr perf/max_memory_allocated_gb
        perf/max_memory_reserved_gb perf/cpu_memory_used_gb""",
    "timing_s": "gen old_log_prob adv update_actor update_weights step",
    "timing_per_token_ms": "adv update_actor gen",
    "perf": "mfu/actor total_num_tokens time_per_step throughput",
    "response": "aborted_ratio",
    **dict.fromkeys(["response_length", "response_length_non_aborted", "prompt_length"], "clip_ratio"),
}
NAMES = [f"{name}/{figure}" for name in RANGES.split() for figure in ("mean", "min", "max")]
NAMES += [f"{group}/{name}" for group, names in GROUPS.items() for name in names.split()]


def store_run(workspace, number):
    random, (setting, seed) = np.random.default_rng(number), divmod(number, SEEDS)
    level = 0.8 - 0.01 * (setting - 4) ** 2 + random.normal(0, 0.01)
    trend = 0.2 + (level - 0.2) * (1 - np.exp(-np.linspace(0, 4, STEPS)))
    values = (trend[:, None] + random.normal(0, 0.03, (STEPS, len(NAMES)))).tolist()
    rows = [{"step": step} | dict(zip(NAMES, row, strict=True)) for step, row in enumerate(values, 1)]
    lines = msgspec.json.Encoder().encode_lines(rows).replace(b'":', b'": ').replace(b',"', b', "')
    run = StoredRun(workspace, f"lr-{setting + 1}e-6.seed-{seed}", {LR: (setting + 1) / 1e6, "data.seed": seed})
    run.train(lines, [attempt(0, 4000, 0, "network"), attempt(4100, 4000, STEPS // 2)])
    for model, share in {"base": 0.2, "trained": level}.items():
        rewards = (np.linspace(0, 1, PROBLEMS) + random.normal(0, 0.1, PROBLEMS) < share).astype(int).tolist()
        run.evaluate(model, rewards, "{}" + " a word problem" * 16, ("It is not so. " * 60, "So it is. " * 80))
    return run.folder("train") / HISTORY


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def read_through(path):
    with path.open("rb", buffering=0) as file:
        while file.read(1 << 18):
            pass


with tempfile.TemporaryDirectory() as folder:
    workspace = Workspace.copy_to(Path(folder, "project"))
    files = [store_run(workspace, number) for number in range(RUNS)]
    size = sum(path.stat().st_size for path in files)
    print(f"{RUNS} runs of {STEPS:,} steps with {len(NAMES)} metrics: {size / 1e9:.2f} GB")
    for title, names in {"all runs": [], "one run": ["lr-1e-6.seed-0"]}.items():
        output = Path(folder, title)
        argv = [workspace.programs / "jumar", "report", *names, "--output", output, "--json"]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        rounds = [timed(lambda argv=argv: subprocess.check_output(argv, cwd=workspace.root)) for _ in range(ROUNDS)]
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        processor = (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime) / ROUNDS
        page, whole = (output / "report.html").stat().st_size, sum(path.stat().st_size for path in output.iterdir())
        figure(f"jumar report, {title}", statistics.median(rounds), "s", at_most=10)
        figure(f"jumar report, {title}: the page with its tables", whole / 1e6, "MB", at_most=10)
        print(f"  {processor:.2f} s of processor time; the page alone has {page / 1e6:.2f} MB")
    print(f"reading the metrics' bytes alone: {timed(lambda: list(map(read_through, files))):.2f} s")
    print(f"pandas.read_json of one run's metrics: {timed(lambda: pd.read_json(files[0], lines=True)):.2f} s")
    print(f"load average: {os.getloadavg()[0]:.1f}")
