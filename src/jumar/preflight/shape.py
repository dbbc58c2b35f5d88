"""A model's dimensions, from any family's `config.json`, and how many parameters they make."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from jumar.config.model_json import read_object
from jumar.errors import fault

MAX_LAYERS, _MAX_SIZE = 10_000, 1 << 40
_NAMES = {
    "layers": "num_hidden_layers n_layers n_layer num_layers",
    "hidden": "hidden_size dim n_embd d_model",
    "heads": "num_attention_heads n_heads n_head",
    "kv_heads": "num_key_value_heads multi_query_group_num num_kv_heads n_kv_heads",
    "head": "head_dim kv_channels",
    "vocabulary": "vocab_size padded_vocab_size",
    "width": "intermediate_size inter_dim ffn_hidden_size n_inner",
    "positions": "max_position_embeddings n_positions seq_length",
    "experts": "n_routed_experts num_routed_experts num_experts num_local_experts moe_num_experts",
    "active": "num_experts_per_tok n_activated_experts moe_k moe_topk experts_per_token",
    "expert_width": "moe_intermediate_size moe_inter_dim",
    "shared": "n_shared_experts num_shared_experts moe_num_shared_experts",
    "shared_width": "shared_expert_intermediate_size",
    "dense_layers": "first_k_dense_replace num_dense_layers n_dense_layers moe_layer_start_index",
    "kv_rank": "kv_lora_rank attention_kv_lora_dim",
    "q_rank": "q_lora_rank attention_q_lora_dim",
    "plain": "qk_nope_head_dim attention_qk_dim",
    "rotary": "qk_rope_head_dim attention_qk_rope_dim",
    "value": "v_head_dim attention_v_dim",
    "index_heads": "index_n_heads",
    "index_head": "index_head_dim",
}
# The families whose count is exact, with what their config does not say. Others are counted as if they were Llama.
FAMILIES = {
    "llama": "",
    "mistral": "",
    "mixtral": "",
    "phi3": "",
    "qwen2": "bias",
    "qwen2_moe": "bias shared_gate",
    "qwen3": "head_norms",
    "qwen3_moe": "head_norms",
    "deepseek_v2": "",
    "deepseek_v3": "",
    "deepseek_v32": "",
    "kimi_k2": "",
    "glm4_moe": "",
    "glm4_moe_lite": "",
    "glm_moe_dsa": "",
    "pangu_ultra_moe": "",
}


@dataclass(frozen=True)
class ModelShape:
    layers: int
    hidden: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int
    width: int
    """Of a dense layer's feed-forward network."""
    positions: int
    """0 if the config does not say."""
    stretched_positions: int
    """With the RoPE scaling that vLLM applies on top."""
    tied: bool
    experts: int
    active: int
    expert_width: int
    shared_width: int
    sparse: tuple[bool, ...]
    """For each layer, whether it has experts."""
    latent: int
    """With multi-head latent attention, the numbers cached for a token and layer; otherwise 0."""
    attention: int
    """A layer's attention parameters that tensor parallelism splits."""
    unsplit: int
    """A layer's parameters that every tensor rank holds: norms, latent projections and the sparse-attention indexer."""
    router: int
    attention_width: int
    """The queries, keys, values and outputs of one token."""
    sparse_attention: bool
    windowed: bool
    """Whether some layers attend to a sliding window, and so cache less."""
    quantization: str
    """The method that the weights are stored with, if any."""
    exact: bool
    """Whether the family is one whose parameters are counted exactly."""

    @property
    def certainty(self) -> float:
        """The share of the count that is sure: a family that is counted as if it were Llama may well be smaller."""
        return 1 if self.exact else 0.5

    @property
    def embedding(self) -> int:
        return self.vocabulary * self.hidden

    @property
    def dense_layers(self) -> int:
        return self.layers - sum(self.sparse)

    @property
    def routed(self) -> int:
        """The parameters of one layer's routed experts."""
        return 3 * self.hidden * self.expert_width * self.experts

    def split(self, sparse: bool) -> int:
        """The parameters of one layer that tensor parallelism splits, the routed experts aside."""
        return self.attention + 3 * self.hidden * (self.shared_width if sparse else self.width)

    def layer(self, sparse: bool) -> int:
        return self.split(sparse) + self.unsplit + sparse * (self.router + self.routed)

    @cached_property
    def parameters(self) -> int:
        """Without prediction layers, which transformers does not build either."""
        return sum(map(self.layer, self.sparse)) + self.embedding * (1 if self.tied else 2) + self.hidden

    @cached_property
    def active_parameters(self) -> int:
        idle = self.routed * (self.experts - self.active) // self.experts if self.experts else 0
        return self.parameters - sum(self.sparse) * idle


class ShapeError(Exception):
    """The config lacks a dimension, or has one that cannot be."""


