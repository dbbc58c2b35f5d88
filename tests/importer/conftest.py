import os
import subprocess
import textwrap
from pathlib import Path

import pytest

from jumar.importer.launches import Trace
from jumar.importer.run import Request, import_script

# In place of the launcher; each launch ends with a record separator.
RECORDER = """python3() { shift 2; printf '%s\\0' "$@" $'\\x1e' >&9; }; export -f python3\n"""


@pytest.fixture
def scripts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Scripts()


class Scripts:
    """Scripts in the current folder. Each gets the arguments `one` and `two words`."""

    arguments = ["one", "two words"]

    def write(self, text, name="run.sh"):
        (path := Path(name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n").replace("VERL", "python3 -m verl.trainer.main_ppo"))
        return path

    def imported(self, text, *arguments, **options):
        return import_script(Request(self.write(text), list(arguments), **options))

    def followed(self, path, **variables):
        trace = Trace(path, self.arguments, variables, "npu")
        return list(map(trace.shell.variables.doubts.shown, trace.chosen(1).arguments))

    def in_bash(self, paths):
        """The first launch of each, from one process."""
        runs = (f"(set -- one 'two words'; . {path}) 9>&1 >/dev/null; printf '\\x1d'" for path in paths)
        environment = {"PATH": os.defpath, "HOME": "$HOME", "LC_ALL": "C.UTF-8"}
        self.write(RECORDER + "\n".join(runs), "all.sh")
        done = subprocess.run(["bash", "all.sh"], env=environment, capture_output=True, stdin=subprocess.DEVNULL)
        return [run.partition("\x1e")[0].split("\0")[:-1] for run in done.stdout.decode().split("\x1d")[:-1]]
