"""The locker, with real uv and a folder of tiny wheels."""

import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from jumar.config.stack import Stack
from jumar.envs.lock import write_lock
from jumar.errors import JumarError
from jumar.runtime.pip_settings import UvSettings

X86 = "platform_machine == 'x86_64'"
ARM = "platform_machine == 'aarch64'"


@dataclass(frozen=True)
class Index:
    folder: Path

    @property
    def file(self) -> Path:
        return self.folder / "test.lock"

    def publish(self, name: str, version: str, *requires: str, platform: str = "any", python: str = ">=3.9") -> None:
        stem = f"{name.replace('-', '_')}-{version}"
        fields = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", f"Requires-Python: {python}"]
        fields += [f"Requires-Dist: {requirement}" for requirement in requires]
        with zipfile.ZipFile(self.folder / f"{stem}-py3-none-{platform}.whl", "w") as wheel:
            wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(fields) + "\n")

    def lock(self, **fields: Any) -> list[str]:
        stack = Stack.model_validate({"accelerator": "npu", "python": "==3.11.*", "lock": self.file.name} | fields)
        variables = {"UV_FIND_LINKS": str(self.folder), "UV_CACHE_DIR": str(self.folder / "cache")}
        write_lock(stack, self.file, UvSettings(variables, offline=True))
        return self.file.read_text().splitlines()


@pytest.fixture
def index(tmp_path: Path) -> Index:
    return Index(tmp_path)


def test_markers_appear_only_where_hosts_differ(index: Index) -> None:
    index.publish("app", "1", f"arm; {ARM}", "old; python_version < '3.11'", f"rare; {X86} and python_version > '3.10'")
    for name in ("arm", "old", "rare"):
        index.publish(name, "1")
    index.publish("lib", "1")
    index.publish("lib", "2", python=">=3.11")
    assert index.lock(python=">=3.10,<3.12", packages=["app", "lib"]) == [
        "app==1",
        f"arm==1 ; {ARM}",
        "lib==1",
        "old==1 ; python_version == '3.10'",
        f"rare==1 ; ({X86} and python_version == '3.11')",
    ]


def test_pins_stay_until_they_no_longer_fit(index: Index) -> None:
    index.publish("lib", "1")
    index.publish("torch", "2.9.0")
    first = index.lock(packages=["lib", "torch"])
    index.publish("lib", "2")
    index.publish("torch", "2.10.0")
    assert index.lock(packages=["lib", "torch"]) == first
    assert index.lock(packages=["lib>1"]) == ["lib==2"]


@pytest.mark.parametrize(
    ("accelerator", "version", "expected"),
    [
        ("npu", "2.9.0", [f"torch==2.9.0 ; {ARM}", f"torch==2.9.0+cpu ; {X86}"]),
        ("cpu", "2.13.0", ["torch==2.13.0+cpu"]),
        ("cuda", "2.9.0", ["nvidia-cudnn-cu12==9", "torch==2.9.0", "triton==3"]),
    ],
)
def test_torch_is_the_build_for_the_accelerator(
    index: Index, accelerator: str, version: str, expected: list[str]
) -> None:
    index.publish("torch", version, "nvidia-cudnn-cu12", "triton")
    index.publish("nvidia-cudnn-cu12", "9")
    index.publish("triton", "3")
    assert index.lock(accelerator=accelerator, packages=["torch"]) == expected


def test_a_cuda_package_that_the_stack_asks_for_is_kept(index: Index) -> None:
    index.publish("triton", "3")
    assert index.lock(packages=["triton"]) == ["triton==3"]


def test_a_source_brings_its_requirements_but_is_not_locked(index: Index) -> None:
    index.publish("app", "1", "lib==1", "unwanted", "vendored")
    index.publish("lib", "2")
    lines = index.lock(
        packages=["app==1"],
        package_overrides=["lib==2"],
        uninstall=["unwanted"],
        vendor_packages=["vendored==1"],
        sources={"app": {"pypi": "app==1"}},
    )
    assert lines == ["lib==2"]


def test_a_missing_architecture_is_named_and_the_lock_survives(index: Index) -> None:
    index.publish("lib", "1", platform="manylinux_2_17_x86_64")
    index.file.write_text("other==1\n")
    with pytest.raises(JumarError, match=r"(?s)Python 3\.11 on aarch64.*lib"):
        index.lock(packages=["lib"])
    assert index.file.read_text() == "other==1\n"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"packages": ["--index-url elsewhere"]}, "is not a requirement"),
        ({"packages": ["lib @ file:///lib.whl"]}, "under `sources`"),
        ({"python": "<3"}, "admits none"),
    ],
)
def test_a_bad_stack_is_a_fault(index: Index, fields: dict[str, Any], message: str) -> None:
    with pytest.raises(JumarError, match=message):
        index.lock(**fields)


def test_an_extra_index_supplies_packages_but_hides_none(tmp_path: Path) -> None:
    def publish(index: str, name: str, version: str, platform: str = "any") -> None:
        folder = tmp_path / index / name
        folder.mkdir(parents=True, exist_ok=True)
        Index(folder).publish(name, version, platform=platform)
        links = [f'<a href="{wheel.name}">{wheel.name}</a>' for wheel in folder.glob("*.whl")]
        (folder / "index.html").write_text("".join(links))

    publish("main", "lib", "1")
    publish("main", "lib", "2")
    publish("extra", "lib", "2", platform="manylinux_2_17_x86_64")
    publish("extra", "private", "1")
    variables = {
        "UV_DEFAULT_INDEX": (tmp_path / "main").as_uri(),
        "UV_INDEX": (tmp_path / "extra").as_uri(),
        "UV_INDEX_STRATEGY": "unsafe-best-match",
    }
    for name, expected in (("lib", "lib==2\n"), ("private", "private==1\n")):
        stack = Stack(accelerator="cpu", python="==3.11.*", lock="lock", packages=[name])
        write_lock(stack, tmp_path / "lock", UvSettings(variables, offline=False))
        assert (tmp_path / "lock").read_text() == expected
