"""What a stack is built from: patches and pip's settings."""

import difflib
import subprocess
from pathlib import Path
from unittest import mock

from hypothesis import strategies as st

from jumar.envs import patch
from jumar.envs.plan import patch_changes
from jumar.runtime.pip_settings import read_pip_config, uv_settings
from parsers.inputs import TEXT, damaged, folder_with, outcome, target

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
