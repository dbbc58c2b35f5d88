"""Import the named modules, then record this environment: `python -m jumar.runtime.inspect_env OUT.json MODULE...`."""

import json
import platform
import subprocess
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

_IMPORT_ALL = (
    "import importlib, sys\nfor name in sys.argv[1:]: print('import', name, flush=True); importlib.import_module(name)"
)


def main(output: str, *modules: str) -> None:
    # In a process of their own, so that a crash in a compiled module still ends in a message.
    if subprocess.call([sys.executable, "-c", _IMPORT_ALL, *modules]):
        sys.exit("Error: the environment cannot import the module named last above.")
    # Reversed, so that of two copies the one that Python would import wins.
    packages = {
        each.metadata["Name"]: each.version for each in reversed(list(distributions())) if each.metadata["Name"]
    }
    record = {
        "python": platform.python_version(),
        "architecture": platform.machine(),
        "site_packages": sysconfig.get_path("purelib"),
        "packages": dict(sorted(packages.items())),
    }
    Path(output).write_text(json.dumps(record))


if __name__ == "__main__":
    main(*sys.argv[1:])
