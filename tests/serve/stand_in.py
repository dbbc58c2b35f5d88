"""An OpenAI-compatible server that knows the check's questions, with faults that a test can switch on.

As a program it takes the place of `vllm serve`, with the 0.9.2 release's rules for a head and its headless ranks.
It needs only the standard library, since the test hosts run it.
"""

import argparse
import json
import os
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

FACTS = {
    "France": "The capital of France is Paris.",
    "Italy": "The capital of Italy is Rome.",
    "Romeo": "Shakespeare wrote it.",
    "planet": "Jupiter is the largest.",
    "ocean": "The Pacific.",
    "Japan": "It is Tokyo.",
    "中国": "中国的首都是北京。",
}
KNOWN_FIELDS = {"model", "messages", "prompt", "stream", "stream_options", "max_tokens", "temperature", "top_p"}
KNOWN_FIELDS |= {"top_k", "vllm_xargs"}
NO_TEMPLATE = (
    "As of transformers v4.44, default chat template is no longer allowed, so you must provide a chat template"
)


class Refusal(Exception):
    pass


def question_in(body):
    return body["prompt"].rpartition("Question:")[2] if "prompt" in body else body["messages"][-1]["content"]


def fact_for(body):
    return next((fact for word, fact in FACTS.items() if word in question_in(body)), "Hello.")


class Server(ThreadingHTTPServer):
    """A token is four characters. `answer` makes a request's text, and `edit` may change a stream's events."""

    request_queue_size = 256

    def __init__(self, address=("127.0.0.1", 0), model="m", key="key", answer=fact_for, edit=list, reasoning=False):
        super().__init__(address, Handler)
        self.model, self.key, self.answer, self.edit, self.reasoning = model, key, answer, edit, reasoning
        self.bodies = []

    def handle_error(self, *_):
        pass  # a client that left


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write((text if isinstance(text, str) else json.dumps(text)).encode())

    def admitted(self):
        if allowed := not self.server.key or self.headers["Authorization"] == f"Bearer {self.server.key}":
            return allowed
        return self.send(401, {"error": "Unauthorized"})

    def do_GET(self):
        if self.path == "/health" or self.admitted():
            self.send(200, {"data": [{"id": self.server.model}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.admitted():
            return None
        self.server.bodies.append(body)
        if unknown := body.keys() - KNOWN_FIELDS:
            print(f"WARNING The following fields were present in the request but ignored: {unknown}", flush=True)
        try:
            text = self.server.answer(body)
        except Refusal as refusal:
            return self.send(400, {"object": "error", "message": str(refusal)})
        every = [text[at : at + 4] for at in range(0, len(text), 4)]
        tokens = every[: body["max_tokens"]]
        finish, usage = "stop" if tokens == every else "length", {"completion_tokens": len(tokens)}

        def choice(holder, text, finish=None):
            said = {"reasoning_content" if self.server.reasoning else "content": text}
            return [({"text": text} if "prompt" in body else {holder: said}) | {"finish_reason": finish}]

        if not body.get("stream"):
            return self.send(200, {"id": "1", "choices": choice("message", "".join(tokens), finish), "usage": usage})
        chunks = [{"choices": choice("delta", token)} for token in tokens]
        chunks += [{"choices": choice("delta", "", finish)}, {"choices": [], "usage": usage}]
        events = [f"data: {json.dumps({'id': '1'} | chunk, ensure_ascii=False)}\n\n" for chunk in chunks]
        return self.send(200, "".join(self.server.edit([*events, "data: [DONE]\n\n"])), "text/event-stream")


def load(options):
    print("Loading safetensors checkpoint shards:  50% Completed | 1/2", flush=True)
    fate = os.environ.get("FATE", "").removeprefix(f"{socket.gethostname()}:")
    if fate in ("full", "stuck"):
        print("ERROR 07-08 10:00:00 [core.py:586] EngineCore failed to start.")
        print("ERROR 07-08 10:00:00 [core.py:586] RuntimeError: NPU out of memory. Tried to allocate 1.75 GiB")
    if fate == "full":
        sys.exit(0 if options.headless else 1)
    if fate == "odd":
        sys.exit("the moon is in the wrong phase")
    if fate in ("stuck", "slow"):
        threading.Event().wait()


def join(options):
    while True:
        try:
            link = socket.create_connection((options.data_parallel_address, options.data_parallel_rpc_port))
        except ConnectionRefusedError:
            time.sleep(0.05)
        else:
            load(options)
            first = options.data_parallel_start_rank
            link.sendall(json.dumps(list(range(first, first + options.data_parallel_size_local))).encode() + b"\n")
            threading.Event().wait()


def lead(options):
    if options.data_parallel_start_rank:
        sys.exit("ValueError: data_parallel_start_rank is only applicable in headless mode")
    waiting = set(range(options.data_parallel_size_local, options.data_parallel_size))
    if waiting:
        with socket.create_server((options.data_parallel_address, options.data_parallel_rpc_port)) as handshake:
            while waiting:
                for rank in json.loads(handshake.accept()[0].makefile().readline() or "[]"):
                    waiting.remove(rank)
    load(options)

    def answer(body):
        if "messages" in body and not (options.model / "chat_template.jinja").exists():
            raise Refusal(NO_TEMPLATE)
        if os.environ.get("FATE") == "crash" and "Japan" in question_in(body):
            print("RuntimeError: NPU out of memory. Tried to allocate 1.75 GiB", flush=True)
            os._exit(1)
        return fact_for(body) + "\n\nQuestion: Why?\nAnswer: So." * 50 * ("prompt" in body)

    address = options.host, options.port
    Server(address, options.served_model_name, os.environ["VLLM_API_KEY"], answer).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(allow_abbrev=False)
    parser.add_argument("command", choices=["serve"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--headless", action="store_true")
    for name in ("host", "served-model-name", "data-parallel-address"):
        parser.add_argument(f"--{name}")
    for name, default in {"size": 1, "size-local": 1, "start-rank": 0, "rpc-port": 29550}.items():
        parser.add_argument(f"--data-parallel-{name}", type=int, default=default)
    parser.add_argument("--port", type=int)
    options = parser.parse_known_args()[0]
    (join if options.headless else lead)(options)
