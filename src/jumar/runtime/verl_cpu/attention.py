"""transformers' `sdpa` attention, arranged as the CPU runs it fastest. Importing this module puts it in place."""

from typing import Any

import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from jumar.runtime.verl_cpu.prefix_tree import PrefixTree


def _over_tree(tree: PrefixTree, states: list[torch.Tensor], window: int | None, **options: Any) -> torch.Tensor:
    # The CPU kernel's backward pass takes four times as long in BF16 as in float32.
    query, key, value = (tree.to_sequences(each[0].transpose(0, 1).float()).transpose(1, 2) for each in states)
    width = tree.paths.shape[1]
    band = torch.ones(width, width, dtype=torch.bool).tril().triu(1 - window) if window and window < width else None
    with torch.autocast("cpu", enabled=False):
        mixed = scaled_dot_product_attention(
            query, key, value, band, is_causal=band is None, enable_gqa=True, **options
        )
    return tree.to_nodes(mixed.transpose(1, 2))[None].to(states[-1].dtype)


def _attend(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    prefix_tree: PrefixTree | None = None,
    **others: Any,
) -> Any:
    options = {"dropout_p": others.get("dropout", 0.0), "scale": others.get("scaling")}
    if prefix_tree:
        return _over_tree(prefix_tree, [query, key, value], others.get("sliding_window"), **options), None
    rows, heads, length, size = query.shape
    if length > 1 or (attention_mask is not None and attention_mask.shape[1] > 1):
        return sdpa_attention_forward(module, query, key, value, attention_mask, **others)
    # One new token: the heads that share a key stand in for positions, so that the cache is not repeated for each.
    grouped = query.reshape(rows, key.shape[1], -1, size)
    return scaled_dot_product_attention(grouped, key, value, attention_mask, **options).reshape(
        rows, 1, heads, -1
    ), None


AttentionInterface.register("sdpa", _attend)
