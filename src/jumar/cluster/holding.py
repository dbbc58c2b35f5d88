"""Get hosts from whatever hands them out on a site, and give them back."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from jumar.cluster.process import RoutedSite
from jumar.config.project import Loaded
from jumar.config.site import Site


def _routes(
    site: Loaded[Site], results: Path, nodes: int, devices: int, avoid: Collection[str]
) -> AbstractContextManager[dict[str, list[str]]]:
    match site.value.kind:
        case "slurm":
            from jumar.cluster.slurm import allocated

            return allocated(site, nodes, avoid)
        case "ray":
            from jumar.cluster.ray_cluster import reserved

            return reserved(site, results, nodes, devices, avoid)
        case "pods":
            from jumar.cluster.pods import joined

            return joined(site, results, nodes)
    return nullcontext({host: [] for host in site.value.hosts})


@contextmanager
def holding(
    site: Loaded[Site], results: Path, nodes: int, devices: int, avoid: Collection[str] = ()
) -> Iterator[Loaded[Site]]:
    """The site with its hosts filled in. Those to avoid come last, in the order given."""
    with _routes(site, results, nodes, devices, avoid) as routes:
        hosts = [host for host in routes if host not in avoid] + [host for host in avoid if host in routes]
        if site.value.kind != "local" and len(hosts) < nodes:
            raise site.fault("kind", cause=f"This needs {nodes} hosts, and has {len(hosts)}.")
        fields: dict[str, Any] = vars(site.value) | {"hosts": hosts, "routes": routes}
        yield replace(site, value=RoutedSite.model_construct(**fields))
