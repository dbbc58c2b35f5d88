"""The export stage."""

import shutil

from jumar.cluster import process
from jumar.envs.images import ready_environment
from jumar.errors import fault
from jumar.export.plan import merge_command
from jumar.progress import log
from jumar.quant.checkpoint import read_checkpoint
from jumar.store.files import share_folder
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    training = job.input_manifest("train")["details"]
    checkpoint = job.input("train") / training["checkpoint"]
    # With mbridge, or with `hf_model` among the checkpoint's contents, verl has saved such a folder itself.
    model = next((path.parent for path in checkpoint.glob("actor/**/huggingface/*.safetensors")), None)
    if not model:
        shutil.rmtree(model := job.work / "model", ignore_errors=True)
        command = merge_command(job.setup, job.step, checkpoint)
        ready_environment(job, [command.host])
        log.info("Merging the checkpoint of step %d", training["steps"])
        process.run(job, "export", [command])
    if (model / "lora_adapter").exists():
        cause = "The checkpoint holds a LoRA adapter beside unchanged weights, and Jumar cannot merge it."
        raise fault(model, cause, "Merge this folder with peft, and give the result to a recipe as `model.path`.")
    tensors = read_checkpoint(model).tensors
    share_folder(model, job.folder)
    return Outcome({"step": training["steps"], "tensors": len(tensors)})
