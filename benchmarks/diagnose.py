"""Time `jumar diagnose` on a gigabyte of logs, as a whole process, beside grep.

    python benchmarks/diagnose.py [--megabytes 1024] [--folder DIR] [SHAPE...]

`grep_signatures` looks for Jumar's own patterns; `grep_words` is what one types by hand. Neither ranks what it finds.
`read` only reads the files. Files are in the page cache. Fails if a diagnosis is wrong.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from figures import figure

from jumar.diagnose.catalog import catalog

RANKS = 512
GREP_SECONDS = 15
CULPRIT = 317
ROOT = "2026-03-02 10:00:00,000 RuntimeError: NPU out of memory. Tried to allocate 3.00 GiB (NPU 5; 60.96 GiB total)\n"
ECHO = "EI0002: [PID: 7] 2026-03-02-10:30:00.101.202 The wait execution of the Notify register times out.\n"
ERRORS = [
    ECHO,
    "[ERROR] HCCL(7,python):2026-03-02-10:30:01.000.000 [task_exception_handler.cc:610] Task run failed, streamID[9]\n",
    "[ERROR] 2026-03-02-10:30:02 (PID:7, Device:0, RankID:-1) ERR02005 DIST internal error\n",
    'Traceback (most recent call last):\n  File "/app/train.py", line 9, in step\n    work.wait()\n',
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [192.0.2.7]:4000\n",
    "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.\n",
    "AssertionError: the group is not initialized\n",
]
DECOYS = [
    "WARNING 03-02 09:00:00 [loader.py:12] retrying after RuntimeError: NPU out of memory. Tried to allocate 1 GiB\n",
    "[prompt] Why does it fail?\n[response] It says\nOSError: [Errno 28] No space left on device\n[ground_truth] 4\n",
    "        Possible Cause: the port is taken: Address already in use\n",
]


def healthy(rng: random.Random) -> str:
    if rng.random() < 0.9:
        clock = f"09:{rng.randrange(60):02}:{rng.randrange(60):02}"
        return f"(WorkerDict pid=7) INFO 03-02 {clock} [worker.py:{rng.randrange(999)}] {rng.random():.3f} GB free\n"
    names = ["actor/entropy", "actor/pg_loss", "actor/grad_norm", "critic/rewards/mean", "timing_s/step"]
    return f"step:{rng.randrange(999)} - " + " - ".join(f"{name}:{rng.random()}" for name in names) + "\n"


# Each shape: the number of files, and what fills them.
SHAPES = {
    "ranks": (RANKS, healthy),
    "errors": (RANKS, lambda rng: rng.choice(ERRORS)),
    "errors_and_steps": (RANKS, lambda rng: rng.choice([*ERRORS, healthy(rng)])),
    "decoys": (RANKS, lambda rng: rng.choice(DECOYS)),
    "one_file": (1, healthy),
    "one_line": (1, lambda rng: healthy(rng).replace("\n", " ")),
    "one_line_of_errors": (1, lambda rng: rng.choice(ERRORS).replace("\n", " ")),
}


def write(folder: Path, shape: str, megabytes: int) -> list[Path]:
    count, line = SHAPES[shape]
    rng = random.Random(0)
    piece = "".join(line(rng) for _ in range(2000)).encode()
    files = [folder / f"rank_{rank}.log" for rank in range(count)]
    for rank, file in enumerate(files):
        with file.open("wb") as log:
            for _ in range(-(-(megabytes << 20) // count // len(piece))):
                log.write(piece)
            log.write(b"\n" + (ROOT if rank == CULPRIT % count else ECHO).encode())
    return files


def measure(argv: list[str]) -> tuple[dict[str, float | str], str]:
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(argv, stdout=output, stderr=subprocess.DEVNULL, env=os.environ | {"LC_ALL": "C"})
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        output.seek(0)
        figures = {"s": seconds, "cpu_s": usage.ru_utime + usage.ru_stime, "MiB": usage.ru_maxrss / 1024}
        code = os.waitstatus_to_exitcode(status)
        gave_up = {"gave_up": "too slow" if code == 124 else f"exit code {code}"} if code not in (0, 1) else {}
        return {name: round(value, 2) for name, value in figures.items()} | gave_up, output.read()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--folder", type=Path, help="where the logs are written for a while")
    parser.add_argument("--no-peers", action="store_true")
    options = parser.parse_args()
    jumar = str(Path(sys.executable).with_name("jumar"))
    patterns = "|".join(
        f"(?:{pattern})" for signature in catalog().signatures for pattern in signature.patterns + signature.in_error
    )
    grep = ["timeout", str(GREP_SECONDS), "grep", "-c"]
    peers = {
        "read": ["wc", "-l"],
        "grep_words": [*grep, "-iE", "error|exception|traceback|killed|timeout"],
        "grep_signatures": [*grep, "-P", patterns],
    }
    for shape in options.shapes:
        folder = Path(tempfile.mkdtemp(dir=options.folder))
        try:
            files = write(folder, shape, options.megabytes)
            figures, answer = measure([jumar, "diagnose", "--json", str(folder)])
            first = json.loads(answer)["evidence"][0]
            assert (first["file"], first["text"]) == (str(files[CULPRIT % len(files)]), ROOT.strip()), first
            row = {"shape": shape, "load": round(os.getloadavg()[0], 1), "jumar": figures}
            if not options.no_peers:
                row |= {name: measure([*argv, *map(str, files)])[0] for name, argv in peers.items()}
            print(json.dumps(row), flush=True)
            if not options.no_peers:
                least = " (stopped)" * ("gave_up" in row["grep_signatures"])
                figure(
                    f"{shape}: grep for the same patterns{least} / jumar diagnose",
                    row["grep_signatures"]["s"] / figures["s"],
                    "x",
                    at_least=2,
                )
        finally:
            shutil.rmtree(folder)


if __name__ == "__main__":
    main()
