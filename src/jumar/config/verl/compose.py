"""Apply overrides to a release's defaults as Hydra does, but go on after a fault so that all are found."""

import copy
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from jumar.config.verl.release import Release, damaged_record
from jumar.config.verl.values import Unresolved, Values, child

DEFAULT_CONFIG = "ppo_trainer"
Refusal = Literal["unknown", "exists", "choice", "mismatch"]
_ABSENT = object()


@dataclass(frozen=True)
class Override:
    written: str
    """The key with its `+`, `++` or `~`."""
    value: Any

    @property
    def key(self) -> str:
        return re.sub(r"\[([^\]]*)\]", r".\1", self.written.lstrip("+~"))

    @property
    def sign(self) -> str:
        return self.written.removesuffix(self.written.lstrip("+~"))


@dataclass
class Composition:
    release: Release
    values: Values
    applied: list[Override] = field(default_factory=list)
    refused: list[tuple[Override, Refusal]] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    """The keys that verl's files lack, each down to its first new name."""


class _Refused(Exception):
    def __init__(self, why: Refusal) -> None:
        self.why = why


def compose(release: Release, config_name: str, overrides: list[Override]) -> Composition:
    result = Composition(release, Values({}))
    tree = result.values.tree
    own = [each for each in overrides if not re.match(r"hydra([./]|$)", each.key)]
    groups = {name.rpartition("/")[0] for name in release.files}
    choosing = [each for each in own if each.key.partition("@")[0] in groups and not isinstance(each.value, dict)]
    try:
        files = list(_Defaults(result, choosing).files(config_name))
    except (ValueError, TypeError, AttributeError, RuntimeError):  # its files are parsed only as they are needed
        raise damaged_record(release.path) from None
    for package, body in files:
        for name in reversed(package.split(".") if package else []):
            body = {name: body}
        _merge(tree, body)
    for override in own:
        if not any(override is each for each in choosing):
            try:
                (_delete if override.sign == "~" else _set)(result, override)
                result.applied.append(override)
            except _Refused as refusal:
                result.refused.append((override, refusal.why))
    return result


class _Defaults:
    """Hydra's defaults lists: which file of each config group is taken, and where its keys go."""

    def __init__(self, result: Composition, overrides: list[Override]) -> None:
        self._result, self._release = result, result.release
        self._chosen: dict[str, str | list[str] | None] = {}
        self._used: set[str] = set()
        self._overrides = []
        for override in overrides:
            choices = self._release.choices(override.key.partition("@")[0])
            if override.sign == "++" or (override.sign != "~" and _stem(override.value) not in choices):
                result.refused.append((override, "choice"))
                continue
            self._overrides.append(override)
            if override.sign != "+":
                self._chosen[_slot(*override.key.split("@", 1))] = None if override.sign else _stem(override.value)

    def files(self, config_name: str) -> Iterator[tuple[str, dict[str, Any]]]:
        yield from self._expand(config_name, "")
        for override in self._overrides:
            group, _, package = override.key.partition("@")
            if override.sign != "+":
                if _slot(group, package) not in self._used:
                    self._result.refused.append((override, "unknown"))
            elif _slot(group, package) in self._used:
                self._result.refused.append((override, "exists"))
            else:
                yield from self._expand(f"{group}/{_stem(override.value)}", package or group)

    def _expand(self, name: str, package: str) -> Iterator[tuple[str, dict[str, Any]]]:
        if name not in self._release.files:  # a choice that verl offers for one role and not for another
            self._result.refused += [(override, "choice") for override in self._overrides[:1]]
            return
        body = self._release.file(name)
        package = "" if body.pop("@package", None) == "_global_" else package
        entries = [next(iter(e.items())) if isinstance(e, dict) else (e, None) for e in body.pop("defaults", [])]
        for entry, choice in entries:
            if entry.startswith("override "):
                self._chosen.setdefault(entry.removeprefix("override "), choice)
        for entry, choice in entries if ("_self_", None) in entries else [*entries, ("_self_", None)]:
            written, _, inner = entry.partition("@")
            path = posixpath.normpath(posixpath.join("/", posixpath.dirname(name), written))[1:]
            if entry == "_self_":
                yield package, body
            elif choice is None:
                yield from self._expand(path, _join(package, inner))
            elif not entry.startswith("override "):
                place = _join(package, inner or written.strip("./"))
                self._used.add(slot := _slot(path, place))
                chosen = self._chosen.setdefault(slot, choice) or []
                for each in [chosen] if isinstance(chosen, str) else chosen:
                    each = re.sub(r"\$\{(\w+)\}", lambda found: str(self._chosen.get(found[1])), each)
                    yield from self._expand(f"{path}/{each}", place)


def _stem(choice: object) -> str:
    return str(choice).removesuffix(".yaml")


def _slot(group: str, package: str = "") -> str:
    return group if package in ("", group) else f"{group}@{package}"


def _join(*packages: str) -> str:
    return ".".join(name for name in packages if name and name != "_here_")


def _merge(tree: dict[str, Any], other: dict[str, Any]) -> None:
    for name, value in other.items():
        if isinstance(value, dict) and isinstance(tree.get(name), dict):
            _merge(tree[name], value)
        else:
            tree[name] = value


def _current(result: Composition, key: str) -> Any:
    try:
        return Values(result.values.tree).get(key)
    except Unresolved as error:
        return str(error)


def _new_keys(node: Any, value: Any, key: str) -> Iterator[str]:
    if isinstance(node, dict) and isinstance(value, dict):
        for name, item in value.items():
            yield from _new_keys(node[name], item, f"{key}.{name}") if name in node else [f"{key}.{name}"]


def _set(result: Composition, override: Override) -> None:
    key, value = override.key, copy.deepcopy(override.value)
    if "@" in key:
        raise _Refused("unknown")
    if override.sign == "+" and not isinstance(value, dict | list) and _current(result, key) is not None:
        raise _Refused("exists")
    node: Any = result.values.tree
    name, *rest = parts = key.split(".")
    while rest and isinstance(child(node, name), dict | list):
        node, name = child(node, name), rest.pop(0)
    old = child(node, name, _ABSENT)
    known = len(parts) - len(rest)
    if old is _ABSENT or rest:
        new = [".".join(parts[: known + (old is not _ABSENT)])]
    else:
        new = list(_new_keys(old, value, key))
    if (new and not override.sign) or (old is _ABSENT and isinstance(node, list)):
        raise _Refused("unknown")
    for inner in reversed(rest):
        value = {inner: value}
    if {type(old), type(value)} == {dict, list}:
        raise _Refused("mismatch")
    result.added += new
    if isinstance(node, list):
        node[int(name)] = value
    else:
        _merge(node, {name: value})


def _delete(result: Composition, override: Override) -> None:
    section, _, name = override.key.rpartition(".")
    if (old := _current(result, override.key)) is None:
        raise _Refused("unknown")
    if override.value not in (None, old):
        raise _Refused("mismatch")
    node = _current(result, section) if section else result.values.tree
    if not isinstance(node, dict):
        raise _Refused("mismatch")
    del node[name]
