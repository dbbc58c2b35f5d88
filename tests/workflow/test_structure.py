import subprocess
import sys

from support.project import ROOT


def test_planning_imports_nothing_heavy():
    code = "import sys, jumar.workflow.show, jumar.workflow.status; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "jumar.workflow.plan" in loaded
    assert not loaded & {"httpx", "huggingface_hub", "numba", "numpy", "pyarrow", "rich", "snakemake"}


def test_the_runtime_imports_nothing_of_the_controller():
    lines = [line.split() for path in ROOT.glob("src/jumar/runtime/**/*.py") for line in path.read_text().splitlines()]
    imported = {words[1] for words in lines if words[:1] in (["from"], ["import"]) and words[1].startswith("jumar")}
    assert imported
    assert all(name.startswith("jumar.runtime") for name in imported)
