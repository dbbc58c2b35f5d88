"""A job for a running Ray cluster: reserve whole nodes, and run an agent on each while the controller wants them."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import ray
from ray.util.placement_group import placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy


def _hold(folder: Path, wanted: dict[str, Any]) -> None:
    sys.path.insert(0, wanted["runtime"])
    from jumar.runtime import host_facts, node_agent

    if not (address := host_facts.addresses().get(wanted["interface"])):
        raise LookupError(f"this node has no address on `{wanted['interface']}`")
    # What this cluster tells its own workers would mislead the Ray that trains.
    variables = {name: v for name, v in os.environ.items() if not name.startswith(("RAY_", "OMP_NUM_THREADS"))}
    with node_agent.serving(folder, address, variables):
        _wait_for_release(folder, wanted["patience"])


def _wait_for_release(folder: Path, patience: float) -> None:
    seen, changed = None, time.monotonic()
    while time.monotonic() - changed < patience:
        with contextlib.suppress(OSError):
            if (lease := (folder / "lease").read_text()) != seen:
                seen, changed = lease, time.monotonic()
        time.sleep(1)


def main(folder: Path) -> None:
    wanted = json.loads((folder / "wanted").read_bytes())
    ray.init()
    bundle, count = wanted["bundle"], wanted["nodes"]
    fitting = [
        node
        for node in ray.nodes()
        if node["Alive"] and all(node["Resources"].get(name, 0) >= amount for name, amount in bundle.items())
    ]
    print(census := f"{len(fitting)} nodes of the cluster have {bundle}, and {count} are needed", flush=True)
    (folder / "census").write_text(json.dumps(census))
    bundles = [bundle] * count
    trusted = [node for node in fitting if node["NodeManagerHostname"] not in wanted["avoid"]]
    if count <= len(trusted) < len(fitting):
        bundles = [{**bundle, f"node:{node['NodeManagerAddress']}": 0.001} for node in trusted[:count]]
    group = placement_group(bundles, strategy="STRICT_SPREAD")
    custom = {name: amount for name, amount in bundle.items() if name not in ("CPU", "GPU")}
    hold = ray.remote(num_cpus=bundle["CPU"], num_gpus=bundle.get("GPU", 0), resources=custom, max_retries=0)(_hold)
    holders = [
        hold.options(scheduling_strategy=PlacementGroupSchedulingStrategy(group, index)).remote(folder, wanted)
        for index in range(count)
    ]
    # This one ends even while the others still wait for nodes.
    timer = ray.remote(num_cpus=0)(_wait_for_release).remote(folder, wanted["patience"])
    ray.get(ray.wait([*holders, timer])[0])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
