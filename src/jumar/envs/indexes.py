"""Where packages come from: a bundle, else the site's mirrors, else pip's own configuration."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from jumar.config.project import Project
from jumar.config.site import Site
from jumar.runtime.pip_settings import read_pip_config, uv_settings

if TYPE_CHECKING:
    from unearth import PackageFinder

_PYPI = "https://pypi.org/simple/"
_TORCH_CPU = "https://download.pytorch.org/whl/cpu"


def pip_config(project: Project, site: Site) -> dict[str, str]:
    if (wheels := project.bundle / "wheels").is_dir():
        return {"no-index": "true", "find-links": wheels.as_uri()}
    config = read_pip_config()
    if site.mirrors.pypi:
        config |= {"index-url": site.mirrors.pypi, "no-index": "false"}
    config["extra-index-url"] = " ".join([config.get("extra-index-url", ""), *site.mirrors.extra_indexes]).strip()
    return config


def torch_index(config: dict[str, str], site: Site) -> str | None:
    """Where to look for a `+cpu` build that the configured places lack."""
    return site.mirrors.torch or (None if uv_settings(config).offline else _TORCH_CPU)


def local_places(config: dict[str, str]) -> list[Path]:
    """The folders and files that the configuration names, for a container to mount."""
    words = " ".join(config.get(key, "") for key in ("find-links", "index-url", "extra-index-url", "cert")).split()
    paths = [Path(unquote(word.removeprefix("file://"))) for word in words if word.startswith(("/", "file://"))]
    # An index's pages link to files beside its `simple` folder.
    return [path.parent if path.name == "simple" else path for path in paths if path.exists()]


def package_finder(config: dict[str, str], **options: Any) -> "PackageFinder":
    import ssl

    from unearth import PackageFinder
    from unearth.auth import MultiDomainBasicAuth
    from unearth.fetchers import PyPIClient

    indexes = [config.get("index-url", _PYPI), *config.get("extra-index-url", "").split()]
    indexes = [] if uv_settings(config).offline else indexes
    session = PyPIClient(
        trusted_hosts=config.get("trusted-host", "").split(),
        verify=ssl.create_default_context(cafile=config["cert"]) if "cert" in config else True,
        timeout=float(config.get("timeout", config.get("default-timeout", 60))),
        proxy=config.get("proxy"),
    )
    session.auth = MultiDomainBasicAuth(prompting=False, index_urls=indexes)
    links = [link for link in config.get("find-links", "").split() if "://" in link or Path(link).exists()]
    return PackageFinder(session, index_urls=indexes, find_links=links, **options)  # type: ignore[arg-type]
