import json
import subprocess
from contextlib import contextmanager


@contextmanager
def serving(project, *arguments):
    """`jumar serve`, and what it printed once ready."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with project.start("jumar", "serve", *arguments, "--json", **pipes) as server:
        try:
            offer = json.loads("".join(iter(lambda: server.stdout.readline() or "}\n", "}\n")) + "}")
            assert "url" in offer, offer
            yield server, offer
        finally:
            server.kill()


def shell(project, line):
    return subprocess.run([*project.prefix, "sh", "-c", line], capture_output=True, text=True).stdout


def without_key(curl):
    return curl.rpartition(" | ")[2].removesuffix(" -H @-")
