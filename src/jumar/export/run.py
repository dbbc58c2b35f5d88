"""The export stage."""

import re
import shutil
from pathlib import Path

from jumar.cluster import process
from jumar.cluster.facts import find_network
from jumar.envs.images import ready_environment
from jumar.errors import fault
from jumar.export.plan import MERGED, VIEW, backend_of, merge_command
from jumar.export.proof import prove
from jumar.progress import log
from jumar.quant.checkpoint import CONFIG, INDEX, Checkpoint, read_checkpoint
from jumar.quant.formats import without_mtp
from jumar.runtime.checksum import FAST
from jumar.runtime.shards.order import flush
from jumar.store.checksums import checksums
from jumar.store.files import share_file, write_json
from jumar.store.job import Job, Outcome
from jumar.train.checkpoints import checkpoint_path, complete_steps

# Where verl's mergers look for the config and the tokenizer, before 0.9 and since.
_CONFIG_PLACES = ("huggingface", "model/huggingface")
_NOT_ALWAYS_SAVED = re.compile(r".*\.py|generation_config\.json|(LICEN[CS]E|NOTICE).*")


def run(job: Job) -> Outcome:
    step, checkpoint = _checkpoint(job)
    actor, source = checkpoint / "actor", read_checkpoint(job.input("model"))
    # With a bridge, or with `hf_model` among the checkpoint's contents, verl has saved such a folder itself.
    saved = next((actor / place for place in _CONFIG_PLACES if any((actor / place).glob("*.safetensors"))), None)
    if not saved:
        log.info("Merging the checkpoint of step %d", step)
    folder = saved or _merge(job, actor, source)
    if (folder / "lora_adapter").exists() or any(folder.glob("**/adapter_config.json")):
        cause = "The checkpoint holds a LoRA adapter beside unchanged weights, and Jumar cannot merge it."
        raise fault(folder, cause, "Merge this folder with peft, and give the result to a recipe as `model.path`.")
    model = read_checkpoint(folder)
    details = prove(model, source)
    details |= {"step": step, "made_by": "saver" if saved else "merger"}
    details["mtp_tensors_removed"] += _removed_before_training(job, source)
    if removed := details["mtp_tensors_removed"]:
        log.info("The multi-token prediction layer (%d tensors) was not trained, and is not in the export.", removed)
    for change, count in details["retyped"].items():
        log.info("%d tensors changed from %s.", count, change)
    files = _publish(model, source, job.folder)
    return Outcome(details, files, checksums(files, FAST))


def _checkpoint(job: Job) -> tuple[int, Path]:
    run, training = job.input("train"), job.input_manifest("train")["details"]
    if not (step := job.step.settings.get("step")):
        return training["steps"], run / training["checkpoint"]
    if step not in (kept := complete_steps(run)):
        what = (
            f"Training ended at step {training['steps']}, before" if step > training["steps"] else "The run has kept no"
        )
        cause = f"{what} checkpoint {step}. Its checkpoints: {', '.join(map(str, kept)) or 'none'}."
        fix = "Choose from those. Older ones are deleted during training, unless they are listed here by then."
        raise job.setup.recipe.fault("evaluate", "checkpoints", cause=cause, fix=fix)
    return step, checkpoint_path(run, step)


def _merge(job: Job, actor: Path, source: Checkpoint) -> Path:
    """The merger sees links: it makes folders in the checkpoint, and wants a config that verl may not have saved."""
    view, merged = job.folder / VIEW, job.folder / MERGED
    for folder in (view, merged):
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(actor, view, copy_function=lambda old, new: Path(new).symlink_to(old))
    if backend_of(job.setup) == "megatron":
        for place in _CONFIG_PLACES:
            if not (view / place / CONFIG).exists():
                for name, path in (source.companions | {CONFIG: source.folder / CONFIG}).items():
                    share_file(path, view / place / name)
    command = merge_command(job.setup, job.step, find_network(job.setup.site, 1))
    ready_environment(job, [command.host])
    process.run(job, "export", [command])
    return merged


def _removed_before_training(job: Job, source: Checkpoint) -> int:
    """A recipe that sets the count of prediction layers to 0 trains a variant without them."""
    variant = job.step.inputs["model"]
    if "config" not in variant.settings or source.mtp:
        return 0
    original = variant.inputs["model"].folder(job.setup.results)  # the variant links to its shards
    return len(read_checkpoint(original).mtp)


def _publish(model: Checkpoint, source: Checkpoint, folder: Path) -> list[Path]:
    weights = {tensor.path.name: tensor.path for tensor in model.tensors.values()}
    index = {INDEX: model.folder / INDEX} if (model.folder / INDEX).exists() else {}
    lacking = {name: path for name, path in source.companions.items() if _NOT_ALWAYS_SAVED.fullmatch(name)}
    files = lacking | model.companions | weights | index
    for name, path in files.items():
        share_file(path, folder / name)
        flush(folder / name)
    write_json(folder / CONFIG, model.config if model.mtp else without_mtp(model.config))
    return [folder / name for name in sorted([*files, CONFIG])]
