"""The calibrated method: run ModelSlim on a host, prove what it wrote, and make a whole model of that."""

import shutil
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from jumar.cluster import process
from jumar.config.model_json import MAX_LISTING_BYTES, read_object
from jumar.envs.images import ready_environment
from jumar.errors import changed_since_planned, fault
from jumar.progress import log
from jumar.quant.calibration import (
    PROMPTS,
    VENDOR_OUTPUT,
    calibration_command,
    calibration_setup,
    read_prompts,
    require_plain_paths,
)
from jumar.quant.checkpoint import CONFIG, DESCRIPTION, Checkpoint, read_checkpoint, read_tensors
from jumar.quant.convert import carry_out, converting
from jumar.quant.families import Family, family_of
from jumar.quant.formats import DYNAMIC, FLOAT, FORMATS, STATIC
from jumar.quant.lookups import check_lookups
from jumar.quant.plan import Mtp, Plan, copied, pack, plan_w8a8, w8a8_steps
from jumar.quant.shard import Tensor, require_content
from jumar.quant.step import CONVERTED
from jumar.runtime.shards.order import flush
from jumar.store.files import require_space, write_json
from jumar.store.job import Job
from jumar.store.step import digest

# What vllm-ascend holds beside an int8 weight, with the shape for a layer of `rows` outputs.
_COMPANIONS: dict[str, dict[str, tuple[str | int, ...]]] = {
    DYNAMIC: {"weight_scale": ("rows", 1), "weight_offset": ("rows", 1)},
    STATIC: {"input_scale": (1,), "input_offset": (1,), "deq_scale": ("rows",), "quant_bias": ("rows",)},
}
# ModelSlim saves parameters, and transformers holds the router's bias as a buffer.
_LOST_BY_MODELSLIM = (".e_score_correction_bias", ".inv_freq")
_SEE_LOG = "ModelSlim's log is in this step's `logs` folder."


def calibrate(job: Job, release: Version | None) -> None:
    settings, vendor = job.step.settings, job.folder / VENDOR_OUTPUT
    source = read_checkpoint(job.input("model"))
    family = family_of(source, settings.get("layers", ()))
    if not (done := job.work / "calibrated").exists():
        _check_beforehand(job, source, release)
        _run_modelslim(job, family, vendor)
        done.touch()
    with converting(job.folder / CONVERTED):
        plan = plan_adoption(source, vendor, family, settings["mtp"])
        check_lookups(plan, release)
        carry_out(plan, job.folder / CONVERTED)


def _check_beforehand(job: Job, source: Checkpoint, release: Version | None) -> None:
    """Calibration takes hours and cannot be resumed."""
    require_plain_paths(job.setup)
    if source.block_scales:
        raise job.setup.recipe.fault("model", cause="ModelSlim cannot calibrate FP8.", fix="Add `dequantize: true`.")
    data_free = plan_w8a8(source, job.step.settings["mtp"], "modelslim", job.step.settings.get("layers", ()))
    check_lookups(data_free, release)
    shutil.rmtree(job.folder / VENDOR_OUTPUT, ignore_errors=True)
    require_space(
        job.folder, 2 * sum(shard.size for shard in data_free.shards), "ModelSlim's output and its proven copy"
    )


def _run_modelslim(job: Job, family: Family, vendor: Path) -> None:
    if prompts := read_prompts(job.setup):
        if digest(prompts) != job.step.settings["prompts"]:
            raise changed_since_planned(job.setup.recipe.document.where("quantize", "calibration", "prompts"))
        write_json(job.folder / PROMPTS, prompts)
    command = calibration_command(job.setup, job.step, family.quantized)
    ready_environment(replace(job, setup=calibration_setup(job.setup)), [command.host])
    vendor.mkdir(0o750)
    log.info("Calibrating with ModelSlim on %s", command.host)
    process.run(job, "calibration", [command])
    for path in vendor.iterdir():
        flush(path)


def plan_adoption(source: Checkpoint, vendor: Path, family: Family, mtp: Mtp) -> Plan:
    """A copy of ModelSlim's tensors, and from the source those that it leaves out."""
    require_content(vendor / DESCRIPTION)
    described = read_object(vendor / DESCRIPTION, MAX_LISTING_BYTES)
    dropped = source.mtp if mtp == "drop" else frozenset()
    stored = {name: tensor for name, tensor in read_tensors(vendor).items() if name not in dropped}
    for tensor in stored.values():
        _check_tensor(tensor, described.get(tensor.name), stored, source)
    lacking = [tensor for name, tensor in source.tensors.items() if name not in stored]
    for tensor in lacking:
        if tensor.name not in source.mtp and not tensor.name.endswith(_LOST_BY_MODELSLIM):
            raise tensor.fault("ModelSlim's output lacks this tensor.", _SEE_LOG)
    if not (kinds := {name: described[name] for name in stored if described[name] != FLOAT}):
        raise fault(vendor / DESCRIPTION, "ModelSlim quantized no layer.", _SEE_LOG)

    added = w8a8_steps(source, lacking, family, mtp)
    kinds |= {step.name: DYNAMIC for step in added if step.quantized}
    format = FORMATS["modelslim"]
    shards = pack(format.stem, [*map(copied, stored.values()), *added], format.per_row)
    documents = format.documents(source, family, shards, kinds)
    if "lm_head.weight" in stored and "lm_head.weight" not in source.tensors:
        documents[CONFIG]["tie_word_embeddings"] = False  # ModelSlim stores a head of its own, which it may smooth
    return Plan(source, shards, documents, dropped, kinds)


def _check_tensor(tensor: Tensor, kind: object, stored: dict[str, Tensor], source: Checkpoint) -> None:
    if kind not in (FLOAT, STATIC, DYNAMIC):
        raise tensor.fault(f"{DESCRIPTION} has {kind or 'no entry'} for this tensor.", _SEE_LOG)
    module, _, part = tensor.name.rpartition(".")
    original = source.tensors.get(tensor.name)
    if original and original.shape != tensor.shape:
        raise tensor.fault(f"Its shape is {list(tensor.shape)}, and {list(original.shape)} in the source.", _SEE_LOG)
    if not original and f"{module}.weight" not in source.tensors and module != "lm_head":
        raise tensor.fault("The source has no such layer.", _SEE_LOG)
    if part != "weight":
        return
    if (tensor.dtype == "I8") != (kind != FLOAT):
        raise tensor.fault(f"This tensor is {tensor.dtype}, but described as {kind}.", _SEE_LOG)
    for name, form in _COMPANIONS.get(str(kind), {}).items():
        shape = tuple(tensor.shape[0] if side == "rows" else side for side in form)
        if (companion := stored.get(f"{module}.{name}")) is None or companion.shape != shape:
            raise tensor.fault(f"A {kind} layer needs `{name}` of shape {list(shape)} beside this.", _SEE_LOG)
