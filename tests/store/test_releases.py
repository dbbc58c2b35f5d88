"""Projects that earlier releases finished. If one of these fails, mend the code: the archives stay as they are."""

import platform
import tarfile
from pathlib import Path

import pytest
from support.project import Workspace

ARCHIVES = sorted(Path(__file__).parent.glob("release-*.tar.xz"))
RECIPES = ["hub", "own", "sweep"]

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored environments are named by it")


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path / "project")
    return Workspace(tmp_path / "project")


def test_the_first_release_is_among_them():
    assert "release-0.1.tar.xz" in [path.name for path in ARCHIVES]


def test_every_result_is_done_intact_kept_and_can_be_reproduced(stored, command, tmp_path):
    entries = [entry for recipe in RECIPES for entry in command("status", recipe, "--json")]
    results = {str(path.parent) for path in stored.root.glob("results/store/*/*/manifest.json")}
    assert {(entry["path"], entry["state"]) for entry in entries} == {(path, "done") for path in results}
    assert len(command("verify", "results/store", "--json")["results"]) == len(results)
    listed = command("gc", "--json", "--also=trained")
    assert (listed["bytes"], {each["path"] for each in listed["kept"]}) == (0, results)
    assert command("reproduce", "results/hub/train", tmp_path / "again", "--json")["ok"]


@pytest.mark.slow
def test_snakemake_has_nothing_to_do(stored):
    assert "Nothing to be done" in stored.snakemake(*(f"all_{recipe}" for recipe in RECIPES))
