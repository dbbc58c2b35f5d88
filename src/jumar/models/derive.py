"""The derive stage: a variant of a model. The download is never edited."""

from pathlib import Path

from jumar.config.model_json import read_object
from jumar.quant.checkpoint import CONFIG, MTP_COUNTS
from jumar.quant.prediction_layers import drop_prediction_layers
from jumar.quant.stage import expand
from jumar.store.checksums import SUMS
from jumar.store.files import link, write_json
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    if job.step.settings.get("dequantize"):
        return expand(job)
    source, edits = job.input("model"), job.step.settings["config"]
    config = read_object(source / CONFIG) | edits
    write_json(job.folder / CONFIG, {k: v for k, v in config.items() if v is not None or k not in edits})
    changed, verified = {CONFIG, SUMS}, dict[Path, str]()
    if any(edits.get(key) == 0 for key in MTP_COUNTS):
        changed |= drop_prediction_layers(source, job.folder, verified)
    for name, entry in job.input_manifest("model")["files"].items():
        if name not in changed:
            link(job.folder / name, source / name, within=job.setup.results)
            verified[job.folder / name] = entry["checksum"]
    return Outcome(verified=verified)
