import shutil

import pytest
from support.project import manifest
from support.sources import commit, git, one_line_patch, wheel

from jumar.envs.archive import unpack
from jumar.errors import JumarError


@pytest.fixture
def upstream(tmp_path):
    return tmp_path / "hosting" / "lib.git"


@pytest.fixture
def tree(workspace, tmp_path):
    return lambda label: unpack(workspace.build("mine", label), tmp_path / "unpacked")


@pytest.mark.parametrize("pin", ["commit", "short", "tag", "branch", "request"])
def test_every_kind_of_pin_gives_its_commit(workspace, stack, upstream, tree, pin):
    commit(upstream, {"a": "older"})
    git(upstream, "checkout", "--detach")
    wanted = commit(upstream, {"a": "wanted"})
    git(
        upstream,
        *{"tag": ["tag", "-am", "", "v1"], "request": ["update-ref", "refs/merge-requests/9/head", "HEAD"]}.get(
            pin, ["branch", "dev"]
        ),
    )
    git(upstream, "checkout", "main")
    commit(upstream, {"a": "newer"})
    ref = {
        "commit": wanted,
        "short": wanted[:8],
        "tag": "v1",
        "branch": "dev",
        "request": "refs/merge-requests/9/head",
    }[pin]
    stack(sources={"lib": {"git": str(upstream), "ref": ref}})
    assert (tree("source-lib") / "a").read_text() == "wanted"
    assert manifest(workspace.build("mine", "source-lib"))["details"] == {"commit": wanted}
    if pin == "tag":
        assert git(tree("source-lib"), "describe", "--tags") == "v1"


def test_a_branch_is_resolved_once(workspace, stack, upstream, tree):
    commit(upstream, {"a": "first"})
    stack(sources={"lib": {"git": str(upstream), "ref": "main"}})
    (workspace.build("mine", "source-lib") / "source.tar").unlink()
    commit(upstream, {"a": "second"})
    assert (tree("source-lib") / "a").read_text() == "first"


def test_mirrors_redirect_submodules_too_and_are_not_stored(workspace, stack, upstream, tree):
    commit(upstream.with_name("inner.git"), {"b": "inner"})
    commit(upstream, {})
    git(upstream, "submodule", "add", str(upstream.with_name("inner.git")), "inner")
    commit(upstream, {".gitmodules": '[submodule "inner"]\npath = inner\nurl = https://git.invalid/inner.git\n'})
    workspace.write("config/sites/local.yaml", f"mirrors: {{git: {{'https://git.invalid/': '{upstream.parent}/'}}}}")
    stack(sources={"lib": {"git": "https://git.invalid/lib.git", "ref": "main", "recursive": True}})
    assert ((folder := tree("source-lib")) / "inner/b").read_text() == "inner"
    assert not [
        path for path in folder.rglob("*") if path.is_file() and str(upstream.parent).encode() in path.read_bytes()
    ]


def test_a_wrong_pin_points_at_the_stack(workspace, stack, upstream):
    commit(upstream, {})
    stack(sources={"lib": {"git": str(upstream), "ref": "v9"}})
    with pytest.raises(JumarError, match=r"envs/mine.yaml:\d+  sources.lib.ref\n  `v9` could not be fetched"):
        workspace.build("mine", "source-lib")


def test_patches_and_overlays_change_a_copy(workspace, stack, upstream, tree):
    git(workspace.root, "init")  # inside another repository, `git apply` can skip files silently
    commit(upstream, {"a": "one\n"})
    commit(
        vendor := upstream.with_name("vendor.git"), {"fix.patch": one_line_patch("a", "two", "three"), "extra/b": "b"}
    )
    workspace.write("patches/own.patch", one_line_patch("a", "one", "two"))
    changes = {
        "patches": [{"path": "own.patch"}, {"source": "vendor", "path": "fix.patch"}],
        "overlays": [{"source": "vendor", "path": "extra", "to": "deep/er"}],
    }
    stack(
        sources={
            "vendor": {"git": str(vendor), "ref": "main", "install": "none"},
            "lib": {"git": str(upstream), "ref": "main", **changes},
        }
    )
    assert [(tree("patch-lib") / name).read_text() for name in ("a", "deep/er/b")] == ["three\n", "b"]
    assert (tree("source-lib") / "a").read_text() == "one\n"

    before = workspace.keys("mine")
    reworded = one_line_patch("a", "one", "two").replace("Why", "The reason why")
    (workspace.root / "patches/own.patch").write_bytes(reworded.replace("\n", "\r\n").encode("utf-8-sig"))
    assert workspace.keys("mine") == before


def test_a_patch_that_fails_is_named_with_file_and_hunk_and_leaves_nothing(workspace, stack, upstream):
    commit(upstream, {"a": "one\n", "b": "".join(f"{n}\n" for n in range(1, 21))})
    hunks = "--- a/b\n+++ b/b\n@@ -1,2 +1,2 @@\n-1\n+x\n 2\n@@ -9,3 +9,3 @@\n 9\n-other\n+y\n 11\n"
    workspace.write("patches/own.patch", one_line_patch("a", "one", "two") + "diff --git a/b b/b\n" + hunks)
    stack(sources={"lib": {"git": str(upstream), "ref": "main", "patches": [{"path": "own.patch"}]}})
    with pytest.raises(JumarError, match=r"(?s)^patches/own.patch\n.*b: hunk 2 \(@@ -9,3 \+9,3 @@\) does not match"):
        workspace.build("mine", "patch-lib")
    [folder] = (workspace.root / "results/store/patch").glob("lib-*")
    assert sorted(path.name for path in folder.iterdir()) == [".failure", ".started", "logs"]


@pytest.mark.parametrize("form", ["sdist", "wheel"])
def test_a_pypi_release_is_fetched_as_pip_would_find_it_and_patched(workspace, stack, wheels, tmp_path, tree, form):
    git(workspace.root, "init")
    wheel(wheels, "lib", "2.0", "newer\n")
    if form == "wheel":
        wheel(wheels, "lib", "1.0", "one\n")
    else:
        (package := tmp_path / "lib-1.0/lib").mkdir(parents=True)
        (package / "__init__.py").write_text("one\n")
        shutil.make_archive(wheels / "lib-1.0", "gztar", tmp_path, "lib-1.0")
    workspace.write("patches/own.patch", one_line_patch("lib/__init__.py", "one", "two"))
    stack(sources={"lib": {"pypi": "lib==1.0", "patches": [{"path": "own.patch"}]}})
    assert (tree("patch-lib") / "lib/__init__.py").read_text() == "two\n"
