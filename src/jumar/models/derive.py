"""The derive stage: a variant of a model. The download is never edited."""

import json
from pathlib import Path

from jumar.quant.checkpoint import read_checkpoint
from jumar.quant.plan import mtp_tensors
from jumar.quant.shard import Spec, Tensor, lay_out
from jumar.store.files import link, replacing, require_space, share_folder, write_json
from jumar.store.job import Job, Outcome

_MTP_COUNTS = ("num_nextn_predict_layers", "num_mtp_layers")
_INDEX = "model.safetensors.index.json"
_CHUNK = 8 << 20


def run(job: Job) -> Outcome:
    source = job.input("model")
    if job.step.settings.get("dequantize"):
        from jumar.quant.convert import dequantize

        dequantize(source, job.work / "model")
        share_folder(job.work / "model", job.folder)
        return Outcome()
    edits = job.step.settings["config"]
    config = json.loads((source / "config.json").read_bytes()) | edits
    write_json(job.folder / "config.json", {k: v for k, v in config.items() if v is not None or k not in edits})
    changed = {"config.json"}
    if any(edits.get(key) == 0 for key in _MTP_COUNTS):
        changed |= _drop_prediction_layers(source, job.folder)
    verified = {}
    for name, entry in job.input_manifest("model")["files"].items():
        if name not in changed:
            link(job.folder / name, source / name, within=job.setup.results)
            verified[job.folder / name] = entry["checksum"]
    return Outcome(verified=verified)


def _drop_prediction_layers(source: Path, folder: Path) -> set[str]:
    """Megatron's bridges save a shard only if training produced every tensor that the index lists for it.

    Returns the files that must not be linked. Only a shard that mixes both kinds of layer is copied.
    """
    checkpoint = read_checkpoint(source)
    if not (dropped := mtp_tensors(checkpoint)):
        return set()
    stored = [*checkpoint.tensors.items(), *checkpoint.block_scales.items()]
    kept = [tensor for name, tensor in stored if name not in dropped]
    touched = {tensor.path for name, tensor in stored if name in dropped}
    for shard in touched:
        if tensors := [tensor for tensor in kept if tensor.path == shard]:
            require_space(folder, sum(tensor.size for tensor in tensors), "The model without its prediction layer")
            _copy_tensors(tensors, shard, folder / shard.name)
    index = {"metadata": {"total_size": sum(t.size for t in kept)}, "weight_map": {t.name: t.path.name for t in kept}}
    write_json(folder / _INDEX, index)
    return {_INDEX, *(shard.name for shard in touched)}


def _copy_tensors(tensors: list[Tensor], shard: Path, destination: Path) -> None:
    header, starts = lay_out(Spec(tensor.name, tensor.dtype, tensor.shape) for tensor in tensors)
    with replacing(destination) as draft, draft.open("wb") as out, shard.open("rb") as file:
        out.write(header)
        for tensor in sorted(tensors, key=lambda tensor: starts[tensor.name]):
            file.seek(tensor.offset)
            for done in range(0, tensor.size, _CHUNK):
                out.write(file.read(min(_CHUNK, tensor.size - done)))
