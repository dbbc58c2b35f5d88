"""A bundle, on a machine with no network, with training in a real container."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support.hosts import inside, namespace, require
from support.project import ROOT, Workspace, manifest

pytestmark = pytest.mark.full

PODMAN = ["podman", "--runtime=runc", "--storage-driver=vfs", "--cgroup-manager=cgroupfs", "--events-backend=none"]
LIMITS = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]


def python_root(root):
    """A root file system with this Python, a shell, and the libraries that they and torch need."""
    python = Path(sys.executable).resolve()
    library = Path(os.__file__).parent
    shutil.copytree(
        library, root / library.relative_to("/"), ignore=shutil.ignore_patterns("site-packages", "test", "config-*")
    )
    programs = [
        python,
        Path("/bin/sh"),
        Path("/bin/bash"),
        *(Path(shutil.which(name)) for name in ("env", "true", "uname")),
    ]
    linked = subprocess.check_output(["ldd", *programs, *library.glob("lib-dynload/*.so")], text=True)
    system = re.findall(
        r"=> (\S+/lib(?:stdc\+\+|gcc_s|pthread|dl|rt|util)\.so\.\d+)$",
        subprocess.check_output(["ldconfig", "-p"], text=True),
        re.M,
    )
    for path in {*programs, *map(Path, re.findall(r"(/\S+) \(0x", linked)), *map(Path, system)}:
        (copy := root / path.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    for name in ("tmp", "root", "etc", "usr/local/bin"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
    if not (name := root / "usr/local/bin/python3").exists():
        name.symlink_to(python)
    return root


@pytest.fixture
def engine(tmp_path):
    require("podman", "runc")
    # Podman limits the length of its run folder's path.
    engine = [*PODMAN, f"--root={tmp_path}/images", f"--runroot=/run/jumar-test-{os.getpid()}"]
    archive = shutil.make_archive(tmp_path / "base", "tar", python_root(tmp_path / "root"))
    subprocess.run(
        [*engine, "import", "--change=ENV=PATH=/usr/local/bin:/usr/bin:/bin", archive, "localhost/base"], check=True
    )
    yield engine
    subprocess.run([*engine, "rmi", "--all", "--force"], check=True, capture_output=True)
    shutil.rmtree(f"/run/jumar-test-{os.getpid()}")


def test_smoke_runs_from_a_bundle_with_no_route_out(real_workspace, engine, tmp_path):
    shutil.copytree(ROOT / "src", real_workspace.root / "src")
    shutil.copytree(ROOT / "scripts", real_workspace.root / "scripts")
    for name in ("Makefile", "README.md", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, real_workspace.root)
    environment = {"kind": "container", "engine": engine, "image": "localhost/base", "run_options": LIMITS}
    real_workspace.write("config/sites/boxed.yaml", f"environment: {environment}\n")
    real_workspace.recipe(
        "short", "extend: smoke\ntrain: {overrides: {trainer.total_training_steps: 1}}\nevaluate: {rows: 4}\n"
    )
    real_workspace.run("jumar", "bundle", "short", tmp_path / "packed", "--site", "boxed")
    subprocess.run([*engine, "rmi", "localhost/base"], check=True)

    root = (tmp_path / "packed").rename(tmp_path / "另一边 side")
    with namespace() as cut_off:
        variables = {"UV_CACHE_DIR": str(tmp_path / "uv"), "HF_HOME": str(tmp_path / "hf")}
        other_side = Workspace(root, root / ".venv/bin", inside(cut_off), variables)
        other_side.run(shutil.which("make"), "setup", f"PYTHON={Path(sys.executable).resolve()}")
        other_side.snakemake("train_short", "--config", "site=boxed")
        other_side.snakemake("all_short")

    training = manifest(root / "results/short/train")
    assert (training["details"]["steps"], training["commands"][-1]["argv"][0]) == (1, "/opt/jumar/venv/bin/python")
    assert "The serving check passed" in (root / "results/short/report.html").read_text()
    assert subprocess.check_output([*engine, "ps", "--all", "--quiet"]) == b""
    shutil.rmtree(root)
