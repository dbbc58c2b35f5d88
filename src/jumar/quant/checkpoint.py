"""A Hugging Face model folder, checked as far as its headers allow before any work starts."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jumar.config.model_json import read_object, read_weight_map
from jumar.errors import fault
from jumar.quant.shard import Tensor, read_header, require_content
from jumar.runtime.shards.order import FETCH_AGAIN, FP8, UNFINISHED

CONFIG = "config.json"
DESCRIPTION = "quant_model_description.json"
INDEX = "model.safetensors.index.json"
MTP_COUNTS = ("num_nextn_predict_layers", "num_mtp_layers")

_LAYER = re.compile(r"(?:model\.)?layers\.(\d{1,9})\.")
_SCALE = "_scale_inv"
_SCALE_DTYPES = ("F32", "BF16", "F8_E8M0")
_COMPANION = re.compile(r"[^.].*\.(json|py|txt|jinja|model|tiktoken)|(LICEN[CS]E|NOTICE).*")
_ABOUT_THE_SOURCE = re.compile(r"config\.json|manifest\.json|quantization_error\.json|.*\.index\.json")
_USE_FLOAT = "Start from the BF16, FP16, F32 or block FP8 model."


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    config: dict[str, Any]
    tensors: dict[str, Tensor]  # in stored order, without the FP8 scales
    block_scales: dict[str, Tensor]  # by the name of their FP8 tensor
    block: tuple[int, int]
    companions: dict[str, Path]  # tokenizer, chat templates, model code and licence, by relative name

    @cached_property
    def mtp(self) -> frozenset[str]:
        """The tensors of multi-token prediction, which is stored as layers beyond the last that the config counts."""
        depth = self.config.get("num_hidden_layers")
        if not isinstance(depth, int):
            return frozenset()
        layers = {name: int(found[1]) for name in self.tensors if (found := _LAYER.match(name))}
        present = set(layers.values())
        if present and (absent := next((layer for layer in range(depth) if layer not in present), None)) is not None:
            raise fault(
                f"{self.folder / CONFIG}  num_hidden_layers",
                f"The model has {depth} layers, but no file holds a tensor of model.layers.{absent}.",
                "Download or export the model again.",
            )
        return frozenset(name for name, layer in layers.items() if layer >= depth)


def read_checkpoint(folder: Path) -> Checkpoint:
    if not folder.is_dir():
        raise fault(folder, "There is no such folder.", f"Give the folder that holds the model's {CONFIG}.")
    if not (folder / CONFIG).exists():
        if (folder / UNFINISHED).exists():
            raise fault(folder, "This conversion is unfinished.", "Run the command that began it again.")
        folder = _snapshot(folder)
    if (folder / DESCRIPTION).exists():
        raise fault(folder / DESCRIPTION, "This model is already quantized.", _USE_FLOAT)
    require_content(folder / CONFIG)
    config = read_object(folder / CONFIG)
    block = _block_size(folder / CONFIG, config)
    tensors = read_tensors(folder)
    scales = {name.removesuffix(_SCALE): tensors.pop(name) for name in list(tensors) if name.endswith(_SCALE)}
    for name, scale in scales.items():
        if name not in tensors or tensors[name].dtype != FP8:
            raise scale.fault(f"This scale has no {FP8} tensor {name}.", FETCH_AGAIN)
    for tensor in tensors.values():
        if tensor.dtype.startswith("F8"):
            _check_fp8(tensor, scales.get(tensor.name), block)
        elif tensor.name.endswith((".weight_scale", ".deq_scale", ".qweight", ".weight_packed")):
            raise tensor.fault("This model is already quantized.", _USE_FLOAT)
    return Checkpoint(folder, config, tensors, scales, block or (1, 1), _companions(folder))


def _snapshot(folder: Path) -> Path:
    """A repository's folder in the hub's cache stands for the revision that it holds."""
    snapshots = sorted(path.parent for path in folder.glob(f"snapshots/*/{CONFIG}"))
    if len(snapshots) > 1:
        raise fault(folder, "This cache holds several revisions.", "\n".join(["Give one of:", *map(str, snapshots)]))
    return snapshots[0] if snapshots else folder


def _block_size(path: Path, config: dict[str, Any]) -> tuple[int, int] | None:
    match settings := config.get("quantization_config") or None:
        case None:
            return None
        case {"quant_method": "fp8", "weight_block_size": [int(rows), int(columns)]} if min(rows, columns) > 0:
            return rows, columns
        case {"quant_method": "fp8"}:
            raise fault(path, "quantization_config has no weight_block_size of two positive numbers.", _USE_FLOAT)
    method = settings.get("quant_method", "unnamed") if isinstance(settings, dict) else settings
    raise fault(path, f"This model is already quantized ({method}).", _USE_FLOAT)


def read_tensors(folder: Path) -> dict[str, Tensor]:
    # consolidated.safetensors is a second copy of the weights, under the names that Mistral's own code uses.
    files = {path.name for path in folder.glob("*.safetensors") if not path.name.startswith((".", "consolidated"))}
    index = _read_index(folder / INDEX, files)
    if not files:
        raise fault(folder, "There is no *.safetensors file here.", "Save the model in the safetensors format.")
    tensors: dict[str, Tensor] = {}
    for file in sorted(files):
        for tensor in read_header(folder / file):
            if tensor.name in tensors:
                raise tensor.fault(f"{tensors[tensor.name].path.name} holds this tensor too.", "Remove the stale file.")
            if index is not None and index.get(tensor.name) != file:
                claim = f"puts it in {index[tensor.name]}" if tensor.name in index else "does not list it"
                raise tensor.fault(f"The file holds this tensor, but {INDEX} {claim}.", FETCH_AGAIN)
            tensors[tensor.name] = tensor
    if index is None:
        _check_numbering(folder, files)
    elif absent := index.keys() - tensors.keys():
        name = min(absent)
        raise fault(f"{folder / index[name]}  {name}", f"{INDEX} puts this tensor here, but it is not.", FETCH_AGAIN)
    if not tensors:
        raise fault(folder / min(files), "The file holds no tensor.", FETCH_AGAIN)
    return tensors


def _read_index(path: Path, files: set[str]) -> dict[str, str] | None:
    if not path.exists() and not path.is_symlink():
        return None
    require_content(path)
    index = read_weight_map(path)
    for name, file in index.items():
        if file not in files:
            raise fault(f"{path}  {name}", f"The index points to {file}, which is missing.", FETCH_AGAIN)
    return index


def _check_numbering(folder: Path, files: set[str]) -> None:
    """Without an index, only the names tell that a shard is missing."""
    for file in sorted(files):
        if parts := re.fullmatch(r"(.*-)(\d+)(-of-(\d+)\.safetensors)", file):
            stem, number, tail, count = parts.groups()
            for neighbour in (int(number) - 1, int(number) + 1):
                name = f"{stem}{neighbour:0{len(number)}}{tail}"
                if 1 <= neighbour <= int(count) and name not in files:
                    raise fault(folder / name, "This shard is missing.", FETCH_AGAIN)


def _check_fp8(tensor: Tensor, scale: Tensor | None, block: tuple[int, int] | None) -> None:
    if tensor.dtype != FP8 or len(tensor.shape) < 2:
        raise tensor.fault(f"{tensor.dtype} {list(tensor.shape)} is not block FP8, which holds {FP8} matrices.")
    if scale is None:
        raise tensor.fault(f"Its scale, {tensor.name}{_SCALE}, is missing.", FETCH_AGAIN)
    if block is None:
        raise tensor.fault(
            f"This tensor is FP8, but {CONFIG} has no quantization_config to give the block size.",
            f"Restore the model's own {CONFIG}.",
        )
    if scale.dtype not in _SCALE_DTYPES:
        raise scale.fault(f"The scale is {scale.dtype}, not one of {', '.join(_SCALE_DTYPES)}.")
    *stack, rows, columns = tensor.shape
    needed = [*stack, -(-rows // block[0]), -(-columns // block[1])]
    if list(scale.shape) != needed:
        raise scale.fault(
            f"{list(tensor.shape)} in blocks of {list(block)} needs a scale of {needed}, not {list(scale.shape)}.",
            f"Check weight_block_size in {CONFIG}.",
        )


def _companions(folder: Path) -> dict[str, Path]:
    paths = [
        path
        for path in sorted([*folder.iterdir(), *folder.glob("additional_chat_templates/*")])
        if _COMPANION.fullmatch(path.name) and not _ABOUT_THE_SOURCE.fullmatch(path.name) and not path.is_dir()
    ]
    for path in paths:
        require_content(path)
    return {path.relative_to(folder).as_posix(): path for path in paths}
