"""Record the configuration of a verl release, so that recipes are checked without verl.

Usage: python scripts/verl_keys.py VERSION...            a release on PyPI, for Jumar to ship
       python scripts/verl_keys.py NAME --source FOLDER  a checkout or a fork, as envs/verl/NAME.keys

A line is `KEY TYPE`, `file:PATH JSON` for one of Hydra's input files, `class:NAME FIELD,FIELD` for a dataclass,
or `choice:KEY NAME,NAME` for a setting that takes one of the names in verl's source.
"""

import argparse
import ast
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from jumar.config.verl.compose import DEFAULT_CONFIG, Override, compose
from jumar.config.verl.release import OWN, SHIPPED, Release
from jumar.config.verl.values import Unresolved, Values

_HEADER = "# Written by scripts/verl_keys.py from verl's source (Apache-2.0, Bytedance Ltd. and contributors)."
# Each setting's names stand in quotes in what this pattern finds in this file.
_CHOICES = {
    "algorithm.adv_estimator": ("trainer/ppo/core_algos.py", r'(?m)^    [A-Z_]+ = "\w+"$'),
    "actor_rollout_ref.actor.policy_loss.loss_mode": ("**/*.py", r'(?m)^@register_policy_loss\("\w+"\)'),
    "actor_rollout_ref.actor.loss_agg_mode": ("workers/config/actor.py", r"valid_loss_agg_modes = \[[^]]*"),
    "trainer.logger": ("utils/tracking.py", r"supported_backend = \[[^]]*"),
}
_TYPES = {bool: "boolean", int: "number", float: "number", str: "text", list: "list", dict: "mapping"}


def fetch(version: str, folder: Path) -> Path:
    """Unpack a release, and return the folder that holds the `verl` package."""
    download = ["download", "--quiet", "--no-deps", "--only-binary=:all:", "--ignore-requires-python"]
    subprocess.run([sys.executable, "-m", "pip", *download, "--dest", str(folder), f"verl=={version}"], check=True)
    with zipfile.ZipFile(next(folder.glob("verl-*.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def describe(release: Path) -> str:
    files = dict(_files(release / "verl/trainer/config"))
    targets = set(re.findall(r'"_target_":"[\w.]*?(\w+)"', "".join(files.values())))
    lines = [f"file:{name} {body}" for name, body in files.items()]
    lines += [f"class:{name} {','.join(fields)}" for name, fields in _classes(release, targets)]
    for key, (paths, pattern) in _CHOICES.items():
        found = [part for file in release.glob(f"verl/{paths}") for part in re.findall(pattern, file.read_text())]
        names = sorted(set(re.findall(r'"([\w-]+)"', "".join(found))))
        lines += [f"choice:{key} {','.join(names)}"] * bool(names)
    seen: dict[str, set[str]] = defaultdict(set)
    for values in _compositions(Release(Path(), lines)):
        for key, kind in _settings(values, values.tree):
            seen[key].add(kind)
    takes_text, types = set(_fields_that_also_take_text(release)), []
    for key, kinds in sorted(seen.items()):
        known = kinds - {"any"}
        types.append(f"{key} {known.pop() if len(known) == 1 and key.split('.')[-1] not in takes_text else 'any'}")
    return "\n".join([_HEADER, *types, *lines, ""])


def _files(tree: Path) -> Iterator[tuple[str, str]]:
    for file in sorted(tree.rglob("[!_]*.yaml")):
        body = OmegaConf.to_container(OmegaConf.load(file))
        assert isinstance(body, dict)
        if header := re.match(r"#\s*@package\s+(\S+)", file.read_text()):
            body["@package"] = header[1]
        yield str(file.relative_to(tree).with_suffix("")), json.dumps(body, separators=(",", ":"))


def _classes(release: Path, names: set[str]) -> Iterator[tuple[str, list[str]]]:
    """Hydra lets any `+key` through; the dataclass behind the section's `_target_` takes only its own fields."""
    patterns = ("verl/base_config.py", "verl/*/config/*.py", "verl/utils/*/config.py")
    trees = [ast.parse(file.read_bytes()) for pattern in patterns for file in sorted(release.glob(pattern))]
    classes = {node.name: node for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}

    def fields(name: str) -> set[str]:
        if name not in classes:
            return set()
        own = {ast.unparse(node.target) for node in classes[name].body if isinstance(node, ast.AnnAssign)}
        return own.union(*(fields(ast.unparse(base)) for base in classes[name].bases))

    return ((name, sorted(fields(name))) for name in sorted(names & classes.keys()))


def _compositions(release: Release) -> Iterator[Values]:
    """Every trainer file that `main_ppo` can start from, and every engine."""
    for name in release.choices(""):
        if re.fullmatch(r"ppo\w*trainer", name):
            yield compose(release, name, []).values
    for engine in release.choices("model_engine"):
        yield compose(release, DEFAULT_CONFIG, [Override("model_engine", engine)]).values


def _settings(values: Values, section: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name in section:
        try:
            value = values.get(prefix + name)
        except Unresolved:
            value = None
        yield prefix + name, _TYPES.get(type(value), "any")
        if isinstance(value, dict):
            yield from _settings(values, value, f"{prefix}{name}.")


def _fields_that_also_take_text(release: Path) -> Iterator[str]:
    """A default hides a union: `rollout_is_threshold` is 2.0, and may be the range `0.5_5.0`."""
    for file in release.glob("verl/*/config/*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                names = {part.id for part in ast.walk(node.annotation) if isinstance(part, ast.Name)}
                if "str" in names and names & {"bool", "int", "float"} and not names & {"dict", "list"}:
                    yield node.target.id


def main() -> None:
    parser = argparse.ArgumentParser(description="Record the configuration of verl releases.")
    parser.add_argument("versions", nargs="+", metavar="VERSION", help="a release on PyPI, such as 0.9.1")
    parser.add_argument("--source", type=Path, help="the folder that holds the `verl` package, in place of PyPI")
    arguments = parser.parse_args()
    if arguments.source and not (arguments.source / "verl/trainer/config").is_dir():
        sys.exit(f"{arguments.source} has no verl/trainer/config.")
    (destination := Path(OWN) if arguments.source else SHIPPED).mkdir(parents=True, exist_ok=True)
    for version in arguments.versions:
        with tempfile.TemporaryDirectory() as folder:
            try:
                release = arguments.source or fetch(version, Path(folder))
            except subprocess.CalledProcessError:
                sys.exit(f"pip could not download verl {version}.")
            (destination / f"{version}.keys").write_text(describe(release))


if __name__ == "__main__":
    main()
