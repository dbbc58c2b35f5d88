import pytest
from support.samples import model_files
from support.sources import commit, wheel

from jumar.bundle.collect import make_bundle
from jumar.errors import JumarError


def test_a_bundle_has_the_targets_wheels_and_names_what_it_lacks(monkeypatch, workspace, stack, wheels, hub, tmp_path):
    for machine in ("x86_64", "aarch64", "riscv64"):
        wheel(wheels, "native", "1.0", tag=f"py3-none-manylinux2014_{machine}")
    wheel(wheels, "own", "1.0")
    monkeypatch.setattr("jumar.bundle.collect.SHIPPED", workspace.root)
    workspace.write("requirements.lock", "own==1.0\n")
    commit(tmp_path / "lib", {"a": "a"})
    hub.repositories["a/b"] = model_files()
    stack(
        "native==1.0\nlate==1.0\nintel==1.0 ; platform_machine == 'x86_64'\n",
        sources={"lib": {"git": str(tmp_path / "lib"), "ref": "main"}},
    )
    workspace.edit("config/sites/local.yaml", "mirrors:", "architecture: aarch64\nmirrors:")
    destination = tmp_path / "out"

    with pytest.raises(JumarError):
        make_bundle([workspace.plan("mine")], destination, None, with_model=True)
    assert (destination / "bundle/MISSING.txt").read_text() == "late==1.0 for aarch64: no index has it\n"

    wheel(wheels, "late", "1.0")
    make_bundle([workspace.plan("mine")], destination, None, with_model=True)
    assert sorted(path.name for path in (destination / "bundle").glob("*/*.whl")) == [
        "late-1.0-py3-none-any.whl",
        "native-1.0-py3-none-manylinux2014_aarch64.whl",
        "own-1.0-py3-none-any.whl",
    ]

    hub.repositories.clear()
    (tmp_path / "lib").rename(tmp_path / "unreachable")
    workspace.root = destination
    assert (workspace.build("mine", "source-lib") / "source.tar").is_file()
    [config] = destination.glob("bundle/store/model/*/config.json")
    config.write_bytes(config.read_bytes().upper())
    with pytest.raises(JumarError, match="damaged after the bundle was made"):
        workspace.build("mine", "model")


def test_a_folder_with_other_files_is_left_alone(workspace):
    with pytest.raises(JumarError, match="holds other files"):
        make_bundle([workspace.plan("smoke")], workspace.root / "config", None, with_model=False)
