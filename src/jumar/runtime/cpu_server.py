"""Run `transformers serve` on the CPU for one float or W8A8 folder, under a name of the caller's choice.

python -m jumar.runtime.cpu_server MODEL_DIR --port PORT --served-model-name NAME [options of transformers serve]
"""

# ruff: noqa: E402
from __future__ import annotations

import argparse
import copy
import gc
import itertools
import os
import sys
import threading
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any

# Read as torch loads. Threads that spin between small operations starve the event loop, and on a busy machine
# each other: answers then take four times as long.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
gc.disable()  # until the model is loaded: searching 3,000 modules for garbage, again and again, finds none

import torch
import typer
import uvicorn  # type: ignore[import-not-found, unused-ignore]
from fastapi import HTTPException
from fastapi.responses import JSONResponse, StreamingResponse
from safetensors import SafetensorError
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AutoConfig, AutoTokenizer
from transformers.cli.serve import Serve
from transformers.cli.serving import chat_completion, completion, model_manager, server
from transformers.cli.serving import utils as generation
from transformers.utils.logging import disable_progress_bar

from jumar.runtime.cpu_sampling import OwnSampling, read_sampling_fields
from jumar.runtime.key_guard import KEY_VARIABLE, KeyGuard
from jumar.runtime.precision import fast_dtype
from jumar.runtime.w8a8 import LoadError, count_int8_layers, load_model

_CACHE_BYTES = 1 << 30  # left alone, transformers sizes the cache to most of the machine's memory
_MOST_CACHED_TOKENS = 1 << 15
_BLOCK_TOKENS = 16  # small, so that requests share even a short system prompt
_BATCH_TOKENS = 512


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path, metavar="MODEL_DIR")
    parser.add_argument("--served-model-name", required=True)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--trust-remote-code", action="store_true")
    parser.add_argument(
        "--dtype", choices=["bfloat16", "float16", "float32"], default=str(fast_dtype()).removeprefix("torch.")
    )
    arguments, further = parser.parse_known_args()
    folder, name = arguments.folder.resolve(), arguments.served_model_name
    if not (folder / "config.json").is_file():
        sys.exit(f"{folder}\n  This is not a model folder: it has no config.json.")

    disable_progress_bar()
    AttentionInterface.register("paged|sdpa", _attend_per_request)
    # Serve takes no collaborators; it looks these two up in their modules as it starts.
    model_manager.ModelManager = _models_from(folder, name)
    generation.CBGenerateManager = _CheckedBatches
    server.build_server = _completed(server.build_server)
    chat_completion.StreamingResponse = completion.StreamingResponse = _with_end_marker
    read_sampling_fields()
    uvicorn.Server.handle_exit = lambda *_: os._exit(0)  # there is nothing to save, and no answer to wait for

    options = ["--host", arguments.host, "--device", "cpu", "--dtype", arguments.dtype]
    options += ["--trust-remote-code"] if arguments.trust_remote_code else []
    # Not through transformers' own entry point, which asks PyPI for a newer version first.
    command = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    command.command()(Serve)
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=arguments.trust_remote_code)
        command([*options, *_batching_options(config, getattr(torch, arguments.dtype)), *further, "--", name])
    except (LoadError, OSError, SafetensorError, ValueError) as error:
        sys.exit(f"{folder}\n  {error}")


def _completed(build_server: Callable[..., Any]) -> Callable[..., Any]:
    def refuse(_: Any, error: ValueError) -> Any:
        return JSONResponse({"error": str(error)}, status_code=400)

    def build(*arguments: Any, **options: Any) -> Any:
        app = build_server(*arguments, **options)
        app.add_exception_handler(ValueError, refuse)  # such as a chat with a model that has no template
        if os.environ.get(KEY_VARIABLE):
            app.add_middleware(KeyGuard)
        gc.freeze()
        gc.enable()
        return app

    return build


def _with_end_marker(events: AsyncGenerator[str, None], **options: Any) -> Any:
    """OpenAI's protocol ends a stream with this event, and transformers leaves it out."""

    async def all_events() -> AsyncIterator[str]:
        async with aclosing(events):  # which cancels the request of a client that has left
            async for event in events:
                yield event
        yield "data: [DONE]\n\n"

    return StreamingResponse(all_events(), **options)


