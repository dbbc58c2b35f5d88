"""What the planner sets beside the parallel sizes: a GRPO run that saves memory in the usual ways."""

import math
from typing import Any

from jumar.preflight.memory import BUCKET
from jumar.preflight.run import ACTOR, MAX_PROMPT, MAX_RESPONSE, MODEL, REF, ROLLOUT, SAMPLES, Run

MEGATRON, FSDP = f"{ACTOR}.megatron", f"{ACTOR}.fsdp_config"
OPTIONS = f"{MEGATRON}.override_transformer_config"
_OPTIMIZER = f"{ACTOR}.optim.override_optimizer_config"
OPTIMIZER_ON_HOST: dict[str, dict[str, Any]] = {
    "megatron": {
        f"{_OPTIMIZER}.optimizer_cpu_offload": True,
        f"{_OPTIMIZER}.optimizer_offload_fraction": 1,
        f"{_OPTIMIZER}.use_precision_aware_optimizer": True,
    },
    "fsdp": {f"{FSDP}.offload_policy": True},
}
_SEQUENCE = 10_240
_MIN_MINI_BATCH = 64


def assumed_settings(run: Run, engine: str) -> dict[str, Any]:
    total = min(_SEQUENCE, run.shape.positions or _SEQUENCE)
    section = MEGATRON if engine == "megatron" else FSDP
    # Sparse attention's operators take no packed sequences, and a stack without flash attention takes none either.
    packs = not run.shape.sparse_attention and run.stack.overrides.get(f"{MODEL}.use_remove_padding", True)
    settings: dict[str, Any] = {
        "algorithm.adv_estimator": "grpo",
        MAX_PROMPT: total // 5,
        MAX_RESPONSE: total - total // 5,
        SAMPLES: 8,
        f"{ROLLOUT}.name": "sglang" if "sglang" in run.stack.sources else "vllm",
        f"{ROLLOUT}.gpu_memory_utilization": 0.75,
        f"{MODEL}.use_remove_padding": packs,
        f"{section}.param_offload": True,
        f"{section}.optimizer_offload": True,
    }
    if not run.get(f"{ACTOR}.use_dynamic_bsz") or run.legacy_workers:
        settings[f"{ACTOR}.ppo_micro_batch_size_per_gpu"] = 1
        for role in [ROLLOUT, *[REF] * run.needs_reference]:
            settings[f"{role}.log_prob_micro_batch_size_per_gpu"] = 1
    if run.verl < (0, 7):
        settings[f"{ROLLOUT}.enable_chunked_prefill"] = False
    return settings | (_megatron_settings(run) if engine == "megatron" else _fsdp_settings(run))


def _fsdp_settings(run: Run) -> dict[str, Any]:
    embedding = -(-4 * run.shape.embedding >> 20)  # in MiB of float32
    return {f"{ACTOR}.strategy": "fsdp2"} | ({BUCKET: embedding} if embedding > run.count(BUCKET, embedding) else {})


def _megatron_settings(run: Run) -> dict[str, Any]:
    settings: dict[str, Any] = {
        f"{OPTIONS}.recompute_granularity": "full",
        f"{OPTIONS}.recompute_method": "uniform",
        f"{OPTIONS}.recompute_num_layers": 1,
        f"{MEGATRON}.use_mbridge": True,
    }
    if f"{MEGATRON}.vanilla_mbridge" in run.values:
        settings[f"{MEGATRON}.vanilla_mbridge"] = "megatron-bridge" not in run.stack.sources
    if run.stack.accelerator == "npu":
        settings[f"{OPTIONS}.use_flash_attn"] = True
    return settings


def assumed_mini_batch(devices: int, samples: int) -> int:
    """One that every layout of these devices can divide."""
    step = devices // math.gcd(devices, samples)
    return step * math.ceil(_MIN_MINI_BATCH / step)
