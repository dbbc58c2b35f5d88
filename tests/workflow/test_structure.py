import subprocess
import sys


def test_planning_imports_nothing_heavy():
    code = "import sys, jumar.workflow.show, jumar.workflow.status; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "jumar.workflow.plan" in loaded
    assert not loaded & {"httpx", "huggingface_hub", "numba", "numpy", "pyarrow", "rich", "snakemake"}
