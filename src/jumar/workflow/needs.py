"""How many hosts and devices a step takes."""

from jumar.config.setup import Setup
from jumar.serve.plan import serving
from jumar.store.step import Step


def hosts_needed(setup: Setup, step: Step) -> tuple[int, int]:
    """Hosts, and devices on each. A step that needs no environment runs beside Snakemake, and takes none."""
    if step.stage == "train":
        return step.settings["nodes"], step.settings["devices_per_node"]
    if step.stage in {"eval", "serve"}:
        return serving(setup).nodes, serving(setup).devices_per_node
    return int(step.stage == "env" or "env" in step.inputs), 0
