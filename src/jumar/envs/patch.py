"""The patch stage: apply patches and overlays to a copy of a source."""

import re
import shutil
from pathlib import Path

from jumar.envs.archive import pack, unpack
from jumar.envs.git import git, said
from jumar.envs.plan import patch_changes
from jumar.errors import changed_since_planned, fault, suggest
from jumar.store.job import Job, Outcome
from jumar.store.step import digest


def run(job: Job) -> Outcome:
    try:
        trees = {role: unpack(job.input(role), job.work / str(n)) for n, role in enumerate(job.step.inputs)}
        for patch in job.step.settings.get("patches", []):
            label, changes = _read(job, patch, trees)
            _apply(trees["source"], label, changes, job.step.name)
        for overlay in job.step.settings.get("overlays", []):
            folder = _inside(trees[f"overlay:{overlay['source']}"], overlay)
            shutil.copytree(
                folder, trees["source"] / overlay["to"], dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git")
            )
        pack(trees["source"], job.folder)
    finally:
        shutil.rmtree(job.work)
    return Outcome(job.input_manifest("source")["details"])


def _inside(tree: Path, entry: dict[str, str]) -> Path:
    if not (path := tree / entry["path"]).exists():
        beside = [other.name for other in path.parent.iterdir()] if path.parent.is_dir() else []
        raise fault(entry["source"], f"This source has no `{entry['path']}` at its pin.", suggest(path.name, beside))
    return path


def _read(job: Job, patch: dict[str, str], trees: dict[str, Path]) -> tuple[str, bytes]:
    if "source" in patch:
        path = _inside(trees[f"patches:{patch['source']}"], patch)
        return f"{patch['source']}:{patch['path']}", patch_changes(path)
    label = f"patches/{patch['path']}"
    changes = patch_changes(job.setup.project.path(label))
    if digest(changes.hex()) != patch["content"]:
        raise changed_since_planned(label)
    return label, changes


def _apply(tree: Path, label: str, changes: bytes, package: str) -> None:
    changes += b"" if changes.endswith(b"\n") else b"\n"
    if not (result := git(tree, "apply", "--whitespace=nowarn", "-", stdin=changes)).returncode:
        return
    failed = re.findall(r"^error: patch failed: (.+):(\d+)$", said(result), re.M)
    causes = [f"{file}: {_hunk(changes.decode(errors='replace'), file, line)} does not match." for file, line in failed]
    if not git(tree, "apply", "--reverse", "--check", "-", stdin=changes).returncode:
        fix = "The source already has this change: remove the patch from the stack."
    else:
        fix = "Make the patch again against the pinned source, with `git diff`."
    raise fault(label, "\n".join([f"The patch does not apply to {package}.", *(causes or [said(result)])]), fix)


def _hunk(changes: str, file: str, line: str) -> str:
    section = changes[max(0, changes.find(f"/{file}\n")) :]
    headers = re.findall(r"^@@ -(\d+)(\S* \S+) @@", section, re.M)
    for number, (start, rest) in enumerate(headers, 1):
        if start == line:
            return f"hunk {number} (@@ -{start}{rest} @@)"
    return f"the hunk at line {line}"
