"""Find and load a project's recipes, sites and stacks. Only the files asked for are read."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from jumar import SHIPPED
from jumar.config.credentials import credential_faults
from jumar.config.document import Document, Keys, read_document
from jumar.config.hosts import read_hostfile
from jumar.config.inherit import flatten_overrides, inherit
from jumar.config.recipe import Recipe
from jumar.config.schema import S, validate
from jumar.config.site import Site
from jumar.config.stack import Stack
from jumar.config.sweep import SEED_KEYS, Choice, point_document, points_of
from jumar.config.verl.release import load_release, release_file
from jumar.errors import JumarError, fault, raise_all, suggest

FOLDERS = {"recipe": "config/recipes", "site": "config/sites", "stack": "envs"}
_ENDINGS = (".yaml", ".yml")
_OVERRIDES_AT: dict[str, list[Keys]] = {
    "recipe": [("train", "overrides"), ("sweep", "overrides")],
    "stack": [("overrides",)],
}
# `quantize:` alone on a line asks for the stage with its defaults; `quantize: false` drops an inherited one.
STAGE_KEYS = ("train", "quantize", "evaluate", "serve")
_BORROWABLE = ("config/", "envs/", "patches/")
MAX_EXTEND_DEPTH = 32


@dataclass(frozen=True)
class Loaded(Generic[S]):
    """A validated file that can still point at its lines."""

    name: str
    value: S
    document: Document

    def fault(self, *keys: str | int, cause: str, fix: str = "") -> JumarError:
        return fault(self.document.where(*keys), cause, fix)


class Project:
    """Reads each file once. What the project lacks is borrowed from the files that ship with Jumar."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._documents: dict[Path, Document] = {}
        self._stacks: dict[str, Loaded[Stack]] = {}
        self._points: dict[str, dict[str, tuple[Choice, ...]]] = {}
        self._borrowed: set[str] = set()

    @property
    def bundle(self) -> Path:
        """Where a project made by `jumar bundle` keeps what would otherwise be downloaded."""
        return self.root / "bundle"

    def names(self, kind: str, own: bool = False) -> list[str]:
        folders = [root / FOLDERS[kind] for root in ({self.root} if own else {self.root, SHIPPED})]
        return sorted({path.stem for folder in folders for end in _ENDINGS for path in folder.glob(f"[!.]*{end}")})

    def points(self, name: str) -> dict[str, tuple[Choice, ...]]:
        """Empty unless the recipe is a sweep."""
        if name not in self._points:
            self._points[name] = points_of(name, self._read("recipe", name, asked_at=FOLDERS["recipe"]))
        return self._points[name]

    def recipe(self, name: str) -> Loaded[Recipe]:
        document = self._read("recipe", name, asked_at=FOLDERS["recipe"])
        switches = {key: value.lower() for key in STAGE_KEYS if isinstance(value := document.values.get(key), str)}
        chosen: dict[str, object] = {
            key: {} if word == "true" else None for key, word in switches.items() if word in ("true", "false")
        }
        document = Document(document.values | chosen, document.lines)
        return Loaded(name, validate(Recipe, document), document)

    def site(self, name: str) -> Loaded[Site]:
        document = self._read("site", name, asked_at=FOLDERS["site"])
        site = validate(Site, document)
        if site.hostfile:
            if not (path := self.path(site.hostfile)).is_file():
                raise self.missing(site.hostfile, document.where("hostfile"))
            site = site.model_copy(update={"hosts": read_hostfile(path, site.hostfile)})
        return Loaded(name, site, document)

    def stack(self, name: str, asked_at: str = FOLDERS["stack"]) -> Loaded[Stack]:
        if name not in self._stacks:
            document = self._read("stack", name, asked_at)
            self._stacks[name] = Loaded(name, validate(Stack, document), document)
        return self._stacks[name]

    def path(self, written: str) -> Path:
        """Relative paths in any file start at the project's folder."""
        own = self.root / os.path.expanduser(written)  # noqa: PTH111 (pathlib raises for an unknown user)
        if not written.startswith(_BORROWABLE) or ".." in written or own.exists() or not (SHIPPED / written).is_file():
            return own
        self._borrowed.add(written)
        return SHIPPED / written

    def keep_borrowed(self) -> list[str]:
        """Copy what was borrowed so far: a result must not depend on which release is installed."""
        kept = sorted(name for name in self._borrowed if not (self.root / name).exists())
        for name in kept:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copyfile(SHIPPED / name, self.root / f"{name}.draft")).replace(self.root / name)
        return kept

    def missing(self, written: str, where: str, what: str = "file") -> JumarError:
        path = self.path(written)
        absent = next((step for step in reversed([path, *path.parents]) if not step.exists()), None)
        siblings = [entry.name for entry in absent.parent.iterdir()] if absent and absent.parent.is_dir() else []
        fix = suggest(absent.name, siblings) if absent else ""
        if not fix.startswith("Did"):
            fix = "Relative paths start at the project's folder."
        return fault(where, f"There is no {what} `{written}`.", fix)

    def _file(self, kind: str, name: str) -> Path | None:
        if "/" in name or name.startswith(".") or len(name.encode()) > 200:
            return None
        written = [f"{FOLDERS[kind]}/{name}{ending}" for ending in _ENDINGS]
        if len(own := [self.root / each for each in written if (self.root / each).exists()]) > 1:
            raise fault(written[0], f"There is a `{name}.yml` beside it.", "Keep one of the two.")
        path = own[0] if own else self.path(written[0])
        return path if path.exists() else None

    def _read(self, kind: str, name: str, asked_at: str, children: tuple[str, ...] = ()) -> Document:
        if name in children or len(children) > MAX_EXTEND_DEPTH:
            chain = " -> ".join([*children, name])
            raise fault(asked_at, f"`extend` goes in a circle, or over {MAX_EXTEND_DEPTH} files: {chain}.")
        if not (path := self._file(kind, name)):
            if kind == "recipe" and (point := self._point(name, asked_at, children)):
                return point
            fix = suggest(name, self.names(kind)) or f"The {kind}s are the files in {FOLDERS[kind]}/."
            raise fault(asked_at, f"There is no {kind} `{name}`.", fix)
        label = str(path.relative_to(self.root) if path.parent == self.root / FOLDERS[kind] else path)
        if (document := self._documents.get(path)) is None:
            document = self._documents[path] = _read_file(kind, path, label)
        if kind != "site" and isinstance(parent := document.values.get("extend"), str):
            return inherit(self._read(kind, parent, document.where("extend"), (*children, name)), document)
        return document

    def _point(self, name: str, asked_at: str, children: tuple[str, ...]) -> Document | None:
        beginnings = (name[:end] for end in range(min(len(name), 200) - 1, 0, -1) if name[end] == ".")
        if not (sweep := next((each for each in beginnings if self._file("recipe", each)), None)):
            return None
        document = self._read("recipe", sweep, asked_at, (*children, name))
        if not (points := self.points(sweep)):
            return None
        if name not in points:
            raise fault(asked_at, f"The sweep `{sweep}` has no run `{name}`.", suggest(name, points))
        return point_document(document, points[name], self._seed_keys(document))

    def _seed_keys(self, recipe: Document) -> list[str]:
        """Older releases of verl have fewer seeds, and read `data.seed` without listing it."""
        if not recipe.values["sweep"].get("seeds") or not isinstance(name := recipe.values.get("stack"), str):
            return []
        stack = self.stack(name, recipe.where("stack"))
        path = stack.value.verl and release_file(stack.value.verl, self.root, stack.document.where("verl"))
        listed = [key for key in SEED_KEYS if path and key in load_release(path).types]
        return listed if "data.seed" in listed else ["++data.seed", *listed]


def _read_file(kind: str, path: Path, label: str) -> Document:
    try:
        document = read_document(path, label)
    except OSError as error:
        raise fault(label, f"The file cannot be read: {error.strerror}.") from None
    for keys in _OVERRIDES_AT.get(kind, []):
        flatten_overrides(document, keys)
    raise_all(credential_faults(document))
    if kind == "recipe":
        document.values |= {key: {} for key in STAGE_KEYS if document.values.get(key, "absent") is None}
        if str(document.values.get("sweep")).lower() == "false":
            document.values["sweep"] = None
    return document
