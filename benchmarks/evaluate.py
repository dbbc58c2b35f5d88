"""How busy does evaluation keep a server with 256 slots?

python benchmarks/evaluate.py [--seconds 0.5] [--requests 20000] [--peers PYTHON]

The server runs in a process of its own, on loopback. It holds a slot for each request, for a log-normal time that
depends only on the question. Busy is the share of slot time in use, from the first request to the last answer.
PYTHON is an interpreter with `lm-eval[api]` and `openai`. Every client may have 320 requests under way.
"""

import argparse
import asyncio
import heapq
import json
import os
import random
import re
import socket
import subprocess
import sys
import tempfile
import time
from multiprocessing import Process
from pathlib import Path

import httpx
from aiohttp import web
from figures import figure

SLOTS, AT_ONCE, SPREAD = 256, 320, 0.5
REASONING = "Let us work this out step by step. " * 30

TASK = """
task: echo
dataset_path: json
dataset_kwargs: {data_files: {test: rows.jsonl}}
test_split: test
output_type: generate_until
doc_to_text: question
doc_to_target: answer
generation_kwargs: {until: ["</s>"]}
filter_list: [{name: box, filter: [{function: regex, regex_pattern: 'boxed.(\\d+)'}, {function: take_first}]}]
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
"""
OPENAI = f"""
import asyncio, json, sys
from openai import AsyncOpenAI
async def main():
    client, rows = AsyncOpenAI(base_url=sys.argv[1], api_key="none"), map(json.loads, open("rows.jsonl"))
    async def ask():
        for row in rows:
            await client.chat.completions.create(model="m", messages=[dict(role="user", content=row["question"])])
    await asyncio.gather(*(ask() for _ in range({AT_ONCE})))
asyncio.run(main())
"""


def serve(listener: socket.socket, durations: list[float]) -> None:
    slots, spans = asyncio.Semaphore(SLOTS), []

    async def chat(request: web.Request) -> web.Response:
        number = int(re.search(r"\d+", (await request.json())["messages"][-1]["content"])[0])
        async with slots:
            began = time.monotonic()
            await asyncio.sleep(durations[number])
            spans.append((began, time.monotonic()))
        message = {"role": "assistant", "content": f"{REASONING}\\boxed{{{number}}}"}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return web.json_response({"choices": [choice], "usage": {"completion_tokens": 300}})

    async def figures(_: web.Request) -> web.Response:
        starts, ends = zip(*spans, strict=True)
        spans.clear()
        window = max(ends) - min(starts)
        return web.json_response([len(ends), window, (sum(ends) - sum(starts)) / window / SLOTS])

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", chat), web.get("/v1/figures", figures)])
    web.run_app(app, sock=listener, backlog=4096, print=None, access_log=None)


def best_possible(durations: list[float]) -> float:
    """With a client that takes no time. The last answers leave slots empty, whatever it does."""
    free_at = [0.0] * SLOTS
    for seconds in durations:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return sum(durations) / max(free_at) / SLOTS


def commands(url: str, peers: str | None) -> dict[str, list[str]]:
    jumar = [str(Path(sys.executable).with_name("jumar")), "evaluate", "rows.jsonl", f"--url={url}", "--model=m"]
    found = {"jumar evaluate": [*jumar, "--out=out"]}
    if peers:
        settings = f"--model_args=model=m,base_url={url}/chat/completions,num_concurrent={AT_ONCE}"
        harness = ["-m", "lm_eval", "run", "--model=local-chat-completions", settings, "--apply_chat_template"]
        found["lm-eval"] = [peers, *harness, "--tasks=echo.yaml", "--log_samples", "--output_path=harness"]
        found["openai, asking only"] = [peers, "-c", OPENAI, url]
    return found


def measure(name: str, argv: list[str], folder: str, url: str, requests: int) -> tuple[float, float]:
    quiet = {"HF_HUB_OFFLINE": "1", "HF_HOME": f"{folder}/hub", "NO_PROXY": "127.0.0.1", "OPENAI_API_KEY": "none"}
    with tempfile.TemporaryFile("w+") as said:
        began = time.monotonic()
        client = subprocess.Popen(argv, cwd=folder, env=os.environ | quiet, stdout=said, stderr=said)
        _, status, usage = os.wait4(client.pid, 0)
        seconds = time.monotonic() - began
        if status:
            said.seek(0)
            sys.exit(f"{name} failed:\n{said.read()[-2000:]}")
    answered, window, busy = httpx.get(f"{url}/figures", trust_env=False).json()
    if answered != requests:
        sys.exit(f"{name} sent {answered} requests, and not {requests}")
    cpu, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(f"{name:20} {busy:6.1%} {window:8.1f} {seconds:8.1f} {cpu:6.1f} {memory:5.0f} {os.getloadavg()[0]:5.1f}")
    return busy, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=0.5, help="the mean time of an answer")
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--peers", metavar="PYTHON", type=os.path.abspath)
    options, draws = parser.parse_args(), random.Random(0)
    durations = [options.seconds * draws.lognormvariate(-(SPREAD**2) / 2, SPREAD) for _ in range(options.requests)]
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
        Process(target=serve, args=[listener, durations], daemon=True).start()
        rows = ({"question": f"Repeat the number {n}.", "answer": str(n)} for n in range(options.requests))
        Path(folder, "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        Path(folder, "echo.yaml").write_text(TASK)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        print(f"{'':20}   busy asking s  whole s  CPU s   MiB  load\n{'the limit':20} {best_possible(durations):6.1%}")
        found = {
            name: measure(name, argv, folder, url, options.requests)
            for name, argv in commands(url, options.peers).items()
        }
        busy, ours = found.pop(next(iter(found)))
        figure("jumar evaluate: the server is busy", 100 * busy, "%", at_least=95)
        for name, (_, seconds) in found.items():
            figure(f"{name} / jumar evaluate", seconds / ours, "x")
        if json.loads(Path(folder, "out/summary.json").read_text())["scores"]["acc"]["mean"] != 1:
            sys.exit("Jumar scored a right answer as wrong")


if __name__ == "__main__":
    main()
