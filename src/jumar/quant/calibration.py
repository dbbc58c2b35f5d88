"""What the calibrated method runs: ModelSlim's stack, the prompts, and the command."""

import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jumar.cluster.command import Command
from jumar.config.sections.quantize import Calibration
from jumar.config.setup import Setup
from jumar.envs.environment import Environment
from jumar.errors import fault, suggest
from jumar.store.step import Step, digest

# Below the step's folder.
VENDOR_OUTPUT, PROMPTS = ".work/modelslim", ".work/prompts.json"

MAX_PROMPTS_BYTES = 50_000_000
_TEXT_KEYS = ("inputs_pretokenized", "prompt", "text")
_MTP_OPTION = {"quantize": "mix", "float": "none", "drop": "none"}  # Jumar itself adds a layer that stays float


def _calibration(setup: Setup) -> Calibration:
    assert setup.recipe.value.quantize
    return setup.recipe.value.quantize.calibration


def calibration_setup(setup: Setup) -> Setup:
    asked_at = setup.recipe.document.where("quantize", "calibration", "stack")
    return replace(setup, stack=setup.project.stack(_calibration(setup).stack, asked_at))


def calibration_settings(setup: Setup) -> dict[str, Any]:
    calibration, stack = _calibration(setup), calibration_setup(setup).stack
    if stack.value.accelerator not in ("cpu", setup.stack.value.accelerator, setup.site.value.accelerator):
        cause = f"The stack `{stack.name}` runs on {stack.value.accelerator.upper()}, and this recipe does not."
        fix = "Write `calibration: {stack: modelslim-cpu}`."
        raise setup.recipe.fault("quantize", "calibration", "stack", cause=cause, fix=fix)
    unpacked = [name for name, source in stack.value.sources.items() if source.install == "path"]
    if calibration.script and (first := calibration.script.partition("/")[0]) not in ("", *unpacked):
        cause = f"The stack `{stack.name}` has no source `{first}` with `install: path`."
        fix = suggest(first, unpacked) or "Give an absolute path."
        raise setup.recipe.fault("quantize", "calibration", "script", cause=cause, fix=fix)
    prompts = read_prompts(setup)
    return calibration.model_dump(include={"script", "arguments"}) | {"prompts": digest(prompts) if prompts else None}


def read_prompts(setup: Setup) -> list[str]:
    if not (written := _calibration(setup).prompts):
        return []
    if not (path := setup.project.path(written)).is_file():
        raise setup.project.missing(written, setup.recipe.document.where("quantize", "calibration", "prompts"))
    if path.stat().st_size > MAX_PROMPTS_BYTES:
        raise fault(
            written, f"The file is past the limit of {MAX_PROMPTS_BYTES:,} bytes.", "A few hundred prompts suffice."
        )
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise fault(written, "The file is not UTF-8 text.", "Save it as UTF-8.") from None
    if "\0" in text:
        raise fault(written, "The file is not UTF-8 text: it holds zero bytes.", "Save it as UTF-8.")
    lines = {f"{written}:{number}": line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    match path.suffix.lower():
        case ".json":
            if not isinstance(items := _parsed(written, text), list):
                raise fault(written, "This is not a JSON list.", 'Write it as ["a prompt", "another"].')
            prompts = [_text(f"{written}, item {number}", item) for number, item in enumerate(items, 1)]
        case ".jsonl":
            prompts = [_text(where, _parsed(where, line)) for where, line in lines.items()]
        case _:
            prompts = list(lines.values())
    if not (prompts := [prompt for prompt in prompts if prompt.strip()]):
        raise fault(written, "The file holds no prompt.")
    return prompts


def _parsed(where: str, text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise fault(where, f"This is not valid JSON: {error}.") from None


def _text(where: str, item: Any) -> str:
    if isinstance(item, dict):
        item = next((value for key, value in item.items() if key.lower() in _TEXT_KEYS), None)
    if not isinstance(item, str):
        raise fault(where, f"This is neither a text nor an object with one under {', '.join(_TEXT_KEYS)}.")
    return item


def require_plain_paths(setup: Setup) -> None:
    if found := re.search(r"[^\w/.-]", str(setup.results.resolve()), re.ASCII):
        cause = (
            f"ModelSlim refuses any path with more than letters, digits and `_./-`; {setup.results} has `{found[0]}`."
        )
        raise setup.site.fault("results", cause=cause, fix="Set `results` to a folder with a plain path.")


def calibration_command(setup: Setup, step: Step, layers: Iterable[str]) -> Command:
    own = calibration_setup(setup)
    environment, folder = Environment(own, step.inputs["env"]), step.folder(setup.results)
    options = [f"--model_path={step.inputs['model'].folder(setup.results)}", f"--save_path={folder / VENDOR_OUTPUT}"]
    if "prompts" in step.settings:
        options += [f"--{name}_dataset={folder / PROMPTS}" for name in ("anti", "calib")]
    options += step.settings.get("arguments", [])
    if script := step.settings.get("script"):
        path: Path = environment.root / "sources" / script
        argv = [environment.python, str(path), *options, f"--quant_mtp={_MTP_OPTION[step.settings['mtp']]}"]
        return replace(environment.command(argv), cwd=str(path.parent))  # its own prompts lie beside it
    options += ["--trust_remote_code"] * setup.recipe.value.model.trust_remote_code
    options += [f"--device={own.stack.value.accelerator}", "--layers", *sorted(layers)]
    return environment.command([environment.python, "-m", "jumar.runtime.calibrate", *options])
