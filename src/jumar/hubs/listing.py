"""Ask a hub which files a repository has, with their sizes and checksums."""

import os
import re
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

from jumar.config.site import Site
from jumar.errors import fault
from jumar.secrets import redact

Kind = Literal["model", "dataset"]


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    size: int
    sha256: str | None = None
    git_blob: str | None = None
    """Hugging Face gives a SHA-256 only for large files, and git's own hash for the rest."""


@dataclass(frozen=True)
class Listing:
    revision: str
    files: list[RemoteFile]
    headers: dict[str, str]


def list_repository(site: Site, repository: str, kind: Kind, revision: str, where: str) -> Listing:
    lister = _hugging_face if site.hub == "huggingface" else _modelscope
    try:
        return lister(getattr(site.mirrors, site.hub), repository, kind, revision)
    except Exception as error:  # each client has its own errors, and lets those of its HTTP library through
        reason = redact(" ".join(str(error).split()))[:400]
        raise fault(
            where,
            f"{repository} at `{revision}` could not be listed on {site.hub}: {reason}",
            f"Check the name and your token, set `mirrors.{site.hub}` or `hub` in the site, or give a local `path`.",
        ) from None


def _hugging_face(endpoint: str | None, repository: str, kind: Kind, revision: str) -> Listing:
    from huggingface_hub import HfApi, hf_hub_url
    from huggingface_hub.hf_api import RepoFile
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    api = HfApi(endpoint=endpoint and endpoint.rstrip("/"))
    commit = revision
    if not re.fullmatch("[0-9a-f]{40}", revision):
        commit = str(api.repo_info(repository, repo_type=kind, revision=revision, timeout=60).sha)
    files = [
        RemoteFile(
            entry.path,
            hf_hub_url(repository, entry.path, repo_type=kind, revision=commit, endpoint=api.endpoint),
            entry.size,
            sha256=entry.lfs.sha256 if entry.lfs else None,
            git_blob=None if entry.lfs else entry.blob_id,
        )
        for entry in api.list_repo_tree(repository, repo_type=kind, revision=commit, recursive=True)
        if isinstance(entry, RepoFile)
    ]
    return Listing(commit, files, build_hf_headers())


def _modelscope(endpoint: str | None, repository: str, kind: Kind, revision: str) -> Listing:
    from modelscope_hub import HubApi, HubConfig

    endpoint = (endpoint or str(HubConfig().endpoint)).rstrip("/")
    token = os.environ.get("MODELSCOPE_API_TOKEN")
    revision = "master" if revision == "main" else revision
    base = f"{endpoint}/api/v1/{kind}s/{repository}/repo"
    files = [
        RemoteFile(e.path, f"{base}?{urlencode({'Revision': revision, 'FilePath': e.path})}", e.size, e.sha256)
        for e in HubApi(endpoint=endpoint, token=token).list_repo_files(repository, kind, revision=revision)
        if not e.is_dir
    ]
    return Listing(revision, files, {"Cookie": f"m_session_id={token}"} if token else {})
