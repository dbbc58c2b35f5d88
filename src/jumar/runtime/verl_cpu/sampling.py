"""Sample continuations from a transformers model, computing each distinct prompt once and no finished row."""

from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import (
    LogitsProcessorList,
    RepetitionPenaltyLogitsProcessor,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)


@dataclass
class Continuation:
    tokens: list[int] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)


def _processors(params: dict[str, Any]) -> LogitsProcessorList:
    steps = LogitsProcessorList()
    if (penalty := float(params.get("repetition_penalty", 1))) != 1:
        steps.append(RepetitionPenaltyLogitsProcessor(penalty))
    if (temperature := float(params["temperature"])) not in (0, 1):
        steps.append(TemperatureLogitsWarper(temperature))
    if params.get("top_k", -1) > 0:
        steps.append(TopKLogitsWarper(params["top_k"]))
    if params.get("top_p", 1) < 1:
        steps.append(TopPLogitsWarper(params["top_p"]))
    return steps


def _draw(log_probs: torch.Tensor) -> torch.Tensor:
    """One random number a row; torch.multinomial draws one for every word of the vocabulary."""
    cumulative = log_probs.exp().cumsum(-1)
    points = torch.rand(len(log_probs), 1) * cumulative[:, -1:]
    return torch.searchsorted(cumulative, points, right=True).clamp_(max=log_probs.shape[1] - 1)


@torch.inference_mode()
def sample(
    model: Any, prompts: list[list[int]], params: dict[str, Any], limit: int, ends: set[int]
) -> list[Continuation]:
    distinct = list(dict.fromkeys(map(tuple, prompts)))
    width = max(map(len, distinct))
    # Padding repeats a token of the prompt, so that it adds none to the repetition penalty.
    ids = torch.tensor([prompt[:1] * (width - len(prompt)) + prompt for prompt in distinct])
    mask = torch.tensor([[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in distinct])
    output = model(ids, attention_mask=mask, position_ids=(mask.cumsum(-1) - 1).clamp(min=0), logits_to_keep=1)
    rows = torch.tensor([distinct.index(tuple(prompt)) for prompt in prompts])
    cache, logits, ids, mask = output.past_key_values, output.logits[rows, -1], ids[rows], mask[rows]
    cache.batch_select_indices(rows)

    processors = _processors(params)
    active = results = [Continuation() for _ in prompts]
    for length in range(1, limit + 1):
        log_probs = processors(ids, logits.float()).log_softmax(-1)
        tokens = _draw(log_probs) if params["temperature"] > 0 else log_probs.argmax(-1, keepdim=True)
        for result, [token], [log_prob] in zip(
            active, tokens.tolist(), log_probs.gather(1, tokens).tolist(), strict=True
        ):
            result.tokens.append(token)
            result.log_probs.append(log_prob)
        going = [row for row, result in enumerate(active) if result.tokens[-1] not in ends]
        if not going or length == limit:
            break
        if len(going) < len(active):
            cache.batch_select_indices(torch.tensor(going))
            active, ids, mask, tokens = [active[row] for row in going], ids[going], mask[going], tokens[going]
        ids, mask = torch.cat([ids, tokens], 1), torch.cat([mask, torch.ones_like(tokens)], 1)
        positions = mask.sum(-1, keepdim=True) - 1
        logits = model(tokens, attention_mask=mask, position_ids=positions, past_key_values=cache).logits[:, -1]
    return results