def read_config(path: Path) -> dict[str, Any]:
    """`path` is a `config.json`, or a folder with one."""
    if path.is_dir():
        named = sorted(path.glob("config*.json"))
        path = named[0] if len(named) == 1 else path / "config.json"
    if not path.is_file():
        raise fault(
            path, "There is no such file.", "Name the folder with the model's config.json; no weights are needed."
        )
    return read_object(path)


def shape_of(whole: dict[str, Any]) -> ModelShape:
    inner: dict[str, Any] = next(
        (whole[key] for key in ("text_config", "llm_config") if isinstance(whole.get(key), dict)), {}
    )
    config = whole | inner

    def size(name: str, default: int | None = 0) -> int:
        key = next((key for key in _NAMES[name].split() if config.get(key) is not None), None)
        if key is None and default is None:
            raise ShapeError(f"it has no `{_NAMES[name].split()[0]}`")
        value: Any = config[key] if key else default
        least, most = int(default is None), MAX_LAYERS if name == "layers" else _MAX_SIZE
        if type(value) not in (int, float) or not least <= value <= most or value % 1:
            raise ShapeError(f"its `{key}` is `{str(value)[:40]}`, not a whole number from {least} to {most:,}")
        return int(value)

    layers, hidden, heads = size("layers", None), size("hidden", None), size("heads", None)
    family = str(whole.get("model_type"))
    traits = FAMILIES.get(family, "").split()
    kv_heads, head = size("kv_heads") or heads, size("head") or hidden // heads
    unsplit = hidden * (4 if config.get("sandwich_norm") else 2)
    if kv_rank := size("kv_rank"):
        q_rank, plain, rotary, value = size("q_rank"), size("plain"), size("rotary"), size("value")
        kv_heads, head, latent = heads, plain + rotary, kv_rank + rotary + size("index_head")
        attention = heads * ((q_rank or hidden) * head + kv_rank * (plain + value) + value * hidden)
        unsplit += (hidden + 1) * (q_rank + kv_rank) + hidden * rotary
        unsplit += size("index_heads") * (q_rank * size("index_head") + hidden) + (hidden + 2) * size("index_head")
        attention_width = 2 * heads * (head + value)
    else:
        latent, attention_width = 0, 2 * head * (heads + kv_heads)
        attention = hidden * attention_width
        attention += head * (heads + 2 * kv_heads) * bool("bias" in traits or config.get("attention_bias"))
        unsplit += 2 * head * bool("head_norms" in traits or config.get("use_qk_norm"))
    if not head:
        raise ShapeError("its attention heads have no width")
    experts, width = size("experts"), size("width")
    expert_width = (size("expert_width") or width) if experts else 0
    positions = size("positions")
    return ModelShape(
        layers=layers,
        hidden=hidden,
        heads=heads,
        kv_heads=kv_heads,
        head=head,
        vocabulary=size("vocabulary", None),
        width=width or 8 * hidden // 3,
        positions=positions,
        stretched_positions=_stretched(config, positions),
        tied=bool(config.get("tie_word_embeddings", not traits and family not in FAMILIES and hidden < 4096)),
        experts=experts,
        active=min(size("active") or 1, experts),
        expert_width=expert_width,
        shared_width=size("shared_width") or size("shared") * expert_width,
        sparse=_sparse_layers(config, layers, size("dense_layers")) if experts else (False,) * layers,
        latent=latent,
        attention=attention,
        unsplit=unsplit,
        router=hidden * (experts + ("shared_gate" in traits)),
        attention_width=attention_width,
        sparse_attention=bool(size("index_head")),
        windowed=bool(config.get("sliding_window")) and config.get("use_sliding_window") is not False,
        quantization=str(_mapping(config, "quantization_config").get("quant_method") or ""),
        exact=family in FAMILIES,
    )


def _mapping(config: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := config.get(key), dict) else {}


def _sparse_layers(config: dict[str, Any], layers: int, dense: int) -> tuple[bool, ...]:
    for key, sparse in (("mlp_layer_types", "sparse"), ("moe_layer_freq", 1)):
        if isinstance(kinds := config.get(key), list) and len(kinds) >= layers:
            return tuple(kind == sparse for kind in kinds[:layers])
    step, plain = config.get("decoder_sparse_step"), config.get("mlp_only_layers")
    step = step if type(step) is int and step > 0 else 1
    plain = {layer for layer in plain if type(layer) is int} if isinstance(plain, list) else set()
    return tuple(layer >= dense and (layer + 1) % step == 0 and layer not in plain for layer in range(layers))


def _stretched(config: dict[str, Any], positions: int) -> int:
    rope = _mapping(config, "rope_scaling") or _mapping(config, "rope_parameters")
    factor, original = rope.get("factor"), rope.get("original_max_position_embeddings")
    if not isinstance(factor, int | float) or not 0 < factor < 1e6:
        return positions
    return max(positions, int((original if type(original) is int and 0 < original < _MAX_SIZE else positions) * factor))
