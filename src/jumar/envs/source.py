"""The source stage: one git commit or one PyPI release, as an archive."""

import re
import shutil
from pathlib import Path

from unearth.errors import UnpackError

from jumar.envs.archive import empty_folder, pack
from jumar.envs.git import git, said
from jumar.envs.indexes import package_finder, pip_config
from jumar.envs.plan import source_of
from jumar.errors import fault
from jumar.progress import log
from jumar.secrets import redact, without_password
from jumar.store.files import read_json, write_json
from jumar.store.job import RESOLVED, Job, Outcome

_COMMIT = re.compile(r"[0-9a-f]{7,40}")


def run(job: Job) -> Outcome:
    tree = empty_folder(job.work / "tree")
    details = _from_pypi(job, tree) if "pypi" in job.step.settings else _from_git(job, tree)
    pack(tree, job.folder)
    return Outcome(details)


def _from_git(job: Job, tree: Path) -> dict[str, str]:
    name, source = source_of(job.setup, job.step)
    assert source.git and source.ref
    mirrors = job.setup.site.value.mirrors.git
    ref = read_json(job.folder / RESOLVED) or source.ref

    def must(*arguments: str) -> str:
        if (result := git(tree, *arguments, mirrors=mirrors)).returncode:
            cause = f"`{ref}` could not be fetched from {redact(str(source.git))}:\n{said(result)}"
            fix = "Check the pin, or redirect the address with `mirrors.git` in the site."
            raise job.setup.stack.fault("sources", name, "ref", cause=cause, fix=fix)
        return result.stdout.decode().strip()

    log.info("Fetching %s at %s", redact(source.git), ref)
    must("init", "--quiet")
    local = job.setup.project.path(source.git)
    address = str(local) if local.is_dir() else source.git
    # The stored copy names its origin without a password; git adds it back as it would a mirror.
    public = without_password(address)
    mirrors = mirrors | ({public: address} if public != address else {})
    must("remote", "add", "origin", public)
    if _COMMIT.fullmatch(ref):
        # A short hash cannot be asked for by name, and builds derive their version from the tags behind it.
        must("fetch", "--quiet", "--tags", "origin")
        if git(tree, "cat-file", "-e", f"{ref}^{{commit}}").returncode:
            must("fetch", "--quiet", "origin", source.fetch or ref)
        commit = must("rev-parse", "--verify", f"{ref}^{{commit}}")
    else:
        must("fetch", "--quiet", "--depth=1", "origin", ref)
        commit = must("rev-parse", "FETCH_HEAD^{commit}")
        if f"\ttag '{ref}'" in (tree / ".git/FETCH_HEAD").read_text():
            must("tag", "--force", "--no-sign", ref, commit)
    write_json(job.folder / RESOLVED, commit)
    must("checkout", "--quiet", "--detach", commit)
    if source.recursive:
        must("submodule", "update", "--quiet", "--init", "--recursive")
    for record in (tree / ".git").rglob("FETCH_HEAD"):  # it names the mirror
        record.unlink()
    return {"commit": commit}


def _from_pypi(job: Job, tree: Path) -> dict[str, str]:
    name, source = source_of(job.setup, job.step)
    assert source.pypi
    finder = package_finder(pip_config(job.setup.project, job.setup.site.value), ignore_compatibility=True)
    log.info("Fetching %s", source.pypi)
    links = [package.link for package in finder.find_matches(source.pypi, allow_yanked=True)]
    usable = [link for link in links if not link.is_wheel] + [
        link for link in links if link.filename.endswith("-none-any.whl")
    ]
    if not usable:
        cause = f"No index has a source distribution or a pure wheel of `{source.pypi}`."
        raise job.setup.stack.fault(
            "sources", name, "pypi", cause=cause, fix="Check the version and `pip config list`."
        )
    link = usable[0]
    try:
        fetched = finder.download_and_unpack(link, tree, job.work)
    except UnpackError as error:
        raise fault(source.pypi, redact(str(error)), "Give the same command again.") from None
    if link.is_wheel:
        wheel = shutil.move(fetched, job.work / "release.zip") if fetched.is_relative_to(tree) else fetched
        shutil.unpack_archive(wheel, tree, "zip")
    return {"file": link.filename}
