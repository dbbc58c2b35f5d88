"""Write envs/verl/VERSION.keys, the settings of one verl release, so that recipes are checked without verl.

Usage: python scripts/verl_keys.py VERSION...

A line is `KEY TYPE`, or `GROUP/ CHOICE,CHOICE` for one of Hydra's config groups.
"""

import argparse
import ast
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from hydra import compose, initialize_config_dir
from hydra.errors import HydraException
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

KEYS_FOLDER = Path(__file__).parent.parent / "envs/verl"
_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", ListConfig: "list", DictConfig: "mapping"}


def fetch(version: str, folder: Path) -> Path:
    """Unpack a release, and return the folder that holds the `verl` package."""
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
    subprocess.run([sys.executable, "-m", "pip", *download, "--dest", str(folder), f"verl=={version}"], check=True)
    with zipfile.ZipFile(next(folder.glob("verl-*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def describe(release: Path) -> str:
    tree = release.resolve() / "verl/trainer/config"
    groups = {folder.name: sorted(file.stem for file in folder.glob("*.yaml")) for folder in tree.iterdir()}
    groups = {name: choices for name, choices in groups.items() if choices}
    seen: dict[str, set[str]] = defaultdict(set)
    with initialize_config_dir(str(tree), version_base=None):
        for config in _compositions(tree, groups):
            for key, kind in _settings(config):
                seen[key].add(kind)
    takes_text = set(_fields_that_also_take_text(release))
    lines = [f"{name}/ {','.join(choices)}" for name, choices in sorted(groups.items())]
    for key, kinds in sorted(seen.items()):
        known = kinds - {"any"}
        lines.append(f"{key} {known.pop() if len(known) == 1 and key.split('.')[-1] not in takes_text else 'any'}")
    return "\n".join(lines) + "\n"


def _compositions(tree: Path, groups: dict[str, list[str]]) -> Iterator[DictConfig]:
    """Every trainer file that `main_ppo` can start from, and every choice for each group that they use."""
    placed: set[tuple[str, str]] = set()
    for file in sorted(tree.glob("ppo*trainer.yaml")):
        config = compose(file.stem, return_hydra_config=True)
        for default in config.hydra.runtime.choices:
            group, _, package = default.removeprefix("../").partition("@")
            if group in groups and (group, package) not in placed:
                placed.add((group, package))
                for choice in groups[group]:
                    # A group with no place of its own, such as `model_engine`, steers the others.
                    name, override = (None, f"+{group}@{package}") if package else (file.stem, group)
                    try:
                        yield compose(name, [f"{override}={choice}"])
                    except HydraException:
                        continue  # verl cannot start with this choice either
        yield compose(file.stem)


def _settings(config: DictConfig, prefix: str = "") -> Iterator[tuple[str, str]]:
    for name in config:
        try:
            value = config[name]
        except OmegaConfBaseException:  # required, or copied from a part that is not composed here
            value = None
        # `${oc.select:key,{}}` gives a plain dictionary when it falls back.
        value = OmegaConf.create(value) if isinstance(value, dict | list) else value
        yield f"{prefix}{name!s}", _TYPES.get(type(value), "any")
        if isinstance(value, DictConfig):
            yield from _settings(value, f"{prefix}{name!s}.")


def _fields_that_also_take_text(release: Path) -> Iterator[str]:
    """A default hides a union: `rollout_is_threshold` is 2.0, and may be the range `0.5_5.0`."""
    for file in release.glob("verl/*/config/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                names = {part.id for part in ast.walk(node.annotation) if isinstance(part, ast.Name)}
                if "str" in names and names & {"bool", "int", "float"} and not names & {"dict", "list"}:
                    yield node.target.id


def main() -> None:
    parser = argparse.ArgumentParser(description="List the settings of verl releases in envs/verl/.")
    parser.add_argument("versions", nargs="+", metavar="VERSION", help="a release on PyPI, such as 0.9.1")
    for version in parser.parse_args().versions:
        with tempfile.TemporaryDirectory() as folder:
            try:
                release = fetch(version, Path(folder))
            except subprocess.CalledProcessError:
                sys.exit(f"pip could not download verl {version}.")
            (KEYS_FOLDER / f"{version}.keys").write_text(describe(release))


if __name__ == "__main__":
    main()
