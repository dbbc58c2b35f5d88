"""The quantize stage."""

from pathlib import Path
from typing import Any

from jumar.quant.calibrated import calibrate
from jumar.quant.convert import dequantize, quantize
from jumar.quant.hosts import on_the_hosts
from jumar.quant.step import CONVERTED, vllm_ascend_release
from jumar.runtime.shards.order import flush
from jumar.store.checksums import SUMS, read_sums
from jumar.store.files import share_folder
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    settings, release = job.step.settings, vllm_ascend_release(job.setup)
    if settings["method"] == "calibrated":
        calibrate(job, release)
    else:
        options = {key: settings[key] for key in ("mtp", "format", "layers") if key in settings}
        quantize(
            job.input("model"), job.folder / CONVERTED, **options, vllm_ascend=release, elsewhere=on_the_hosts(job)
        )
    details = {
        "source_bytes": _weight_bytes(job.input("model")),
        "quantized_bytes": _weight_bytes(job.folder / CONVERTED),
    }
    return _published(job, details | {"checked_for_vllm_ascend": release and str(release)})


def expand(job: Job) -> Outcome:
    """The job's block FP8 model as BF16."""
    dequantize(job.input("model"), job.folder / CONVERTED, elsewhere=on_the_hosts(job))
    return _published(job, {})


def _published(job: Job, details: dict[str, Any]) -> Outcome:
    """Make a finished conversion the job's result, with the checksums that were taken as it was written."""
    share_folder(job.folder / CONVERTED, job.folder)
    verified = read_sums(job.folder)
    for path in verified:
        flush(path)  # without hard links, these are new copies
    return Outcome(details, [*verified, job.folder / SUMS], verified)


def _weight_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*.safetensors"))
