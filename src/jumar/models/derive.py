"""The derive stage: a variant of a model. The download is never edited."""

import json

from jumar.store.files import link, share_folder, write_json
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    source = job.input("model")
    if job.step.settings.get("dequantize"):
        from jumar.quant.convert import dequantize

        dequantize(source, job.work / "model")
        share_folder(job.work / "model", job.folder)
        return Outcome()
    verified = {}
    for name, entry in job.input_manifest("model")["files"].items():
        if name != "config.json":
            link(job.folder / name, source / name, within=job.setup.results)
            verified[job.folder / name] = entry["checksum"]
    edits = job.step.settings["config"]
    config = json.loads((source / "config.json").read_bytes()) | edits
    write_json(job.folder / "config.json", {k: v for k, v in config.items() if v is not None or k not in edits})
    return Outcome(verified=verified)
