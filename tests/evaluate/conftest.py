import json
import re
import sys
import threading
from contextlib import nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jumar.evaluate import own_server
from jumar.serve import client


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request |= {"path": self.path, "key": self.headers["Authorization"], "text": request["messages"][-1]["content"]}
        request["number"] = int(re.findall(r"\d+", request["text"])[0])
        self.server.requests.append(request)
        if (reply := self.server.reply(request)) is None:
            return
        if isinstance(reply, str):
            reply = self.server.completion(reply)
        status, body, *headers = reply if isinstance(reply, tuple) else (200, json.dumps(reply))
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body.encode()))]:
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class ChatServer(ThreadingHTTPServer):
    """`reply` gives a text, a whole completion, (status, body, *headers), or None to hang up."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/v1", []
        self.reply = self.square

    @staticmethod
    def square(request):
        return f"\\boxed{{{request['number'] ** 2}}}"

    @staticmethod
    def completion(content, ending="stop", **more):
        choice = {"index": 0, "message": {"content": content, **more}, "finish_reason": ending}
        return {"choices": [choice], "usage": {"completion_tokens": 3}}

    def endpoint(self, **options):
        return client.Endpoint(self.url, "m", "secret-key", **options)

    def handle_error(self, *_):
        if not isinstance(sys.exception(), ConnectionError):  # the client has left
            raise


@pytest.fixture
def server(monkeypatch):
    """Also takes the place of the server that a job would start."""
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.001)
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        monkeypatch.setattr(own_server, "running_server", lambda _: nullcontext(server.endpoint()))
        yield server
        server.shutdown()
