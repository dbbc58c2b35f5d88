"""An inference engine's settings: the rollout's in training, or the server's."""

from dataclasses import dataclass
from typing import Any

from jumar.preflight.run import PER_NODE, ROLLOUT, BadValue, Run, once

# Each setting's name in verl, and as an option of `vllm serve`.
_NAMES = {
    "tensor": ("tensor_model_parallel_size", "tensor-parallel-size"),
    "data": ("data_parallel_size", "data-parallel-size"),
    "pipeline": ("pipeline_model_parallel_size", "pipeline-parallel-size"),
    "expert": ("expert_parallel_size", "enable-expert-parallel"),
    "length": ("max_model_len", "max-model-len"),
    "tokens": ("max_num_batched_tokens", "max-num-batched-tokens"),
    "sequences": ("max_num_seqs", "max-num-seqs"),
    "chunked": ("enable_chunked_prefill", "enable-chunked-prefill"),
    "share": ("gpu_memory_utilization", "gpu-memory-utilization"),
    "eager": ("enforce_eager", "enforce-eager"),
    "quantization": ("quantization", "quantization"),
    "dtype": ("dtype", "dtype"),
    "cache": ("kv_cache_dtype", "kv-cache-dtype"),
    "sleep": ("enable_sleep_mode", "enable-sleep-mode"),
}
PATCHED_DATA = f"{ROLLOUT}.rollout_data_parallel_size"
SERVE_NODES, SERVE_DEVICES, SERVE_REPLICAS = "serve.nodes", "serve.devices_per_node", "serve.replicas_per_node"


@dataclass(frozen=True)
class Engine:
    run: Run
    name: str
    per_node: int
    tensor: int
    data: int
    pipeline: int
    expert_parallel: bool

    @property
    def devices(self) -> int:
        return self.tensor * self.data * self.pipeline

    def key(self, name: str) -> str:
        return _key(self.run, self.name, name)

    @property
    def tensor_keys(self) -> list[str]:
        return [self.key("tensor"), *[SERVE_REPLICAS] * (self.run.stage == "serve")]

    def get(self, name: str, default: Any = None) -> Any:
        return self.run.get(self.key(name), default)

    @property
    def certainty(self) -> float:
        """A quantized weight is taken to have 8 bits, and may have 4 unless the method says otherwise."""
        return self.run.shape.certainty * (1 if self.quantization in ("", "fp8", "w8a8") else 0.5)

    @property
    def quantization(self) -> str:
        run = self.run
        # NPUs train only expanded weights, whatever config.json still says.
        stored = run.shape.quantization if run.stage == "serve" or run.stack.accelerator != "npu" else ""
        trained = "qat" if run.get(f"{ROLLOUT}.qat.enable") else ""
        return str("w8a8" if run.w8a8 else self.get("quantization") or trained or stored)

    @property
    def share(self) -> float:
        """Of a device's memory, for weights and KV cache."""
        if not 0 < (share := self.run.number(self.key("share"), 0.9)) <= 1:
            raise BadValue(self.key("share"), "a share above 0 and at most 1", share)
        return share

    @property
    def stated_length(self) -> int | None:
        """vLLM also takes `32k`, and -1 for whatever fits."""
        value = self.get("length")
        return (
            None
            if value == -1 or (isinstance(value, str) and self.run.stage == "serve")
            else self.run.optional(self.key("length"))
        )

    @property
    def length(self) -> int:
        """The most tokens that a sequence may have; 0 if that is not known."""
        run = self.run
        if run.stage == "train" and run.verl < (0, 7):
            return (self.stated_length if run.get(f"{ROLLOUT}.mode") == "sync" else None) or run.sequence
        positions = run.model.positions if run.model else 0
        if run.stage == "train" and run.verl < (0, 7, 1) and self.key("length") == f"{ROLLOUT}.max_model_len":
            return positions  # this one release overwrites the setting
        return self.stated_length or (positions if self.get("length") is None else 0)


def _key(run: Run, engine: str, name: str) -> str:
    own, option = _NAMES[name]
    if run.stage == "serve":
        return {"tensor": SERVE_DEVICES, "data": SERVE_NODES}.get(name, f"serve.arguments.{option}")
    if name == "data" and run.get(PATCHED_DATA):
        return PATCHED_DATA
    direct = f"{ROLLOUT}.engine_kwargs.{engine}.{option.replace('-', '_')}"
    return (
        direct
        if name not in ("tensor", "data", "pipeline", "expert") and run.get(direct) is not None
        else f"{ROLLOUT}.{own}"
    )


@once
def engine_of(run: Run) -> Engine:
    return _server(run) if run.stage == "serve" else _rollout(run)


def _server(run: Run) -> Engine:
    name, devices, replicas = str(run.stack.server), run.count(SERVE_DEVICES), run.count(SERVE_REPLICAS)
    if devices % replicas:
        raise BadValue(SERVE_REPLICAS, f"a divisor of {devices}", replicas)
    spread = bool(run.get(_key(run, name, "expert")))
    return Engine(run, name, devices, devices // replicas, run.count(SERVE_NODES) * replicas, 1, spread)


def _rollout(run: Run) -> Engine:
    name = str(run.get(f"{ROLLOUT}.name", ""))
    tensor, data, pipeline, expert = (
        run.count(_key(run, name, size), 1) for size in ("tensor", "data", "pipeline", "expert")
    )
    spread = expert > 1 or (data > 1 and _key(run, name, "data") == PATCHED_DATA)
    spread = spread or bool(run.get(f"{ROLLOUT}.engine_kwargs.vllm.enable_expert_parallel"))
    return Engine(run, name, run.count(PER_NODE), tensor, data, pipeline, spread)
