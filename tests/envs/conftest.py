import json
import os

import pytest


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    """pip is configured, by a file, to use this folder and no index."""
    (folder := tmp_path / "wheels").mkdir()
    (tmp_path / "pip.conf").write_text(f"[global]\nno-index = true\nfind-links = {folder}\n")
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "uv-cache"))
    return folder


@pytest.fixture
def stack(workspace):
    """Write the stack of the recipe `mine`."""

    def write(pins="", **keys):
        workspace.write("envs/mine.lock", pins)
        workspace.write(
            "envs/mine.yaml",
            json.dumps({"accelerator": "cpu", "python": ">=3.11", "lock": "mine.lock", **keys}, indent=1),
        )
        workspace.recipe("mine", "stack: mine\nmodel: {hub: a/b}\n")

    return write
