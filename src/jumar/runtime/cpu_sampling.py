"""Give each request in transformers' server its own temperature, top_p and top_k.

Left alone, its continuous batching samples every request like the first, and ignores a temperature unless the model's
own settings say to sample.
"""

from __future__ import annotations

import itertools
from typing import Any
from weakref import WeakValueDictionary

import torch
from fastapi import HTTPException
from transformers import TopKLogitsWarper, TopPLogitsWarper
from transformers.cli.serving.utils import BaseHandler
from transformers.generation.continuous_batching.cb_logits_processors import ContinuousBatchingLogitsProcessor

_RANGES = {"temperature": (0, 100), "top_p": (0, 1), "top_k": (-1, 2**31), "max_tokens": (1, 2**31)}


def read_sampling_fields() -> None:
    """Make the handlers take these fields as vLLM does."""
    validate, build = BaseHandler._validate_request, BaseHandler._build_generation_config

    def validate_request(self: Any, body: dict[str, Any]) -> None:
        if "max_completion_tokens" in body:
            body["max_tokens"] = body.pop("max_completion_tokens")
        for name, (low, high) in _RANGES.items():  # a bad value would end the thread that all requests share
            if (value := body.get(name)) is not None and not (isinstance(value, int | float) and low <= value <= high):
                raise HTTPException(400, f"`{name}` must be a number from {low} to {high}.")
        validate(self, {name: value for name, value in body.items() if name != "top_k"})

    def build_config(self: Any, body: dict[str, Any], *others: Any, **options: Any) -> Any:
        settings = build(self, body, *others, **options)
        if body.get("temperature"):
            settings.do_sample = True
        top_k = settings.top_k if body.get("top_k") is None else body["top_k"]
        settings.top_k = max(0, int(top_k or 0))  # left unset, transformers would take 50
        return settings

    BaseHandler._validate_request, BaseHandler._build_generation_config = validate_request, build_config


class OwnSampling(ContinuousBatchingLogitsProcessor):
    """Draws the token for each request that samples, and makes it the one that greedy decoding takes."""

    supported_kwargs: dict[str, type] = {}
    ignored_kwargs = ()

    def __init__(self) -> None:
        self.settings = WeakValueDictionary[str, Any]()
        """By request, for as long as its handler waits."""
        self._rows: dict[int, Any] = {}

    def fill_defaults(self, _: torch.Tensor) -> None:
        pass

    def prepare_tensor_args(self, batch: list[Any]) -> torch.Tensor:
        ends = itertools.accumulate(request.query_length for request in batch)
        self._rows = {end - 1: self.settings.get(request.state.request_id) for end, request in zip(ends, batch)}  # noqa: B905
        return torch.empty(0, dtype=torch.int32)

    def __call__(self, scores: torch.Tensor, _: torch.Tensor) -> torch.Tensor:
        for row, settings in self._rows.items():
            if settings and settings.do_sample:
                scores[row, _draw(scores[row : row + 1], settings)] = torch.inf
        return scores


def _draw(scores: torch.Tensor, settings: Any) -> int:
    scores = scores / max(settings.temperature or 1, 1e-5)
    if (settings.top_k or 0) > 0:
        scores = TopKLogitsWarper(settings.top_k)(None, scores)
    if settings.top_p is not None and settings.top_p < 1:
        scores = TopPLogitsWarper(settings.top_p)(None, scores)
    return int(torch.multinomial(scores.softmax(-1), 1))
