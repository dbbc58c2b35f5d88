"""Check a recipe: from its files alone, and against its data once that exists."""

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from jumar.config.setup import Setup
from jumar.config.verl.settings import (
    KEEP,
    SAVE_EVERY,
    compose_recipe,
    line_of,
    reserved_faults,
    values_of,
    written_overrides,
)
from jumar.config.verl.values import Unresolved, Values
from jumar.preflight.devices import DEVICES, GIB, Device, gib
from jumar.preflight.finding import Finding
from jumar.preflight.judge import require_rules
from jumar.preflight.memory import training_memory
from jumar.preflight.model import model_config
from jumar.preflight.run import NODES, PER_NODE, BadValue, Moot, Run, Unjudged
from jumar.preflight.verdict import Verdict
from jumar.rewards.file import reward_settings
from jumar.serve.plan import option_name, serving

_RECIPE_KEYS: dict[str, tuple[str, ...]] = {NODES: ("train", "nodes"), PER_NODE: ("train", "devices_per_node")}


def check_recipe(setup: Setup) -> list[Finding]:
    """Reads a few small files, and needs no download and no host."""
    return examine(setup).findings


def check_data(setup: Setup, data_folder: Path, model_folder: Path | None) -> list[Finding]:
    """The prepared rows against the batch size, the token limits and the reward."""
    from jumar.preflight.data import data_findings

    recipe = setup.recipe.value
    if not recipe.train or not (composed := compose_recipe(setup)):
        return []
    run = Run(composed.values, setup.stack.value, release=composed.release)
    files = [data_folder / "train.parquet"], [data_folder / "test.parquet"]
    findings = data_findings(run, *files, model_folder, own_reward=bool(reward_settings(setup)))
    return [_located(setup, finding) for finding in findings if finding.rule not in recipe.waive]


def examine(setup: Setup, device: Device | None = None) -> Verdict:
    recipe, stack = setup.recipe.value, setup.stack.value
    require_rules(recipe.waive, setup.recipe.document.where("waive"))
    config, findings = model_config(setup)
    verdict, device = Verdict(findings), device or site_device(setup)
    variables = stack.variables | setup.site.value.variables
    if not device:
        cause = "Memory was not judged, since the size of the site's devices is not known."
        fix = f"Set `{'host' if stack.accelerator == 'cpu' else 'device'}_memory` in the site, in GiB."
        verdict.findings.append(Finding((), cause, fix, "warning", "not-judged"))
    if train := recipe.train:
        reserved = dict(reserved_faults(setup))
        if composed := compose_recipe(setup):
            wired = {NODES: train.nodes, PER_NODE: train.devices_per_node, SAVE_EVERY: 1}
            composed.values = composed.values.changed(wired)
            verdict.add_training(composed, stack, config, device, variables | train.variables, recipe.waive)
            verdict.findings += _disk(setup, verdict.runs[0])
        else:
            cause = f"verl's settings were not judged, since the stack `{setup.stack.name}` names no `verl` release."
            verdict.findings.append(Finding((), cause, level="warning", rule="not-judged"))
        verdict.findings = [each for each in verdict.findings if not set(each.keys[:1]) & reserved.keys()]
        verdict.findings += [Finding((key,), *why, rule="reserved-key") for key, why in reserved.items()]
    if stack.server and (recipe.serve or recipe.evaluate):
        serve = serving(setup)
        arguments = {option_name(name): value for name, value in serve.arguments.items()}
        arguments |= {
            name.removeprefix("no-"): not value for name, value in arguments.items() if name.startswith("no-")
        }
        values = Values({"serve": serve.model_dump() | {"arguments": arguments}})
        shape, w8a8 = verdict.add_shape(config), bool(recipe.quantize and not recipe.evaluate)
        verdict.add_run(
            Run(values, stack, "serve", model=shape, device=device, variables=variables | serve.variables, w8a8=w8a8),
            recipe.waive,
        )
    verdict.findings = [_located(setup, finding) for finding in verdict.findings]
    return verdict.settled(recipe.waive)


def site_device(setup: Setup) -> Device | None:
    """An NPU recipe that is looked at from a laptop is judged for the devices it was written for."""
    site, recipe, accelerator = setup.site.value, setup.recipe.value, setup.stack.value.accelerator
    per_node = (recipe.train or serving(setup)).devices_per_node
    stated = site.device_memory if site.accelerator == accelerator else None
    host = (site.host_memory or 0) * GIB or None
    if accelerator == "cpu":
        memory = host or (site.kind == "local" and os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
        return Device("this machine", memory // per_node, per_node, 0) if memory else None
    device = DEVICES.get(site.device, DEVICES["A3" if per_node > 8 else "A2"]) if accelerator == "npu" else None
    if stated:
        device = replace(device or Device(site.device, 0), memory=int(stated * GIB))
    return device and replace(device, host_memory=host)


def _disk(setup: Setup, run: Run) -> Iterator[Finding]:
    if setup.stack.value.accelerator not in ("cpu", setup.site.value.accelerator):
        return
    with suppress(BadValue, Moot, Unjudged, Unresolved):
        size, kept = training_memory(run).checkpoint, values_of(written_overrides(setup)).get(KEEP)
        count = 1 + (kept if type(kept) is int else 1)
        folder = next(path for path in (setup.results, *setup.results.parents) if path.exists())
        if count * size > (free := shutil.disk_usage(folder).free):
            cause = (
                f"{count} checkpoints of {gib(size)} exist at once while one is written, "
                f"and {folder} has {gib(free)} free."
            )
            yield Finding(
                (KEEP,), cause, "Keep fewer, or set the site's `results` to a larger disk.", "warning", "disk"
            )


def _located(setup: Setup, finding: Finding) -> Finding:
    """Lead with the line to edit: a key that the recipe itself sets, or else one that it inherits."""
    if finding.line:
        return finding
    own = setup.recipe.document.line().rpartition(":")[0]
    places = [(line, key) for key in finding.keys if (line := _line(setup, finding, key))]
    if not places:
        return replace(finding, line=setup.recipe.document.line(finding.stage))
    line, key = min(places, key=lambda place: not place[0].startswith(f"{own}:"))
    return replace(finding, line=line, shown=".".join(_RECIPE_KEYS.get(key, [key])))


def _line(setup: Setup, finding: Finding, key: str) -> str | None:
    recipe = setup.recipe.document
    options = {
        f"serve.arguments.{option_name(name)}": ("serve", "arguments", name) for name in serving(setup).arguments
    }
    places = [
        (recipe, (_RECIPE_KEYS | options).get(key, tuple(key.split(".")))),
        (recipe, (finding.stage, "variables", key)),
    ]
    places += [(loaded.document, ("variables", key)) for loaded in (setup.site, setup.stack)]
    lines = (document.lines[keys] for document, keys in places if keys in document.lines and keys[0] != "data")
    return next(lines, None) or (line_of(setup, key) if setup.recipe.value.train else None)
