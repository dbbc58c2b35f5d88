"""The system's git, with the site's mirrors."""

import os
import subprocess
from pathlib import Path

from jumar.errors import fault
from jumar.secrets import redact


def git(
    folder: Path, *arguments: str, mirrors: dict[str, str] | None = None, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    settings = [(f"url.{mirror}.insteadOf", original) for original, mirror in (mirrors or {}).items()]
    if any(mirror.startswith(("/", "file:")) for mirror in (mirrors or {}).values()):
        settings.append(("protocol.file.allow", "always"))  # git refuses a submodule in a local folder otherwise
    settings += [("core.autocrlf", "false"), ("gc.auto", "0"), ("maintenance.auto", "false")]
    variables = {
        name: value for name, value in os.environ.items() if name not in {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}
    }
    first = int(variables.get("GIT_CONFIG_COUNT", 0))
    for number, (key, value) in enumerate(settings, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    variables |= {
        "GIT_CONFIG_COUNT": str(first + len(settings)),
        # Inside a project's own repository, `git apply` would skip every file and report success.
        "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent),
        "GIT_LFS_SKIP_SMUDGE": "1",  # a model's repository would bring its weights
        "GIT_TERMINAL_PROMPT": "0",
        "LC_ALL": "C",
    }
    try:
        return subprocess.run(["git", *arguments], cwd=folder, env=variables, input=stdin, capture_output=True)
    except FileNotFoundError:
        raise fault("git", "This program is not installed here, and the stack's sources need it.") from None


def said(result: subprocess.CompletedProcess[bytes]) -> str:
    return redact(result.stderr.decode(errors="replace").strip())
