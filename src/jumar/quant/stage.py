"""The quantize stage."""

from jumar.quant.convert import quantize
from jumar.store.files import share_folder
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    quantize(job.input("model"), job.work / "model", mtp=job.step.settings["mtp"])
    share_folder(job.work / "model", job.folder)
    sizes = {"source": job.input("model"), "quantized": job.folder}
    return Outcome(
        {f"{name}_bytes": sum(p.stat().st_size for p in folder.glob("*.safetensors")) for name, folder in sizes.items()}
    )
