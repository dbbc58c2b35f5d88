"""Which layers of each model family are quantized. Everything not named here stays in floating point."""

from dataclasses import dataclass

from jumar.errors import fault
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


def family_of(checkpoint: Checkpoint) -> Family:
    model_type = checkpoint.config.get("model_type")
    if isinstance(model_type, str) and model_type in FAMILIES:
        return FAMILIES[model_type]
    raise fault(
        f"{checkpoint.folder / CONFIG}  model_type",
        f"The model family `{model_type}` is unknown, so it is not known which layers may be quantized.",
        f"Known families: {', '.join(FAMILIES)}.\n"
        "To describe another, list its quantized layers in FAMILIES, in jumar/quant/families.py.",
    )
