"""What runs say they need, so that `jumar gc` leaves it alone, even if their recipe was edited since."""

import fcntl
import json
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from jumar.store.files import read_json, write_json
from jumar.store.lock import is_held
from jumar.store.step import digest

log = logging.getLogger("jumar")

_CLAIMS, _USERS, _GATE = "store/.claims", "store/.users", "store/.gate"


@contextmanager
def gate(results: Path, alone: bool) -> Iterator[None]:
    """`jumar gc` is in here alone while it decides and removes: a claim is either seen by it, or made after it."""
    (results / _GATE).parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(results / _GATE, (os.O_RDWR if alone else os.O_RDONLY) | os.O_CREAT, 0o666)
    try:
        with suppress(PermissionError):
            os.fchmod(descriptor, 0o666)  # NFS gives an exclusive lock only to who may write
        mode = fcntl.LOCK_EX if alone else fcntl.LOCK_SH
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            log.info("Waiting for `jumar gc`, or a run that is starting, in %s", results)
            fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


def claim(results: Path, keys: Iterable[str]) -> ExitStack:
    """Holds these folders until what is returned is closed or dropped. Claim first, then look at what is finished."""
    held = ExitStack()
    with suppress(OSError), gate(results, alone=False):  # a store that is full, or only to be read, is still usable
        _shared_folder(results / _CLAIMS)
        file = held.enter_context(tempfile.NamedTemporaryFile("wb", buffering=0, dir=results / _CLAIMS))  # noqa: SIM115
        os.fchmod(file.fileno(), 0o644)
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(json.dumps(sorted(keys)).encode())
        os.fsync(file.fileno())
    return held


def claim_for_run(results: Path, project: Path, recipes: Mapping[str, Iterable[str]]) -> ExitStack:
    """Also notes each recipe's folders for good: two projects in one store may give two recipes the same name."""
    needed = {recipe: sorted(keys) for recipe, keys in recipes.items()}
    held = claim(results, {key for keys in needed.values() for key in keys})
    for recipe, keys in needed.items():
        note = {"project": _name_of(project, results), "recipe": recipe, "keys": keys}
        if read_json(path := results / _USERS / digest([note["project"], recipe])) != note:
            with suppress(OSError):
                _shared_folder(path.parent)
                write_json(path, note)
    return held


def claims(results: Path) -> list[list[str] | None]:
    """The keys of each living claim; None where the disk had no room for them."""
    return [read_json(path) for path in (results / _CLAIMS).glob("*") if is_held(path)]


def drop_dead_claims(results: Path) -> None:
    for path in (results / _CLAIMS).glob("*"):
        if not is_held(path):
            with suppress(OSError):
                path.unlink()


def used_by_other_projects(results: Path, project: Path) -> dict[str, str]:
    """Each key with who uses it. A project that was deleted uses nothing."""
    used: dict[str, str] = {}
    for note in filter(None, map(read_json, (results / _USERS).glob("[!.]*"))):
        root = Path(os.path.normpath(results.resolve() / note["project"]))
        with suppress(FileNotFoundError):
            with suppress(PermissionError):  # a colleague's home
                if root.samefile(project):
                    continue
            used |= dict.fromkeys(note["keys"], f"`{note['recipe']}` of {root}")
    return used


def _name_of(project: Path, results: Path) -> str:
    """Relative where the results lie in the project, so that it is the same project after a move."""
    project, results = project.resolve(), results.resolve()
    return os.path.relpath(project, results) if results.is_relative_to(project) else str(project)


def _shared_folder(folder: Path) -> None:
    """Whoever may write to the store may write here, whatever the umask of who came first."""
    with suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(folder.parent.stat().st_mode)
