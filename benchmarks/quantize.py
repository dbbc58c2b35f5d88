"""Time W8A8 and FP8 to BF16 beside `cp` and a plain torch loop, as whole processes, with a warm page cache.

python benchmarks/quantize.py [--torch-python STACK/bin/python] [--gigabytes 2] [--runs 3] [--directory DIR]
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from jumar.quant.shard import Spec, lay_out

SHARDS = 4
CONVERT = "import sys, pathlib, jumar.quant.convert as c; getattr(c, sys.argv[1])(*map(pathlib.Path, sys.argv[2:]))"


def make_checkpoint(folder: Path, gigabytes: float, shape: tuple[int, int], fp8: bool) -> None:
    """Experts of one shape, `gigabytes` of them in BF16."""
    rng = np.random.default_rng(0)
    config: dict[str, object] = {"model_type": "deepseek_v3"}
    if fp8:
        config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [128, 128]}
        codes = rng.integers(0, 127, shape, np.uint8) | rng.integers(0, 2, shape, np.uint8) << 7
        scales = rng.uniform(1e-4, 1e-3, [-(-side // 128) for side in shape]).astype(np.float32)
        parts = {"weight": ("F8_E4M3", codes), "weight_scale_inv": ("F32", scales)}
    else:
        bits = rng.normal(0, 0.02, shape).astype(np.float32).view(np.uint32) >> 16
        parts = {"weight": ("BF16", bits.astype(np.uint16))}
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config))
    for shard in range(SHARDS):
        tensors = {
            Spec(f"model.layers.{shard}.mlp.experts.{expert}.up_proj.{part}", dtype, array.shape): array
            for expert in range(max(1, round(gigabytes * 1e9 / SHARDS / (2 * shape[0] * shape[1]))))
            for part, (dtype, array) in parts.items()
        }
        opening, starts = lay_out(tensors)
        with (folder / f"model-{shard + 1:05}-of-{SHARDS:05}.safetensors").open("wb") as file:
            file.write(opening)
            for spec in sorted(tensors, key=lambda spec: starts[spec.name]):
                file.write(tensors[spec].data)
    os.sync()


def measure(label: str, command: list[object], output: Path, runs: int) -> None:
    seconds, peaks = [], []
    for _ in range(runs):
        start = time.perf_counter()
        with subprocess.Popen([*map(str, command), output]) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{label} failed")
        seconds.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss // 1024)
        shutil.rmtree(output)
    print(f"| {label} | {statistics.median(seconds):.2f} | {max(peaks)} | {os.getloadavg()[0]:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch-python", help="a Python that has torch; without it the torch loop is left out")
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--directory", help="where the checkpoints lie meanwhile")
    arguments = parser.parse_args()

    print("| Case | Median seconds | Peak MiB | Load |\n|---|---|---|---|")
    for case, conversion, shape, fp8 in [
        ("BF16 to W8A8", "quantize", (1536, 4096), False),
        ("the same in 40 kB tensors", "quantize", (40, 500), False),
        ("FP8 to BF16", "dequantize", (1536, 4096), True),
    ]:
        with tempfile.TemporaryDirectory(dir=arguments.directory) as scratch:
            source, output = Path(scratch, "source"), Path(scratch, "output")
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(make_checkpoint, source, arguments.gigabytes, shape, fp8).result()
            commands: dict[str, list[object]] = {"Jumar": [sys.executable, "-c", CONVERT, conversion, source]}
            if not fp8:  # FP8 to BF16 writes as much as these copies do
                commands["`cp`"] = ["cp", "-r", "--reflink=never", source]
            if arguments.torch_python:
                loop = Path(__file__).with_name("quantize_torch.py")
                commands["torch loop"] = [arguments.torch_python, loop, conversion, source]
            for tool, command in commands.items():
                measure(f"{case}: {tool}", command, output, arguments.runs)


if __name__ == "__main__":
    main()