def _batching_options(config: Any, dtype: torch.dtype) -> list[str]:
    if getattr(config, "kv_lora_rank", None):
        return []  # the paged cache cannot hold latent attention, whose keys are wider than its values
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    token_bytes = 2 * config.num_hidden_layers * heads * width * dtype.itemsize
    blocks = min(_CACHE_BYTES // token_bytes, _MOST_CACHED_TOKENS) // _BLOCK_TOKENS
    return [
        "--continuous-batching",
        f"--cb-block-size={_BLOCK_TOKENS}",
        f"--cb-num-blocks={blocks}",
        f"--cb-max-batch-tokens={_BATCH_TOKENS}",
    ]


def _models_from(folder: Path, name: str) -> type:
    class OneFolder(model_manager.ModelManager):
        """Serves `folder` alone, whatever a request names and whatever the hub's cache holds."""

        @staticmethod
        def process_model_name(requested: str) -> str:
            if requested != name:
                raise HTTPException(404, f"This server holds only `{name}`.")
            return name

        @staticmethod
        def get_gen_models() -> list[dict[str, Any]]:
            return [{"id": name, "object": "model", "created": 0, "owned_by": "jumar"}]

        def _load_processor(self, _: str) -> Any:
            return AutoTokenizer.from_pretrained(folder, trust_remote_code=self.trust_remote_code)

        def _load_model(self, *_: Any, **__: Any) -> Any:
            model = load_model(
                folder,
                trust_remote_code=self.trust_remote_code,
                dtype=self.dtype,
                attn_implementation=self.attn_implementation,
            )
            print(f"Loaded {name}: {count_int8_layers(model)} int8 layers, the rest in {self.dtype}", flush=True)
            return model

    return OneFolder


class _CheckedBatches(generation.CBGenerateManager):
    """Refuses the requests that continuous batching would answer wrongly without a word, or die of."""

    _cb: Any
    _sampling = OwnSampling()

    def generate_streaming(self, model: Any, processor: Any, inputs: Any, settings: Any, **rest: Any) -> Any:
        self._admit(inputs, settings, rest["request_id"])
        return super().generate_streaming(model, processor, inputs, settings, **rest)

    def generate_non_streaming(self, model: Any, processor: Any, inputs: Any, settings: Any, **rest: Any) -> Any:
        self._admit(inputs, settings, rest["request_id"])
        return super().generate_non_streaming(model, processor, inputs, settings, **rest)

    def init_cb(self, model: Any, settings: Any) -> None:
        if settings.stop_strings or settings.sequence_bias:
            fix = "Start the server with --no-continuous-batching."
            raise HTTPException(400, f"Continuous batching supports neither `stop` nor `logit_bias`. {fix}")
        if not self._cb:
            greedy = copy.copy(settings)
            greedy.do_sample = False
            model._get_logits_processor = lambda _: [self._sampling]
            self._cb = model.init_continuous_batching(greedy, self._cb_config)
            self._cb.logit_processor.tensors_required = 1  # it counts only its own processors
            self._cb.start()
            threading.Thread(target=self._exit_with_the_batches, daemon=True).start()

    def _exit_with_the_batches(self) -> None:
        """Their thread logs the error that ends it, and can leave requests waiting for ever."""
        self._cb._generation_thread.join()
        os._exit(1)

    def _admit(self, inputs: Any, settings: Any, request: str) -> None:
        self._sampling.settings[request] = settings
        needed = len(inputs["input_ids"]) + settings.max_new_tokens
        room = (self._cb_config.num_blocks - 1) * self._cb_config.block_size
        if needed > room:
            raise HTTPException(400, f"The prompt and max_tokens make {needed} tokens, but the cache holds {room}.")


def _attend_per_request(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor,
    scaling: float | None = None,
    **batch: Any,
) -> tuple[torch.Tensor, None]:
    """transformers' paged attention scores each query against every request's keys, then masks nearly all of it."""
    key, value = batch["cache"].update(key, value, module.layer_idx, batch["read_index"], batch["write_index"])
    key_bounds = batch["cu_seq_lens_k"]
    if isinstance(key_bounds, dict):
        key_bounds = key_bounds[module.config.layer_types[module.layer_idx]]
    key, value = key.transpose(0, 1)[None], value.transpose(0, 1)[None]
    spans = (itertools.pairwise(bounds.tolist()) for bounds in (batch["cu_seq_lens_q"], key_bounds))
    results = []
    for (first, last), (start, end) in zip(*spans, strict=True):
        own_query, own_key, own_value = query[:, :, first:last], key[:, :, start:end], value[:, :, start:end]
        if last - first == 1:
            # One token sees all its keys, and the heads that share them can go through as rows of one matrix.
            rows = own_query.view(1, key.shape[1], -1, query.shape[-1])
            result = scaled_dot_product_attention(rows, own_key, own_value, scale=scaling).reshape(own_query.shape)
        else:
            mask = attention_mask[..., first:last, start:end]
            result = scaled_dot_product_attention(own_query, own_key, own_value, mask, scale=scaling, enable_gqa=True)
        results.append(result)
    return torch.cat(results, 2).transpose(1, 2).contiguous(), None


if __name__ == "__main__":
    main()
