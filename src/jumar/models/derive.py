"""The derive stage: a variant of a model. The download is never edited."""

from pathlib import Path

from jumar.quant.checkpoint import CONFIG, INDEX, MTP_COUNTS, read_checkpoint, read_object
from jumar.quant.convert import converting, dequantize
from jumar.quant.destination import tidy
from jumar.quant.hosts import on_the_hosts
from jumar.quant.plan import copied
from jumar.quant.stage import published
from jumar.quant.step import CONVERTED
from jumar.runtime.shards.order import UNFINISHED, Shard
from jumar.store.checksums import SUMS
from jumar.store.files import link, require_space, write_json
from jumar.store.job import Job, Outcome


def run(job: Job) -> Outcome:
    source = job.input("model")
    if job.step.settings.get("dequantize"):
        dequantize(source, job.folder / CONVERTED, elsewhere=on_the_hosts(job))
        return published(job, {})
    edits = job.step.settings["config"]
    config = read_object(source / CONFIG) | edits
    write_json(job.folder / CONFIG, {k: v for k, v in config.items() if v is not None or k not in edits})
    changed, verified = {CONFIG, SUMS}, dict[Path, str]()
    if any(edits.get(key) == 0 for key in MTP_COUNTS):
        changed |= _drop_prediction_layers(source, job.folder, verified)
    for name, entry in job.input_manifest("model")["files"].items():
        if name not in changed:
            link(job.folder / name, source / name, within=job.setup.results)
            verified[job.folder / name] = entry["checksum"]
    return Outcome(verified=verified)


def _drop_prediction_layers(source: Path, folder: Path, verified: dict[Path, str]) -> set[str]:
    """Megatron's bridges save a shard only if training produced every tensor that the index lists for it.

    Returns the files that must not be linked. Only a shard that mixes both kinds of layer is copied.
    """
    checkpoint = read_checkpoint(source)
    if not checkpoint.mtp:
        return set()
    from jumar.runtime.shards.writer import Writer  # imports numba

    stored = [*checkpoint.tensors.items(), *checkpoint.block_scales.items()]
    kept = [tensor for name, tensor in stored if name not in checkpoint.mtp]
    touched = {tensor.path.name for name, tensor in stored if name in checkpoint.mtp}
    (folder / UNFINISHED).mkdir(exist_ok=True)
    with converting(folder):
        for name in sorted(touched):
            if steps := [copied(tensor) for tensor in kept if tensor.path.name == name]:
                require_space(folder, (shard := Shard(name, steps)).size, "The model without its prediction layer")
                verified[folder / name] = Writer().write(shard, folder).checksum
    tidy(folder)
    index = {"metadata": {"total_size": sum(t.size for t in kept)}, "weight_map": {t.name: t.path.name for t in kept}}
    write_json(folder / INDEX, index)
    return {INDEX, *touched}
