import subprocess
import sys

import pytest
from support.project import ROOT


@pytest.mark.parametrize(
    "word", [pytest.param("YAML", marks=pytest.mark.slow), pytest.param("", marks=pytest.mark.full)]
)
def test_inputs_are_taken_up_to_each_limit_and_refused_past_it(word):
    done = subprocess.run([sys.executable, ROOT / "benchmarks/limits.py", word], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "refused" in done.stdout
