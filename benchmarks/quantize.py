"""Time W8A8 and FP8 to BF16 beside `cp` and their peers, as whole processes, taking turns.

python benchmarks/quantize.py [CASE...] [--torch PYTHON] [--llm-compressor PYTHON] [--msmodelslim PYTHON] [--smol DIR]

The checkpoints have Qwen3-30B-A3B's shapes and fewer layers. Jumar's time always includes its checksums and the flush
to disk. A cold run starts with the source evicted from the page cache, and counts the flush for every tool.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

HERE = Path(__file__).parent
# The options of quantize_checkpoint.py, and the peers that run. msmodelslim takes twice the model's size in memory.
CASES = {
    "large": (["--layers=6"], ["cp", "torch", "llm_compressor", "msmodelslim"]),
    "large-many": (["--layers=6", "--tensors=50000"], []),
    "medium": (["--layers=2"], ["cp", "llm_compressor", "msmodelslim"]),
    "medium-many": (["--layers=2", "--tensors=50000"], []),
    "fp8": (["--layers=6", "--fp8"], ["cp", "torch"]),
    "smol": ([], ["cp", "torch", "llm_compressor", "msmodelslim"]),
}


def set_cache(folder: Path, warm: bool) -> None:
    for path in folder.glob("*.safetensors"):
        with path.open("rb", buffering=0) as file:
            if not warm:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while warm and file.read(1 << 20):
                pass


def flush(folder: Path) -> None:
    subprocess.run(["sync", *folder.glob("*.safetensors")], check=True)


def measure(command: list[object], output: Path, warm: bool) -> tuple[float, float, int]:
    """Seconds, processor seconds, and peak MiB. The source is the command's last word."""
    set_cache(Path(str(command[-1])), warm)
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        with subprocess.Popen([*map(str, command), output], stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    if not warm:
        flush(output)
    seconds = time.perf_counter() - start
    shutil.rmtree(output)
    return seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss // 1024


def run_case(case: str, arguments: argparse.Namespace, scratch: Path) -> None:
    options, peers = CASES[case]
    conversion = "dequantize" if case == "fp8" else "quantize"
    source = copied = arguments.smol if case == "smol" else scratch / "source"
    if options:
        subprocess.run([sys.executable, HERE / "quantize_checkpoint.py", source, *options], check=True)
        flush(source)
    commands: dict[str, list[object]] = {"jumar": [Path(sys.executable).with_name("jumar"), conversion, source]}
    subprocess.run([*map(str, commands["jumar"]), scratch / "first"], check=True, capture_output=True)  # compiles
    if case == "fp8":
        copied = scratch / "first"
    else:
        shutil.rmtree(scratch / "first")
    for peer in peers:
        if peer == "cp":
            commands[peer] = ["cp", "-rL", "--reflink=never", copied]
        elif python := getattr(arguments, peer):
            commands[peer] = [python, HERE / "quantize_peers.py", f"{peer}_{conversion}", source]

    size = sum(path.stat().st_size for path in source.glob("*.safetensors")) / 1e9
    for cache in arguments.cache:
        results: dict[str, list[tuple[float, float, int]]] = {tool: [] for tool in commands}
        for turn in range(arguments.runs):
            for tool, command in commands.items():
                if tool in ("jumar", "cp") or turn < arguments.peer_runs:
                    results[tool].append(measure(command, scratch / "output", cache == "warm"))
        own = statistics.median(seconds for seconds, _, _ in results["jumar"])
        for tool, runs in results.items():
            seconds, busy, peaks = zip(*runs, strict=True)
            middle = statistics.median(seconds)
            times = f"{middle:.2f} | {min(seconds):.2f} | {middle / own:.1f} | {statistics.median(busy):.2f}"
            load = os.getloadavg()[0]
            print(f"| {case}, {size:.2f} GB, {cache} | {tool} | {times} | {max(peaks)} | {load:.1f} |", flush=True)
        for tool in list(results)[1:]:
            ratio = statistics.median(seconds for seconds, _, _ in results[tool]) / own
            figure(f"{case}, {cache}: {tool} / jumar {conversion}", ratio, "x", at_least=None if tool == "cp" else 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; all if unset")
    for peer in ("torch", "llm-compressor", "msmodelslim"):
        parser.add_argument(f"--{peer}", metavar="PYTHON", help=f"a Python that has {peer}, which is else left out")
    parser.add_argument("--smol", type=Path, help="the folder of SmolLM2-135M-Instruct")
    parser.add_argument("--cache", nargs="+", choices=["warm", "cold"], default=["warm", "cold"])
    parser.add_argument("--runs", type=int, default=3, help="of Jumar and cp")
    parser.add_argument("--peer-runs", type=int, default=1)
    parser.add_argument("--directory", help="where up to 23 GB lie meanwhile")
    arguments = parser.parse_args()

    print("| Case | Tool | Median s | Best s | Times Jumar's | Processor s | Peak MiB | Load |\n" + "|---" * 8 + "|")
    for case in arguments.cases or [case for case in CASES if case != "smol" or arguments.smol]:
        with tempfile.TemporaryDirectory(dir=arguments.directory) as scratch:
            run_case(case, arguments, Path(scratch))


if __name__ == "__main__":
    main()
