"""Every quick command as a whole process, in a small and in a large project. Run it where `make run` has ended.

The large project has 100 recipes, one of them a sweep of 50 runs, 1,000 stored results and a site with 320 hosts.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

PROGRAMS = Path(sys.executable).parent
CLUSTER = "--site=ascend-cluster"
# Each with its goal in seconds.
COMMANDS = {
    "jumar --help": 0.2,
    "jumar status smoke": 0.5,
    "jumar status": 0.5,
    f"jumar show big {CLUSTER}": 0.5,
    f"jumar check big {CLUSTER}": 1,
    "jumar logs smoke": None,
    "jumar gc": None,
    "jumar status swept": None,
    "jumar check swept": None,
    "snakemake all_smoke": None,
    "snakemake --dry-run --profile=ascend-cluster all_big": None,
    "snakemake --dry-run all_swept": None,
}


def seconds(command, folder):
    program, *arguments = command.split()
    began = time.perf_counter()
    done = subprocess.run([PROGRAMS / program, *arguments], cwd=folder, capture_output=True, text=True)
    took = time.perf_counter() - began
    assert done.returncode == 0, done.stdout + done.stderr
    assert program == "jumar" or "--dry-run" in arguments or "Nothing to be done" in done.stdout + done.stderr
    return took


def make_project(folder, scale):
    for name in ("ascend-cluster", "config", "envs", "patches", "profiles", "workflow"):
        shutil.copytree(name, folder / name)
    shutil.copy("Snakefile", folder)
    recipes, site = folder / "config/recipes", folder / "config/sites/ascend-cluster.yaml"
    site.write_text(
        site.read_text().replace("[]", f'["npu[1-{32 * scale}]"]', 1).replace("interface:", "interface: eth0")
    )
    batch = "{data.train_batch_size: 1280, actor_rollout_ref.actor.ppo_mini_batch_size: 1280}" if scale > 1 else "{}"
    (recipes / "big.yaml").write_text(f"extend: glm5\ntrain: {{nodes: {32 * scale}, overrides: {batch}}}\n")
    (recipes / "swept.yaml").write_text(f"extend: smoke\nsweep: {{seeds: {list(range(2, 2 + 5 * scale))}}}\n")
    shipped = ["smoke", "glm5", "qwen3_8b_fsdp", "deepseek_v3"]
    for number in range(10 * scale - len(list(recipes.iterdir()))):
        overrides = f"{{actor_rollout_ref.actor.optim.lr: {number + 1}e-7}}"
        (recipes / f"r{number}.yaml").write_text(f"extend: {shipped[number % 4]}\ntrain: {{overrides: {overrides}}}\n")
    stored = sorted({link.resolve() for link in Path("results/smoke").iterdir() if link.is_dir()})
    stored.append(Path("results/smoke/report.html").resolve().parent)
    for result in stored:
        copy = folder / "results/store" / result.parent.name / result.name
        shutil.copytree(result, copy, copy_function=lambda old, new: Path(new).symlink_to(old), ignore=unlisted)
    for number in range(100 * scale - len(stored)):  # only the records: no command reads more of another's result
        result = stored[number % len(stored)]
        other = folder / "results/store" / result.parent.name / f"{result.name[:-16]}{number:016x}"
        other.mkdir()
        for record in [*result.glob(".*"), result / "manifest.json"]:
            if record.is_file():
                shutil.copy(record, other)
    seconds("snakemake all_smoke", folder)


def unlisted(folder, names):
    return [name for name in names if Path(folder).name == "venv" and name != "pyvenv.cfg"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    for size, scale in {"small": 1, "large": 10}.items():
        with tempfile.TemporaryDirectory() as peer, tempfile.TemporaryDirectory() as project:
            Path(peer, "Snakefile").write_text('rule one:\n    output: "done"\n    shell: "touch done"\n')
            subprocess.run([PROGRAMS / "snakemake", "--cores=1"], cwd=peer, capture_output=True, check=True)
            make_project(Path(project), scale)
            timed = {"snakemake --cores=1": peer} | dict.fromkeys(COMMANDS, project)
            rounds = [[seconds(*each) for each in timed.items()] for _ in range(runs)]
        medians = dict(zip(timed, map(statistics.median, zip(*rounds, strict=True)), strict=True))
        for command, goal in COMMANDS.items():
            figure(f"{size}: {command}", medians[command], "s", at_most=goal)
        ratio = medians["snakemake all_smoke"] / medians["snakemake --cores=1"]
        figure(f"{size}: finished workflow / one-rule workflow", ratio, "x", at_most=1.3)


if __name__ == "__main__":
    main()
