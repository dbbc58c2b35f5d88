"""Find and load a project's recipes, sites and stacks. Only the files asked for are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from jumar.config.document import Document, read_document
from jumar.config.hosts import read_hostfile
from jumar.config.inherit import flatten_overrides, inherit
from jumar.config.recipe import Recipe
from jumar.config.schema import S, validate
from jumar.config.site import Site
from jumar.config.stack import Stack
from jumar.errors import JumarError, fault, suggest

_FOLDERS = {"recipe": "config/recipes", "site": "config/sites", "stack": "envs"}
_OVERRIDES_AT = {"recipe": ("train", "overrides"), "stack": ("overrides",)}
# `quantize:` alone on a line asks for the stage with its defaults; `quantize: false` drops an inherited one.
_STAGE_KEYS = ("train", "quantize", "evaluate", "serve")
MAX_EXTEND_DEPTH = 32


@dataclass(frozen=True)
class Loaded(Generic[S]):
    """A validated file that can still point at its lines."""

    name: str
    value: S
    document: Document

    def fault(self, *keys: str | int, cause: str, fix: str = "") -> JumarError:
        return fault(self.document.where(*keys), cause, fix)


@dataclass(frozen=True)
class Project:
    root: Path

    @property
    def bundle(self) -> Path:
        """Where a project made by `jumar bundle` keeps what would otherwise be downloaded."""
        return self.root / "bundle"

    def names(self, kind: str) -> list[str]:
        return sorted(self._files(kind))

    def recipe(self, name: str) -> Loaded[Recipe]:
        document = self._read("recipe", name, asked_at=_FOLDERS["recipe"])
        for key in _STAGE_KEYS:
            if str(switch := document.values.get(key)).lower() in {"true", "false"}:
                document.values[key] = {} if str(switch).lower() == "true" else None
        return Loaded(name, validate(Recipe, document), document)

    def site(self, name: str) -> Loaded[Site]:
        document = self._read("site", name, asked_at=_FOLDERS["site"])
        site = validate(Site, document)
        if site.hostfile:
            if not (path := self.path(site.hostfile)).is_file():
                raise self.missing(site.hostfile, document.where("hostfile"))
            site = site.model_copy(update={"hosts": read_hostfile(path, site.hostfile)})
        return Loaded(name, site, document)

    def stack(self, name: str, asked_at: str = _FOLDERS["stack"]) -> Loaded[Stack]:
        document = self._read("stack", name, asked_at)
        return Loaded(name, validate(Stack, document), document)

    def path(self, written: str) -> Path:
        """Relative paths in any file start at the project's folder."""
        return self.root / Path(written).expanduser()

    def missing(self, written: str, where: str, what: str = "file") -> JumarError:
        path = self.path(written)
        absent = next((step for step in reversed([path, *path.parents]) if not step.exists()), None)
        siblings = [entry.name for entry in absent.parent.iterdir()] if absent and absent.parent.is_dir() else []
        fix = suggest(absent.name, siblings) if absent else ""
        if not fix.startswith("Did"):
            fix = "Relative paths start at the project's folder."
        return fault(where, f"There is no {what} `{written}`.", fix)

    def _files(self, kind: str) -> dict[str, Path]:
        folder = self.root / _FOLDERS[kind]
        paths = [*folder.glob("*.yml"), *folder.glob("*.yaml")]
        return {path.stem: path for path in paths if not path.name.startswith(".")}

    def _read(self, kind: str, name: str, asked_at: str, children: tuple[str, ...] = ()) -> Document:
        files = self._files(kind)
        if name not in files:
            fix = suggest(name, files) or f"Run this in a project's folder, with {_FOLDERS[kind]}/ in it."
            raise fault(asked_at, f"There is no {kind} `{name}`.", fix)
        if name in children or len(children) > MAX_EXTEND_DEPTH:
            chain = " -> ".join([*children, name])
            raise fault(asked_at, f"`extend` goes in a circle, or over {MAX_EXTEND_DEPTH} files: {chain}.")
        label = str(files[name].relative_to(self.root))
        try:
            document = read_document(files[name], label)
        except OSError as error:
            raise fault(label, f"The file cannot be read: {error.strerror}.") from None
        if kind not in _OVERRIDES_AT:
            return document
        flatten_overrides(document, _OVERRIDES_AT[kind])
        if kind == "recipe":
            document.values |= {key: {} for key in _STAGE_KEYS if document.values.get(key, "absent") is None}
        if isinstance(parent := document.values.get("extend"), str):
            return inherit(self._read(kind, parent, document.where("extend"), (*children, name)), document)
        return document


def project_with_stacks() -> Project:
    """Outside a project, the stacks are those of Jumar's own checkout."""
    here = Project(Path.cwd())
    return next((each for each in (here, Project(Path(__file__).parents[3])) if each.names("stack")), here)
