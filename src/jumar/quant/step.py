"""The quantize step, and which environment a conversion runs in."""

from dataclasses import replace
from pathlib import Path

from packaging.version import InvalidVersion, Version

from jumar.cluster.command import Command
from jumar.cluster.facts import first_hosts
from jumar.config.sections.quantize import Quantize
from jumar.config.setup import Setup
from jumar.envs.environment import Environment
from jumar.envs.plan import lock_pins, plan_env
from jumar.quant.calibration import calibration_command, calibration_settings, calibration_setup
from jumar.store.step import Step, make_step, with_ancestors

CONVERTED = ".work/model"  # below the step's folder

_WORKER_NEEDS = {"msgspec", "numba", "xxhash"}


def plan_quantize(setup: Setup, env: Step, model: Step) -> Step:
    quantize = setup.recipe.value.quantize
    assert quantize
    settings = quantize.model_dump(include={"method", "mtp"})
    settings |= {"format": _format(setup, quantize), "layers": sorted(set(quantize.layers))}
    if quantize.method == "dynamic":
        return on_hosts(setup, env, make_step("quantize", model.name, settings, {"model": model}))
    inputs = {"model": model, "env": plan_env(calibration_setup(setup))}
    return make_step("quantize", model.name, settings | calibration_settings(setup), inputs)


def _format(setup: Setup, quantize: Quantize) -> str:
    if setup.stack.value.accelerator != "cuda":
        return quantize.format or "modelslim"
    if quantize.format == "modelslim" or quantize.method == "calibrated":
        if setup.recipe.value.serve or setup.recipe.value.evaluate:
            cause = f"The stack `{setup.stack.name}` cannot load ModelSlim's format: only vllm-ascend does."
            raise setup.recipe.fault("quantize", cause=cause, fix="Leave `method` and `format` unset.")
        return "modelslim"
    return "compressed-tensors"


def setup_for(setup: Setup, step: Step) -> Setup:
    """The steps that build ModelSlim's stack see that stack in place of the recipe's."""
    quantize = setup.recipe.value.quantize
    if quantize and quantize.method == "calibrated" and step.stage in ("source", "patch", "env"):
        other = calibration_setup(setup)
        if step.key in {each.key for each in with_ancestors([plan_env(other)])}:
            return other
    return setup


def host_count(setup: Setup) -> int:
    recipe, site = setup.recipe.value, setup.site.value
    others = max(section.nodes if section else 1 for section in (recipe.train, recipe.serve))
    wanted = (recipe.quantize and recipe.quantize.nodes) or others
    return 1 if site.kind == "local" else min(wanted, len(site.hosts) or wanted)


def lacking_on_hosts(setup: Setup) -> list[str]:
    return sorted(_WORKER_NEEDS - {pin.partition("==")[0] for pin in lock_pins(setup)})


def on_hosts(setup: Setup, env: Step, step: Step) -> Step:
    """Let the conversions that lead to `step` wait for the environment. It changes no byte, and so no fingerprint."""
    if step.stage not in ("derive", "quantize") or host_count(setup) == 1 or lacking_on_hosts(setup):
        return step
    if step.stage == "derive" and not step.settings.get("dequantize"):
        return replace(step, inputs={"model": on_hosts(setup, env, step.inputs["model"])})
    return replace(step, inputs=step.inputs | {"env": env})


def worker_command(setup: Setup, step: Step, host: str, orders: Path) -> Command:
    environment, folder = Environment(setup, step.inputs["env"]), step.folder(setup.results)
    argv = [environment.python, "-m", "jumar.runtime.shards", str(orders), str(folder / CONVERTED)]
    # numba's cache is not safe to share between unlike processors.
    return environment.command(argv, host, {"NUMBA_CACHE_DIR": str(folder / ".work" / "numba" / host)})


def conversion_commands(setup: Setup, step: Step) -> list[Command]:
    """To be shown. What is known only once the model is there stands in angle brackets."""
    if step.settings.get("method") == "calibrated":
        return [calibration_command(setup, step, step.settings.get("layers", ["<the family's layers>"]))]
    hosts = first_hosts(setup.site.value, host_count(setup)) if "env" in step.inputs else []
    return [worker_command(setup, step, host, step.folder(setup.results) / ".work/<orders>") for host in hosts]


def vllm_ascend_release(setup: Setup) -> Version | None:
    for package in setup.stack.value.packages:
        name, _, release = package.partition(";")[0].partition("==")
        if name.strip().lower().replace("_", "-") == "vllm-ascend":
            try:
                return Version(release)
            except InvalidVersion:
                return None
    return None
