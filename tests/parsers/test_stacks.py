"""What a stack is built from: patches, locks and pip's settings."""

import difflib
import subprocess
from pathlib import Path
from unittest import mock

from hypothesis import example
from hypothesis import strategies as st

from jumar.bundle.wheelhouse import pins_on
from jumar.config.project import Project
from jumar.config.setup import load_setup
from jumar.envs import patch
from jumar.envs.plan import lock_pins, patch_changes
from jumar.runtime.pip_settings import read_pip_config, uv_settings
from parsers.inputs import REFUSED, TEXT, damaged, folder_with, outcome, target

LINES = st.lists(TEXT.map(lambda text: text.replace("\n", "") + "\n"), min_size=1, max_size=4)
PATCH = "Why.\n\ndiff --git a/f b/f\n--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"


def patched(before, data):
    with folder_with({"tree/f": before, "p.patch": data}) as root:
        refused = outcome(patch._apply, root / "tree", "p.patch", patch_changes(Path("p.patch")), "package")
        assert sorted(path.name for path in root.iterdir()) == ["p.patch", "tree"]
        return refused or [path.read_bytes() for path in root.glob("tree/f")]


@target(LINES, LINES, st.sampled_from(["utf-8", "utf-8-sig"]), st.sampled_from(["\n", "\r\n"]), examples=8)
def test_a_patch_applies_however_it_was_saved(before, added, encoding, ending):
    after = [*before[1:], *added, "new\n"]
    text = "Why: --- a reason.\n\n" + "".join(difflib.unified_diff(before, after, "a/f", "b/f"))
    assert patched("".join(before), text.replace("\n", ending).encode(encoding)) == ["".join(after).encode()]


@target(damaged([PATCH], ["@@", "../", "/dev/null", "--- ", "+++ ", "\\ No newline at end of file\n"]), examples=8)
def test_any_patch_is_applied_or_refused(data):
    patched("a\nb\n", data)


@target(st.lists(TEXT.map(lambda text: f"https://u:{''.join(text.split())}@h/=a"), min_size=1, max_size=3))
def test_pips_addresses_reach_uv(addresses):
    listed = {
        "global.index-url": "other",
        ":env:.index-url": addresses[0],
        "install.extra-index-url": "\n".join(addresses),
    }
    listing = subprocess.CompletedProcess([], 0, "".join(f"{key}={value!r}\n" for key, value in listed.items()))
    with mock.patch("subprocess.run", return_value=listing), mock.patch.dict("os.environ", clear=True):
        variables = uv_settings(read_pip_config()).variables
    assert (variables["UV_DEFAULT_INDEX"], variables["UV_INDEX"].split()) == (addresses[0], addresses)


LOCK = "numpy==1.26.4  # why\n\ntorch==2.13.0+cpu ; platform_machine == 'x86_64' or python_version == '3.9'\n"
FILES = {"envs/s.yaml": "{accelerator: cpu, python: '>=3', lock: s.lock}", "config/sites/s.yaml": ""}
FILES["config/recipes/r.yaml"] = "{stack: s, model: {hub: a/b}}"
SAVED_ON_WINDOWS = LOCK.replace("\n", "\r\n").encode("utf-8-sig")


@target(damaged([LOCK], ["-e .", " \\\n", "--hash=", " @ ", "~=", "extra", "[a]", "\r\n"]))
@example(SAVED_ON_WINDOWS)
def test_any_lock_gives_requirements_or_is_refused(data):
    with folder_with(FILES | {"envs/s.lock": data}) as root:
        lines = lock_pins(load_setup(Project(root), "r", Project(root).site("s")))
    pins = outcome(list, pins_on({"platform_machine": "aarch64", "python_version": "3.11"}, lines))
    assert pins is REFUSED or len(pins) <= len(lines)
    assert data != SAVED_ON_WINDOWS or list(map(str, pins)) == ["numpy==1.26.4"]
