import sys

import pytest
from support.project import manifest
from support.sources import commit, one_line_patch, package, wheel

from jumar.cluster.process import Process
from jumar.envs.environment import Environment
from jumar.envs.requirements import version_fits
from jumar.errors import JumarError
from jumar.runtime.pip_settings import uv_settings


def run_in(workspace, code):
    plan = workspace.plan("mine")
    process = Process(plan.setup.site.value, Environment(plan.setup, plan.steps["env"]).command(["python", "-c", code]))
    process.wait()
    process.stop()
    return "\n".join(process.tail)


def test_sources_are_built_in_order_and_one_changed_patch_rebuilds_one(workspace, stack, wheels, tmp_path):
    wheel(wheels, "base", "1.0", "VALUE = 1")
    wheel(wheels, "base", "2.0", "VALUE = 2")
    wheel(wheels, "unwanted", "1.0")
    wheel(wheels, "released", "1.0", "VALUE = 'released'")
    record = f"open({str(tmp_path / 'builds')!r}, 'a').write(os.environ['WHO'] + ' ')"
    commit(tmp_path / "first", package("first", "VALUE = 1\n", record))
    commit(tmp_path / "second", package("second", "VALUE = 1\n", f"import base, first; {record}"))
    commit(tmp_path / "loose", {"loose.py": "VALUE = 'loose'"})
    sources = {
        name: {"git": str(tmp_path / name), "ref": "main", "build_variables": {"WHO": name}}
        for name in ("first", "second", "loose")
    }
    sources["second"]["patches"] = [{"path": "p.patch"}]
    sources["loose"]["install"] = "path"
    sources["released"] = {"pypi": "released==1.0"}
    variables = {"PLACES": "{site_packages}/first:{source:loose}/loose.py"}
    stack("base==1.0\nunwanted==1.0\n", sources=sources, uninstall=["unwanted"], variables=variables, imports=["loose"])

    for value in (2, 3):
        workspace.write("patches/p.patch", one_line_patch("second/__init__.py", "VALUE = 1", f"VALUE = {value}"))
        packages = manifest(workspace.build("mine", "env"))["details"]["packages"]
        code = "import base, second, loose, released; print(base.VALUE, second.VALUE, loose.VALUE, released.VALUE)"
        assert run_in(workspace, code) == f"1 {value} loose released"
    assert (tmp_path / "builds").read_text() == "first second second "
    assert list(packages) == ["base", "first", "released", "second"]

    workspace.root = workspace.root.rename(tmp_path / "moved")
    assert (
        run_in(workspace, "import os, first; print(list(map(os.path.exists, os.environ['PLACES'].split(':'))))")
        == "[True, True]"
    )


def test_a_build_that_replaces_a_locked_package_fails(workspace, stack, wheels, tmp_path):
    from uv import find_uv_bin

    wheel(wheels, "torch", "1.0")
    newer = wheel(wheels, "torch", "2.0")
    install = [find_uv_bin(), "pip", "install", str(newer), "--python"]
    upgrade = f"import subprocess, sys; subprocess.run([*{install}, sys.executable])"
    commit(tmp_path / "greedy", package("greedy", on_build=upgrade))
    stack("torch==1.0\n", sources={"greedy": {"git": str(tmp_path / "greedy"), "ref": "main"}})
    with pytest.raises(JumarError, match=r"torch is 2\.0, and the lock has ==1\.0"):
        workspace.build("mine", "env")


def test_a_failing_import_fails_the_stage(workspace, stack, wheels):
    wheel(wheels, "broken", "1.0", "raise OSError('libx.so is missing')")
    stack("broken==1.0\n", imports=["broken"])
    with pytest.raises(JumarError, match=r"(?s)import broken.*libx\.so is missing"):
        workspace.build("mine", "env")


def test_a_cuda_build_never_stands_in_for_the_cpu_one(workspace, stack, wheels, tmp_path):
    wheel(wheels, "torch", "1.0")
    stack("torch==1.0+cpu\n")
    with pytest.raises(JumarError, match="no CPU build of torch"):
        workspace.build("mine", "env")

    built = wheel(tmp_path / "index/torch", "torch", "1.0+cpu")
    built.with_name("index.html").write_text(f'<a href="{built.name}">{built.name}</a>')
    workspace.write("config/sites/local.yaml", f"mirrors: {{torch: '{built.parents[1].as_uri()}'}}")
    assert manifest(workspace.build("mine", "env"))["details"]["packages"] == {"torch": "1.0+cpu"}


def test_an_existing_environment_is_used_as_it_is(workspace, stack, caplog):
    stack("pytest==1.0\n", imports=["pytest"], sources={"lib": {"git": "https://git.invalid/lib", "ref": "main"}})
    workspace.write("config/sites/local.yaml", f"environment: {{kind: existing, python: '{sys.executable}'}}")
    assert list(workspace.plan("mine").steps) == ["env", "model"]
    assert manifest(workspace.build("mine", "env"))["details"]["packages"]["pytest"] == pytest.__version__
    assert f"pytest is {pytest.__version__}, and the lock has ==1.0" in caplog.text


def test_all_that_a_host_lacks_is_said_before_building(workspace, stack, tmp_path):
    (tmp_path / "driver").mkdir()
    (tmp_path / "driver/version.info").write_text("Version=24.1.rc1\nascendhal_version=7.35.23\n")
    workspace.write("config/sites/local.yaml", f"device: A3\nascend_home: {tmp_path}")
    requires = {
        "cann": "==8.5.*",
        "driver": ">=25.2.0",
        "libraries": ["libc.so.6", "libnone.so"],
        "programs": ["sh", "no-cc"],
    }
    stack(accelerator="npu", requires=requires)
    with pytest.raises(JumarError) as raised:
        workspace.build("mine", "env")
    assert [line.split(": ", 1)[1] for line in str(raised.value).splitlines() if "On localhost" in line] == [
        f"there is no {tmp_path}/ascend-toolkit/set_env.sh.",
        f"there is no {tmp_path}/nnal/atb/set_env.sh.",
        "the program `no-cc` is not installed.",
        "libnone.so cannot be loaded.",
        "the NPU driver is 24.1.rc1, and the stack needs >=25.2.0.",
        f"no CANN toolkit was found below {tmp_path}.",
    ]


@pytest.mark.parametrize(
    ("found", "wanted", "fits"),
    [
        ("8.3.RC1", "==8.3.*", True),
        ("24.1.rc3.2", ">=24.1.rc1", True),
        ("8.5.0.alpha001", "==8.5.*", True),
        ("8.2.RC2", "==8.5.*", False),
        ("?", ">=1", False),
    ],
)
def test_huawei_versions_compare(found, wanted, fits):
    assert version_fits(found, wanted) is fits


def test_a_password_in_pips_index_reaches_uv_outside_its_arguments(wheels):
    settings = uv_settings({"index-url": "https://me:hunter2@example.invalid/simple", "extra-index-url": "\na\nb"})
    assert settings.arguments == []
    assert (settings.variables["UV_DEFAULT_INDEX"], settings.variables["UV_INDEX"]) == (
        "https://me:hunter2@example.invalid/simple",
        "a b",
    )
