"""Which layers of each model family are quantized. Everything not named here stays in floating point."""

from collections.abc import Sequence
from dataclasses import dataclass

from jumar.errors import fault, raise_all, suggest
from jumar.quant.checkpoint import CONFIG, Checkpoint


@dataclass(frozen=True)
class Family:
    # The last part of a module's name. Layers that vLLM fuses (q, k and v; gate and up) must be listed together.
    quantized: frozenset[str]
    # Names that vllm-ascend looks up in the description although no tensor has them.
    also_described: tuple[str, ...] = ()


_MLP = frozenset({"gate_proj", "up_proj", "down_proj"})
_ATTENTION = frozenset({"q_proj", "k_proj", "v_proj", "o_proj"})
# No kv_b_proj: vllm-ascend folds it into its neighbours and asserts that it is float.
_LATENT_ATTENTION = frozenset({"q_proj", "q_a_proj", "q_b_proj", "kv_a_proj_with_mqa", "o_proj"})

FAMILIES = {
    # The vendor's recipe spares down_proj, whose input has Llama's largest outliers.
    # vLLM 0.13 builds Llama's embedding without a name, hence ".weight".
    "llama": Family(_ATTENTION | (_MLP - {"down_proj"}), also_described=(".weight",)),
    "qwen2": Family(_ATTENTION | _MLP),
    "qwen3": Family(_ATTENTION | _MLP),
    "qwen3_moe": Family(_ATTENTION | _MLP),
    "deepseek_v3": Family(_LATENT_ATTENTION | _MLP),
    "deepseek_v32": Family(_LATENT_ATTENTION | _MLP),
    "glm_moe_dsa": Family(_LATENT_ATTENTION | _MLP | {"wq_b"}),
    "pangu_ultra_moe": Family(_LATENT_ATTENTION | _MLP),
}


def family_of(checkpoint: Checkpoint, layers: Sequence[str] = ()) -> Family:
    """`layers` takes the place of the family's own list, or describes a family that is not known."""
    model_type = checkpoint.config.get("model_type")
    known = FAMILIES.get(model_type) if isinstance(model_type, str) else None
    if known and not layers:
        return known
    found = {name.split(".")[-2] for name, t in checkpoint.tensors.items() if "." in name and len(t.shape) == 2}
    if any(len(tensor.shape) == 3 and ".experts." in name for name, tensor in checkpoint.tensors.items()):
        found |= _MLP
    if not layers:
        likely = ",".join(sorted(found & (_ATTENTION | _LATENT_ATTENTION | _MLP))) or "NAME,NAME"
        raise fault(
            f"{checkpoint.folder / CONFIG}  model_type",
            f"The model family `{model_type}` is unknown, so it is not known which layers may be quantized.",
            f"Known families: {', '.join(FAMILIES)}.\n"
            f"Describe another by the layers to quantize: `--layers {likely}`, or `quantize.layers` in a recipe.",
        )
    raise_all(
        fault("layers", f"{checkpoint.folder} has no layer named `{name}`.", suggest(name, found))
        for name in layers
        if name not in found
    )
    return Family(frozenset(layers), known.also_described if known else ())
