"""Tell uv what pip is configured to use, since uv reads neither pip.conf nor PIP_* variables."""

import ast
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

_SECTIONS_BY_PRECEDENCE = ("global", "install", ":env:")
_UV_VARIABLES = {
    "index-url": "UV_DEFAULT_INDEX",
    "extra-index-url": "UV_INDEX",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


@dataclass(frozen=True)
class UvSettings:
    """Addresses travel as variables, never as arguments: they may hold a password."""

    variables: dict[str, str]
    offline: bool

    @property
    def arguments(self) -> list[str]:
        return ["--no-index"] if self.offline else []


def read_pip_config(python: str = sys.executable) -> dict[str, str]:
    done = subprocess.run([python, "-m", "pip", "config", "list"], capture_output=True, text=True)
    if done.returncode:  # its message may quote a line with a password
        raise OSError(f"pip cannot read its configuration; `{python} -m pip config list` says why")
    entries = dict(line.split("=", 1) for line in done.stdout.splitlines() if "=" in line)
    return {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in _SECTIONS_BY_PRECEDENCE
        for key, value in entries.items()
        if key.startswith(f"{section}.")
    }


def uv_settings(pip_config: dict[str, str]) -> UvSettings:
    variables = {name: " ".join(pip_config[key].split()) for key, name in _UV_VARIABLES.items() if pip_config.get(key)}
    if links := pip_config.get("find-links"):
        # pip passes over a folder that is not there; uv would stop.
        usable = [link for link in links.split() if "://" in link or Path(link).exists()]
        if usable:
            variables["UV_FIND_LINKS"] = ",".join(usable)
    if timeout := pip_config.get("timeout", pip_config.get("default-timeout")):
        try:
            variables["UV_HTTP_TIMEOUT"] = str(max(1, round(float(timeout))))
        except (ValueError, OverflowError):
            raise OSError("The `timeout` in pip's configuration is not a number of seconds") from None
    variables["UV_INDEX_STRATEGY"] = "unsafe-best-match"  # pip's own rule: every index is an equal
    # A uv variable that the user set is the more specific wish.
    variables |= {name: os.environ[name] for name in variables if name.startswith("UV_") and name in os.environ}
    return UvSettings(variables, offline=pip_config.get("no-index", "").lower() in {"1", "true", "yes", "on"})
