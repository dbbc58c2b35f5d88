"""Register the training engine for CPU."""

import os
import socket
from typing import Any

import torch
import torch.distributed
from verl.utils.tensordict_utils import get_non_tensor_data
from verl.utils.torch_dtypes import PrecisionType
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead

from jumar.runtime.precision import fast_dtype
from jumar.runtime.verl_cpu import attention  # noqa: F401
from jumar.runtime.verl_cpu.prefix_tree import MODEL_TYPES, PrefixTree

_NEED_ALL_LOGITS = ("use_remove_padding", "use_fused_kernels", "calculate_sum_pi_squared", "distillation_use_topk")


def _join_process_group() -> None:
    """verl would ask for the backend "cpu:gloo,cpu:gloo", which torch refuses; it keeps a group that exists."""
    address, port = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
    rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    # Left to itself, the store would listen on every interface.
    listener = socket.create_server((address, port)).detach() if rank == 0 else None
    store = torch.distributed.TCPStore(address, port, size, is_master=rank == 0, master_listen_fd=listener)
    torch.distributed.init_process_group("gloo", store=store, rank=rank, world_size=size)


if not torch.distributed.is_initialized():
    _join_process_group()


@EngineRegistry.register(model_type="language_model", backend=["fsdp", "fsdp2"], device="cpu")
class CpuEngine(FSDPEngineWithLMHead):
    def __init__(self, *, engine_config: Any, **others: Any) -> None:
        if engine_config.mixed_precision is None:
            dtype = PrecisionType.to_str(fast_dtype(torch.bfloat16))
            object.__setattr__(engine_config, "mixed_precision", {"param_dtype": dtype})  # the config is frozen
        super().__init__(engine_config=engine_config, **others)

    def _build_optimizer(self, module: Any) -> Any:
        config = self.optimizer_config
        if (config.optimizer_impl, config.optimizer) == ("torch.optim", "AdamW"):
            options = {"fused": True, **(config.override_optimizer_config or {})}  # one pass over memory, not ten
            object.__setattr__(config, "override_optimizer_config", options)
        return super()._build_optimizer(module)

    def _build_fsdp_module(self, module: Any) -> Any:
        """With one rank, FSDP only copies weights and gradients to and fro; autocast gives the same precision."""
        dtype = PrecisionType.to_dtype(self.engine_config.mixed_precision.get("param_dtype", "bf16"))
        needs_fsdp = self._is_lora or dtype == torch.float16
        if torch.distributed.get_world_size() > 1 or needs_fsdp:
            return super()._build_fsdp_module(module)
        self._autocast_dtype = dtype
        return module

    def prepare_model_inputs(self, micro_batch: Any) -> Any:
        """verl would compute every prompt once for each sample, with a softmax over the vocabulary at every token."""
        if not self._can_share_prefixes(micro_batch):
            return super().prepare_model_inputs(micro_batch)
        ids = micro_batch["input_ids"]
        tree = PrefixTree.of([sequence[:-1].tolist() for sequence in ids.unbind()])
        lengths, steps = ids.offsets().diff()[:, None], torch.arange(tree.paths.shape[1])
        # A token is scored by the logits of the one before it.
        scoring = (steps >= lengths - micro_batch["responses"].offsets().diff()[:, None] - 1) & (steps < lengths - 1)
        nodes, rows = tree.paths[scoring].unique(return_inverse=True)
        places = (ids.offsets()[:-1, None] + steps)[scoring]
        return tree.model_inputs() | {"logits_to_keep": nodes}, {"scored": (rows, places)}

    def _can_share_prefixes(self, micro_batch: Any) -> bool:
        config = self.model_config.hf_config
        return (
            config.model_type in MODEL_TYPES
            and config._attn_implementation == "sdpa"
            and "responses" in micro_batch
            and not isinstance(micro_batch["temperature"], torch.Tensor)
            and not any(get_non_tensor_data(micro_batch, key, False) for key in _NEED_ALL_LOGITS)
        )

    def prepare_model_outputs(self, output: Any, output_args: Any, micro_batch: Any, logits_processor_func: Any) -> Any:
        if "scored" not in output_args:
            return super().prepare_model_outputs(output, output_args, micro_batch, logits_processor_func)
        (rows, places), ids, logits = output_args["scored"], micro_batch["input_ids"], output.logits.squeeze(0)
        if (temperature := micro_batch["temperature"]) != 1:
            logits = logits.float() / max(temperature, 1e-8)
        every = logits.log_softmax(-1, dtype=torch.float32)
        results = {"log_probs": every[rows, ids.values()[places + 1]]}
        if get_non_tensor_data(micro_batch, "calculate_entropy", False):
            results["entropy"] = -(every.exp() * every).sum(-1)[rows]
        unscored = torch.zeros(len(ids.values()))
        return {
            name: torch.nested.nested_tensor_from_jagged(unscored.index_copy(0, places, values), ids.offsets())
            for name, values in results.items()
        }
