import threading

import pytest
from hypothesis import settings
from support.hub import Hub
from support.project import Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

AWKWARD_NAME = "项目 it's a,b $(x)"


@pytest.fixture
def workspace(tmp_path):
    return Workspace.copy_to(tmp_path / AWKWARD_NAME)


@pytest.fixture
def hub(workspace):
    """The workspace's `local` site downloads from here."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        workspace.write(
            "config/sites/local.yaml", f"mirrors: {{huggingface: '{server.url}', modelscope: '{server.url}'}}\n"
        )
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def real_workspace(tmp_path_factory):
    """Has the real `cpu` stack and the real model."""
    workspace = Workspace.copy_to(tmp_path_factory.mktemp("real") / "项目 folder")
    workspace.snakemake("env_smoke", "model_smoke")
    return workspace


@pytest.fixture(scope="session")
def stack_python(real_workspace):
    return (real_workspace.root / "results/smoke/env").resolve() / "venv/bin/python"


@pytest.fixture(scope="session")
def smol_model(real_workspace):
    return (real_workspace.root / "results/smoke/model").resolve()
