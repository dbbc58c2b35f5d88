"""Load a float folder, or W8A8 in either format, into transformers, and refuse one that does not fit."""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import nn
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils.quantization_config import QuantizationConfigMixin

from jumar.runtime.w8a8_layers import Int8Linear, SeparateExperts, StaticInt8Linear, add_bias

_METHOD = "jumar_w8a8"
_DESCRIPTION = "quant_model_description.json"
_DYNAMIC, _STATIC = "W8A8_DYNAMIC", "W8A8"
# Stored beside each kind of layer, but no part of its arithmetic.
_UNREAD = {_DYNAMIC: ["weight_offset"], _STATIC: ["weight_scale", "weight_offset", "bias"]}


class LoadError(Exception):
    """The folder is at fault."""


def load_model(folder: Path, *, trust_remote_code: bool = False, **options: Any) -> PreTrainedModel:
    """`options` go to `from_pretrained`. The folder is only read."""
    config = AutoConfig.from_pretrained(folder, trust_remote_code=trust_remote_code)
    if (folder / _DESCRIPTION).exists() or _is_dynamic_compressed(getattr(config, "quantization_config", None) or {}):
        stored = _stored_types(folder)
        config.quantization_config = {"quant_method": _METHOD, "layers": _int8_layers(folder, stored), "stored": stored}
        for index in folder.glob("quant_model_weight*.safetensors.index.json"):
            config.transformers_weights = index.name
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, config=config, trust_remote_code=trust_remote_code, output_loading_info=True, **options
    )
    # transformers only warns, and fills what is missing with random numbers.
    _refuse(report["missing_keys"], "missing from the folder")
    _refuse([name for name in report["unexpected_keys"] if not _is_mtp(name, config)], "not part of the model")
    return model


def count_int8_layers(model: nn.Module) -> int:
    return sum(isinstance(module, Int8Linear | StaticInt8Linear) for module in model.modules())


@register_quantization_config(_METHOD)
class _Settings(QuantizationConfigMixin):
    def __init__(self, layers: dict[str, str], stored: dict[str, str], quant_method: str = _METHOD) -> None:
        self.layers, self.stored, self.quant_method = layers, stored, quant_method


@register_quantizer(_METHOD)
class _Quantizer(HfQuantizer):
    requires_calibration = True  # transformers' word for "loads only what is already quantized"
    is_trainable = False

    def is_serializable(self) -> bool:
        return False

    def _process_model_before_weight_loading(self, model: PreTrainedModel, **_: Any) -> None:
        kinds, stored = self.quantization_config.layers, self.quantization_config.stored
        layers = [name for name in kinds if not _is_mtp(name, model.config)]
        with torch.device("meta"):
            stacks = {name.rsplit(".", 2)[0] for name in layers}
            for name, module in list(model.named_modules()):
                if name in stacks and isinstance(getattr(module, "gate_up_proj", None), nn.Parameter):
                    model.set_submodule(name, SeparateExperts(module))
            linear = {name: module for name, module in model.named_modules() if isinstance(module, nn.Linear)}
            _refuse(set(layers) - linear.keys(), "described as int8, but not a linear layer of the model")
            for name in layers:
                model.set_submodule(name, _int8_layer(name, linear[name], kinds[name], stored))
            for name, module in model.named_modules():
                if f"{name}.bias" in stored and name not in kinds and getattr(module, "bias", None) is None:
                    add_bias(module)
        self._expected = _forms(model)

    def _process_model_after_weight_loading(self, model: PreTrainedModel, **_: Any) -> None:
        # transformers compares no shapes when it loads through a quantizer.
        loaded = _forms(model)
        _refuse([name for name in loaded if loaded[name] != self._expected[name]], "of the wrong shape or type")


def _int8_layer(name: str, old: nn.Linear, kind: str, stored: dict[str, str]) -> nn.Module:
    inputs, outputs = old.in_features, old.out_features
    if kind == _STATIC:
        layer: nn.Module = StaticInt8Linear(inputs, outputs, scale_as_bits=stored.get(f"{name}.deq_scale") == "I64")
    else:
        layer = Int8Linear(inputs, outputs, bias=old.bias is not None or f"{name}.bias" in stored)
    for part in _UNREAD[kind]:
        if f"{name}.{part}" in stored:
            layer.register_buffer(part, torch.empty((outputs,) if part == "bias" else (outputs, 1)))
    return layer


def _forms(model: nn.Module) -> dict[str, tuple[torch.Size, bool]]:
    return {name: (tensor.shape, tensor.dtype == torch.int8) for name, tensor in model.state_dict().items()}


def _is_dynamic_compressed(settings: dict[str, Any]) -> bool:
    """The compressed-tensors package would only simulate the integers, in floating point."""
    groups = settings.get("config_groups", {}).values()
    parts = [group.get(part) or {} for group in groups for part in ("weights", "input_activations")]
    schemes = {(part.get("strategy"), part.get("num_bits"), part.get("symmetric")) for part in parts}
    return settings.get("format") == "int-quantized" and schemes == {("channel", 8, True), ("token", 8, True)}


def _stored_types(folder: Path) -> dict[str, str]:
    stored: dict[str, str] = {}
    for path in folder.glob("*.safetensors"):
        with safe_open(path, "pt") as shard:
            stored |= {name: shard.get_slice(name).get_dtype() for name in shard.keys()}  # noqa: SIM118
    return stored


def _int8_layers(folder: Path, stored: dict[str, str]) -> dict[str, str]:
    if (folder / _DESCRIPTION).exists():
        description = json.loads((folder / _DESCRIPTION).read_bytes())
    else:
        description = {name: _DYNAMIC for name in stored if stored[name] == "I8" or f"{name}_scale" in stored}
    kinds = {name: kind for name, kind in description.items() if name.endswith(".weight") and kind != "FLOAT"}
    _refuse([name for name, kind in kinds.items() if kind not in _UNREAD], "neither static nor dynamic W8A8")
    # transformers would cast a float weight to int8, which makes it all zeros.
    _refuse([name for name in kinds if stored.get(name, "I8") != "I8"], "of the wrong shape or type")
    return {name.removesuffix(".weight"): kind for name, kind in kinds.items()}


def _is_mtp(name: str, config: Any) -> bool:
    """The multi-token prediction layers follow the model's own, and only speculative decoding reads them."""
    layer = re.match(r"model\.layers\.(\d+)\.", name)
    extra = getattr(config, "num_nextn_predict_layers", 0) or getattr(config, "num_mtp_layers", 0)
    return layer is not None and 0 <= int(layer[1]) - config.num_hidden_layers < extra


def _refuse(names: Collection[str], flaw: str) -> None:
    if names:
        more = f", and {len(names) - 5} more" if len(names) > 5 else ""
        raise LoadError(f"These tensors are {flaw}: {', '.join(sorted(names)[:5])}{more}.")
