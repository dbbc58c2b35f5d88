"""A hub on loopback that speaks the parts of Hugging Face's and ModelScope's protocols that Jumar uses.

Run as a program, it serves the repositories in a pickle on a given port.
"""

import hashlib
import json
import pickle
import re
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlparse


class Hub(ThreadingHTTPServer):
    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories = {}
        self.commit = "a" * 40
        self.downloads = []  # (file, first byte, revision)
        self.credentials = set()
        self.tamper = lambda name, body: body


def _hugging_face_entry(name, body):
    entry = {
        "type": "file",
        "path": name,
        "size": len(body),
        "oid": hashlib.sha1(b"blob %d\0%s" % (len(body), body)).hexdigest(),
    }
    if name.endswith((".safetensors", ".parquet")):
        entry["lfs"] = {"oid": hashlib.sha256(body).hexdigest(), "size": len(body), "pointerSize": 134}
    return entry


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url, hub = urlparse(self.path), self.server
        hub.credentials.add(self.headers.get("Authorization") or self.headers.get("Cookie"))
        found = re.fullmatch(
            r"(?:/api(?:/v1)?)?(?:/models|/datasets)?/([^/]+/[^/]+)/(\w+)/?([^/]*)/?(.*)", unquote(url.path)
        )
        if not found or (files := hub.repositories.get(found[1])) is None:
            return self.send_error(404)
        match found.groups()[1:]:
            case "revision", *_:
                return self._json({"id": found[1], "sha": hub.commit})
            case "tree", *_:
                return self._json([_hugging_face_entry(*entry) for entry in files.items()])
            case "repo", "files" | "tree", _:
                listed = [
                    {"Path": n, "Type": "blob", "Size": len(b), "Sha256": hashlib.sha256(b).hexdigest()}
                    for n, b in files.items()
                ]
                return self._json({"Code": 200, "Data": {"Files": listed, "TotalCount": len(listed)}})
            case "resolve", revision, name:
                return self._file(name, files[name], revision)
        query = parse_qs(url.query)
        return self._file(query["FilePath"][0], files[query["FilePath"][0]], query["Revision"][0])

    def _json(self, value):
        self._send(200, json.dumps(value).encode())

    def _file(self, name, body, revision):
        first = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.downloads.append((name, first, revision))
        self._send(206 if first else 200, self.server.tamper(name, body[first:]), len(body) - first)

    def _send(self, code, body, length=None):
        self.send_response(code)
        self.send_header("Content-Length", str(len(body) if length is None else length))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    server = Hub(int(sys.argv[1]))
    server.repositories = pickle.loads(Path(sys.argv[2]).read_bytes())
    print("ready", flush=True)
    server.serve_forever()
