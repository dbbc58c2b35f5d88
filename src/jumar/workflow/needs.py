"""How many hosts and devices a step takes."""

from jumar.config.setup import Setup
from jumar.quant.calibration import calibration_setup
from jumar.quant.step import host_count
from jumar.serve.plan import serving
from jumar.store.step import Step


def layout_of(setup: Setup, stage: str) -> tuple[int, int]:
    """Hosts, and devices on each."""
    if stage == "train" and (train := setup.recipe.value.train):
        return train.nodes, train.devices_per_node
    if stage in {"eval", "tasks", "serve"}:
        return serving(setup).nodes, serving(setup).devices_per_node
    return 1, 0


def hosts_needed(setup: Setup, step: Step) -> tuple[int, int]:
    """A step that needs no environment runs beside Snakemake, and takes no host."""
    if step.stage != "env" and "env" not in step.inputs:
        return 0, 0
    if step.settings.get("method") == "calibrated":
        return 1, int(calibration_setup(setup).stack.value.accelerator != "cpu")
    if step.stage in {"derive", "quantize"}:
        return host_count(setup), 0
    return layout_of(setup, step.stage)
