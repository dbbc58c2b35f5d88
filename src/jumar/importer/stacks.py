"""Choose the stack that best fits what a script shows."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from jumar.config.document import Document
from jumar.config.project import Loaded, Project
from jumar.config.recipe import Recipe
from jumar.config.setup import Setup
from jumar.config.site import Site
from jumar.config.stack import Stack
from jumar.config.verl.release import load_release
from jumar.config.verl.settings import keys_file
from jumar.errors import JumarError, fault
from jumar.importer.settings import Setting, Settings

DEVICE, MODEL_PATH, ROLLOUT = "trainer.device", "actor_rollout_ref.model.path", "actor_rollout_ref.rollout.name"
PYTHON = ".runtime_env.py_executable"

_MODE, _VANILLA = "actor_rollout_ref.rollout.mode", "actor_rollout_ref.actor.megatron.vanilla_mbridge"
_DEVICE_VARIABLES = {
    "npu": r"HCCL_|ASCEND_|VLLM_ASCEND_|PYTORCH_NPU_|TASK_QUEUE_ENABLE",
    "cuda": r"NCCL_|NVTE_|CUDA_VISIBLE",
}
_SOURCE_OF_ENGINE = {"mindspeed": "mindspeed-llm", "mindspeed_megatron": "mindspeed-llm", "trtllm": "tensorrt-llm"}
_FOR_ONE_MODEL = {"ascend-glm5": "glm5", "ascend-deepseek-v32": "deepseekv32"}
_PART_OF_VERL = {"dp", "fsdp", "fsdp2", "hf"}


def setup_for(project: Project, stack: Loaded[Stack], recipe: Loaded[Recipe] | None = None) -> Setup:
    """verl's keys depend on no site."""
    nowhere = Document({}, {(): stack.name})
    return Setup(project, recipe or Loaded("", Recipe.model_construct(), nowhere), stack, Loaded("", Site(), nowhere))


@dataclass(frozen=True)
class Needs:
    accelerator: str
    evidence: str
    packages: list[str]
    model: str
    vllm: str | None
    settings: dict[str, Setting]

    def lacking(self, stack: Stack) -> list[str]:
        has = {*stack.sources, *(re.split(r"[^\w-]", package)[0].lower() for package in stack.packages)}
        has |= {"vllm"} if ROLLOUT in stack.overrides and ROLLOUT not in self.settings else set()  # it brings another
        vanilla = self.settings[_VANILLA].value if _VANILLA in self.settings else _version(stack.verl) < Version("0.9")
        wanted = [*self.packages, *["megatron-bridge"] * ("megatron" in self.packages and not vanilla)]
        return [package for package in wanted if not has & {package, f"{package}-core"}]

    def misfits(self, project: Project, stack: Loaded[Stack]) -> tuple[int, int]:
        """How many keys its verl lacks, and how many it has that the script adds."""
        path = keys_file(setup_for(project, stack))
        listed = load_release(path).types if path else {}
        signs = [(setting.sign, key.partition("@")[0] in listed) for key, setting in self.settings.items()]
        is_sync = _MODE in self.settings and self.settings[_MODE].value == "sync"
        removed = is_sync and _version(stack.value.verl) >= Version("0.7")
        return signs.count(("", False)) + removed, signs.count(("+", True))


def needs_of(settings: Settings, variables: dict[str, str], probed: bool) -> Needs:
    values = {key: setting.value for key, setting in settings.by_key.items() if not setting.note}
    engines = [values.get("model_engine"), values.get("actor_rollout_ref.actor.strategy")]
    if "megatron" in (settings.config_name or "") or any(".actor.megatron." in key for key in values):
        engines.append("megatron")
    names = [name for name in [values.get(ROLLOUT, "vllm"), *engines] if isinstance(name, str)]
    packages = dict.fromkeys(_SOURCE_OF_ENGINE.get(name, name) for name in names if name not in _PART_OF_VERL)
    return Needs(
        *(("cuda", "uses TensorRT-LLM") if "trtllm" in names else _accelerator(values.get(DEVICE), variables, probed)),
        list(packages),
        _letters(str(values.get(MODEL_PATH, "")).rstrip("/").rpartition("/")[2]),
        variables.get("VLLM_VERSION"),
        {key: settings.by_key[key] for key in values if not key.startswith("hydra") and not key.endswith(PYTHON)},
    )


def _accelerator(device: object, variables: Iterable[str], probed: bool) -> tuple[str, str]:
    if device in ("npu", "cuda", "cpu"):
        return str(device), f"sets {DEVICE}={device}"
    if probed:
        return "npu", "can run on NPUs"
    for accelerator, pattern in _DEVICE_VARIABLES.items():
        if name := next((name for name in variables if re.match(pattern, name)), None):
            return accelerator, f"exports {name}"
    return "npu", "names no kind of device, so Ascend is assumed"


def _letters(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())


def choose_stack(project: Project, needs: Needs) -> Loaded[Stack]:
    def rank(stack: Loaded[Stack]) -> tuple[object, ...]:
        value = stack.value
        return (
            value.accelerator == needs.accelerator,
            0 if (model := _FOR_ONE_MODEL.get(stack.name)) is None else 1 if model in needs.model else -1,
            -len(needs.lacking(value)),
            tuple(-count for count in needs.misfits(project, stack)),
            needs.vllm is not None and needs.vllm == value.variables.get("VLLM_VERSION"),
            _version(value.verl),
            -len(value.sources),
        )

    stacks = []
    for name in project.names("stack"):
        try:
            stacks.append(project.stack(name))
        except JumarError:
            continue  # one broken stack need not stop the choice of another
    if not (stacks := [stack for stack in stacks if stack.value.verl]):
        raise fault("envs", "No stack here names its verl release.", "Choose one with `--stack`.")
    return max(stacks, key=rank)


def _version(name: str | None) -> Version:
    try:
        return Version(name or "")
    except InvalidVersion:
        return Version("0")
