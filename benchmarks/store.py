"""The store at ten times its usual size: `python benchmarks/store.py`. Prints each command's CPU seconds."""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from figures import figure

from jumar.config.project import Project
from jumar.store.files import write_text
from jumar.store.job import Job, Outcome, execute
from jumar.store.manifest import read_manifest, write_manifest
from jumar.workflow.plan import plan_recipe
from jumar.workflow.scaffold import create_project
from jumar.workflow.snapshot import take_snapshot

RESULTS, RECIPES, FILES, RUNS = 1000, 100, 100_000, 3
PROGRAMS = Path(sys.executable).parent


def finish(root, name):
    project = Project(root)
    plan = plan_recipe(project, name, project.site("local"))
    snapshot = take_snapshot(plan)
    for step in plan.steps.values():
        if not step.folder(plan.setup.results).exists():
            execute(Job(step, plan.setup, snapshot=snapshot), work)
    return plan


def work(job):
    (job.folder / "report.html").write_text(job.step.key)
    return Outcome()


def recipe(root, number):
    text = f"extend: smoke\ntrain: {{overrides: {{data.seed: {number}}}}}\n"
    write_text(root / f"config/recipes/r{number}.yaml", text)
    return f"r{number}"


def timed(size, root, *argv, runs=RUNS):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    def once():
        before = cpu()
        subprocess.run([PROGRAMS / argv[0], *argv[1:]], cwd=root, check=True, capture_output=True)
        return cpu() - before

    figure(f"{size}: {' '.join(argv)}, CPU", min(once() for _ in range(runs)), "s")


def one_recipe(size, root):
    timed(size, root, "jumar", "status", "r0")
    timed(size, root, "snakemake", "all_r0")


with tempfile.TemporaryDirectory() as scratch:
    os.fsync = lambda _: None  # only while this script fills the store
    create_project(root := Path(scratch))
    train = finish(root, recipe(root, 0)).steps["train"].folder(root / "results")
    one_recipe("one recipe", root)

    number = 0
    while len(list(root.glob("results/store/*/[!.]*"))) < RESULTS:
        finish(root, name := recipe(root, number := number + 1))
        if number >= RECIPES:
            (root / f"config/recipes/{name}.yaml").unlink()
    one_recipe(size := f"{RESULTS:,} results", root)
    timed(size, root, "jumar", "status", runs=1)
    timed(size, root, "jumar", "gc", runs=1)
    timed(size, root, "jumar", "gc", "--delete", "--also=trained", runs=1)

    entry = read_manifest(train)["files"]["report.html"]
    names = [f"checkpoints/{n // 1000}/shard-{n}.distcp" for n in range(FILES)]
    for name in names[::1000]:
        (train / name).parent.mkdir(parents=True)
    for index, name in enumerate(names):  # a file has at most 65,000 names
        (os.link if index % 1000 else shutil.copy)(
            train / (names[index - 1] if index % 1000 else "report.html"), train / name
        )
    write_manifest(train, read_manifest(train) | {"files": dict.fromkeys(names, entry)})
    for stage in ("export", "quantize", "eval", "serve", "report"):
        shutil.rmtree(root / "results/store" / stage)
    finish(root, "r0")
    one_recipe(f"{FILES:,} files", root)
    print(f"load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")
