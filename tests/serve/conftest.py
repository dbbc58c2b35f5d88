import json
import shlex
import sys
from pathlib import Path

import pytest
from support.samples import model_files


@pytest.fixture
def project(workspace, tmp_path):
    """Its recipe `m` is served by the stand-in for vLLM, from an environment that needs no build."""
    (programs := tmp_path / "bin").mkdir()
    (programs / "python").symlink_to(Path(sys.executable).resolve())
    (programs / "vllm").write_text(
        f'#!/bin/sh\nexec {shlex.join([str(programs / "python"), str(Path(__file__).with_name("stand_in.py"))])} "$@"\n'
    )
    (programs / "vllm").chmod(0o755)
    for name, content in (model_files(1) | {"chat_template.jinja": b"{{ messages }}"}).items():
        workspace.write(f"model/{name}", "").write_bytes(content)
    workspace.write("envs/empty.lock", "")
    workspace.write("envs/stand-in.yaml", "{accelerator: cpu, python: '>=3.8', lock: empty.lock, server: vllm}")
    workspace.recipe("m", "stack: stand-in\nmodel: {path: model}\nserve:\n")
    workspace.environment = {"kind": "existing", "python": str(programs / "python")}
    workspace.write("config/sites/local.yaml", json.dumps({"environment": workspace.environment}))
    return workspace
