"""Time `jumar prepare` as a whole process: on GSM8K beside verl's own script, and on 1.8 million DAPO-shaped rows.

python benchmarks/prepare.py gsm8k FOLDER --verl-python STACK/bin/python --verl-script VERL/examples/data_preprocess/gsm8k.py
python benchmarks/prepare.py dapo [--rows 1800000]
"""  # noqa: E501

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet
from figures import figure

from jumar.data.catalog import DAPO_WORDING

JUMAR = Path(sys.executable).with_name("jumar")
SPLITS = ("train", "test")
DISTINCT = 18_000
HUB_CARD = """---
configs:
- config_name: main
  data_files: [{split: train, path: main/train-*}, {split: test, path: main/test-*}]
---
"""


def measure(label: str, command: list[object], runs: int, variables: dict[str, str] | None = None) -> float:
    seconds, cpu, peaks = [], [], []
    for _ in range(runs):
        start = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(list(map(str, command)), env=os.environ | (variables or {}), **quiet) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{label} failed: {' '.join(map(str, command))}")
        seconds.append(time.perf_counter() - start)
        cpu.append(usage.ru_utime + usage.ru_stime)
        peaks.append(usage.ru_maxrss // 1024)
    figures = f"{statistics.median(seconds):.2f} | {statistics.median(cpu):.2f} | {max(peaks)}"
    print(f"| {label} | {figures} | {os.getloadavg()[0]:.1f} |", flush=True)
    return statistics.median(seconds)


def gsm8k(arguments: argparse.Namespace, scratch: Path) -> None:
    """Both read one copy in the hub's layout. After its first run, verl's script has the `datasets` cache to help."""
    (hub := scratch / "gsm8k" / "main").mkdir(parents=True)
    (hub.parent / "README.md").write_text(HUB_CARD)
    for split in SPLITS:
        table = pyarrow.json.read_json(arguments.folder / f"{split}.jsonl")
        pyarrow.parquet.write_table(table, hub / f"{split}-00000-of-00001.parquet")
    ours = measure("Jumar", [JUMAR, "prepare", hub.parent, scratch / "jumar", "--dataset=gsm8k"], arguments.runs)
    script = [arguments.verl_python, arguments.verl_script, f"--local_dataset_path={hub.parent}"]
    offline = {"HF_HOME": str(scratch / "cache"), "HF_HUB_OFFLINE": "1"}
    theirs = measure("verl's script", [*script, f"--local_save_dir={scratch}/verl"], arguments.runs, offline)
    for split in SPLITS:
        one, other = (pyarrow.parquet.read_table(scratch / tool / f"{split}.parquet") for tool in ("jumar", "verl"))
        if one.to_pylist() != other.to_pylist():
            sys.exit(f"The {split} rows differ.")
    figure("GSM8K, equal rows: verl's script / jumar prepare", theirs / ours, "x", at_least=5)


def write_dapo(path: Path, rows: int, repeated: bool) -> None:
    """Prompts as long as DAPO's, a fifth of them in Chinese. The Parquet file has row groups of a million rows."""
    draws = random.Random(0)
    words = [f"{draws.getrandbits(16):x}" for _ in range(2000)], [chr(0x4E00 + code) for code in range(2000)]
    problems = [" ".join(draws.choices(words[number % 5 == 0], k=55)) for number in range(DISTINCT)]

    def block(first: int) -> list[dict[str, object]]:
        return [
            {
                "data_source": "math_dapo",
                "prompt": [{"content": f"{problem} {number}".join(DAPO_WORDING), "role": "user"}],
                "ability": "MATH",
                "reward_model": {"ground_truth": str(number % 1000), "style": "rule-lighteval/MATH_v2"},
                "extra_info": {"index": f"{number:036x}"},
            }
            for number, problem in enumerate(problems, first)
        ]

    firsts = range(0, rows, DISTINCT)
    if path.suffix == ".jsonl":
        text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in block(0))
        with path.open("w", encoding="utf-8") as file:
            file.writelines(text for _ in firsts)
        return
    table = pyarrow.Table.from_pylist(block(0))
    messages, after = table["prompt"].combine_chunks(), DAPO_WORDING[1]

    def altered(first: int) -> pyarrow.Table:
        content = pc.replace_substring(messages.values.field("content"), after, f" {first}{after}")
        values = pc.make_struct(content, messages.values.field("role"), field_names=["content", "role"])
        return table.set_column(1, "prompt", pyarrow.ListArray.from_arrays(messages.offsets, values))

    pyarrow.parquet.write_table(pyarrow.concat_tables(table if repeated else altered(first) for first in firsts), path)


def dapo(arguments: argparse.Namespace, scratch: Path) -> None:
    for label, name, repeated in [
        (f"Parquet, {DISTINCT:,} rows repeated", "rows.parquet", True),
        ("Parquet, all rows different", "rows.parquet", False),
        (f"JSONL, {DISTINCT:,} rows repeated", "rows.jsonl", True),
    ]:
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
            pool.submit(write_dapo, scratch / name, arguments.rows, repeated).result()
        seconds = measure(label, [JUMAR, "prepare", scratch / name, scratch / "out"], arguments.runs)
        figure(f"jumar prepare: {label}", seconds, "s", at_most=20)
        written = sum(pyarrow.parquet.read_metadata(scratch / "out" / f"{split}.parquet").num_rows for split in SPLITS)
        if written != (DISTINCT if repeated else -(-arguments.rows // DISTINCT) * DISTINCT):
            sys.exit(f"{written} rows were written.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=3)
    cases = parser.add_subparsers(required=True)
    (case := cases.add_parser("gsm8k")).set_defaults(run=gsm8k)
    case.add_argument("folder", type=Path, help="with GSM8K's train.jsonl and test.jsonl")
    case.add_argument("--verl-python", required=True)
    case.add_argument("--verl-script", required=True)
    (case := cases.add_parser("dapo")).set_defaults(run=dapo)
    case.add_argument("--rows", type=int, default=1_800_000)
    arguments = parser.parse_args()
    print("| Case | Median seconds | CPU seconds | Peak MiB | Load |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        arguments.run(arguments, Path(scratch))


if __name__ == "__main__":
    main()
