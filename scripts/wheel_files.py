"""Put the rules, recipes and stacks into the wheel, with what `jumar bundle` needs to set Jumar up offline."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDERS = ("ascend-cluster", "config", "docs", "envs", "patches", "profiles", "scripts", "workflow")
FILES = ("LICENSE", "Makefile", "README.md", "Snakefile", "pyproject.toml", "requirements.lock")


class WheelFiles(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":  # a checkout reads them where they are
            build_data["force_include"] |= {name: f"jumar/shipped/{name}" for name in (*FOLDERS, *FILES)}
