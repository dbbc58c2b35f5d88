"""verl's rollout on transformers: one Ray actor for each training rank, which batches the requests it gets."""

import asyncio
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from transformers import AutoModelForCausalLM
from verl.utils.config import omega_conf_to_dataclass
from verl.workers.rollout.base import BaseRollout
from verl.workers.rollout.replica import RolloutReplica, TokenOutput

from jumar.runtime.precision import fast_dtype
from jumar.runtime.verl_cpu import attention  # noqa: F401
from jumar.runtime.verl_cpu.sampling import sample

_QUIET_SECONDS = 0.03  # a batch closes once no request has come for this long
_POLL_SECONDS = 0.05
_BUCKET_BYTES = 32 << 20


def _server_name(rank: int) -> str:
    return f"transformers_server_{rank}"


def _dtype(config: Any) -> torch.dtype:
    return fast_dtype(getattr(torch, config.dtype))


@dataclass(eq=False)
class _Request:
    prompt: list[int]
    params: dict[str, Any]
    answer: asyncio.Future[TokenOutput]


class TransformersServer:
    def __init__(self, config: Any, model_config: Any, rank: int) -> None:
        model_config = omega_conf_to_dataclass(model_config)
        self._config, self._rank = config, rank
        self._model = AutoModelForCausalLM.from_pretrained(
            model_config.local_path, dtype=_dtype(config), trust_remote_code=model_config.trust_remote_code
        ).eval()
        ends = self._model.generation_config.eos_token_id
        ends = {model_config.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])}
        self._ends = set() if config.ignore_eos else ends
        self._step: int | None = None
        self._waiting: list[_Request] = []
        self._worker: asyncio.Task[None] | None = None

    async def load_weights(self, bucket: dict[str, Any], step: int | None) -> None:
        parameters = self._model.state_dict()
        for name, raw in bucket.items():
            parameters[name].view(-1).view(torch.uint8).numpy()[:] = raw
        self._step = step
        # Seeded by step, so that a resumed run does not repeat the draws of its first steps.
        torch.manual_seed(hash((self._config.seed or 0, self._rank, step or 0)))

    async def generate(self, prompt_ids: list[int], sampling_params: dict[str, Any], **_: Any) -> TokenOutput:
        request = _Request(list(prompt_ids), sampling_params, asyncio.get_running_loop().create_future())
        self._waiting.append(request)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._answer_all())
        return await request.answer

    async def sleep(self) -> None:
        """There is no device memory to hand over."""

    wake_up = sleep

    async def _answer_all(self) -> None:
        while self._waiting:
            seen = 0
            while seen != len(self._waiting):
                seen = len(self._waiting)
                await asyncio.sleep(_QUIET_SECONDS)
            params = self._waiting[0].params
            alike = sorted((r for r in self._waiting if r.params == params), key=lambda r: (len(r.prompt), r.prompt))
            batch = alike[: self._config.max_num_seqs]
            self._waiting = [request for request in self._waiting if request not in batch]
            try:
                answers = await asyncio.to_thread(self._answer, [request.prompt for request in batch], params)
            except Exception as error:
                for request in batch:
                    request.answer.set_exception(error)
            else:
                for request, answer in zip(batch, answers, strict=True):
                    request.answer.set_result(answer)

    def _answer(self, prompts: list[list[int]], params: dict[str, Any]) -> list[TokenOutput]:
        limit = params.get("max_tokens", self._config.response_length)
        return [
            TokenOutput(
                token_ids=result.tokens,
                log_probs=result.log_probs if params.get("logprobs") else None,
                stop_reason="completed",
                num_preempted=0,
                extra_fields={"global_steps": self._step},
            )
            for result in sample(self._model, prompts, params, limit, self._ends)
        ]


def _poll_often() -> None:
    """The trainer looks for finished samples every 2 s. No setting changes that, and a custom sampler loses DAPO's."""
    from verl.trainer.ppo.v1.replay_buffer import ReplayBuffer

    ReplayBuffer.poll_interval = property(lambda _: _POLL_SECONDS, lambda *_: None)  # also for the one that exists


class TransformersReplica(RolloutReplica):
    """The trainer's side: starts the server on the node of the rank that feeds it."""

    async def launch_servers(self) -> None:
        if self.world_size != 1:
            raise ValueError("The transformers rollout needs rollout.tensor_model_parallel_size=1.")
        _poll_often()
        node = await self.workers[0].__ray_call__.remote(lambda _: ray.get_runtime_context().get_node_id())
        name = _server_name(self.replica_rank)
        server = (
            ray.remote(TransformersServer)
            .options(
                name=name,
                num_cpus=0,
                max_concurrency=self.max_concurrency,
                scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
            )
            .remote(self.config, self.model_config, self.replica_rank)
        )
        await server.wake_up.remote()  # a failed load shows here, not at the first request
        self.servers = [server]
        self._server_handle = server
        self._server_address = name  # only a key for the load balancer


class TransformersAdapter(BaseRollout):
    """The training rank's side: sends its weights to its server, a bucket at a time to keep memory low."""

    async def resume(self, tags: list[str]) -> None:
        pass

    async def release(self) -> None:
        pass

    async def update_weights(
        self, weights: Iterable[tuple[str, torch.Tensor]], global_steps: int | None = None, **options: Any
    ) -> None:
        if options.get("peft_config") is not None:
            raise ValueError("With LoRA, the transformers rollout needs model.lora.merge=True.")
        server = ray.get_actor(_server_name(int(os.environ["RANK"])))
        dtype = _dtype(self.config)
        bucket, size = {}, 0
        for name, tensor in weights:
            bucket[name] = tensor.detach().to(dtype).reshape(-1).view(torch.uint8).numpy()
            if (size := size + bucket[name].size) >= _BUCKET_BYTES:
                await server.load_weights.remote(bucket, global_steps)
                bucket, size = {}, 0
        await server.load_weights.remote(bucket, global_steps)
