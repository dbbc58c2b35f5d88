"""Register the training engine for CPU."""

import os
import socket
from typing import Any

import torch
import torch.distributed
from torch.nn.functional import pad
from verl.utils.tensordict_utils import get_non_tensor_data
from verl.utils.torch_dtypes import PrecisionType
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead

from jumar.runtime.precision import fast_dtype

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

    def prepare_model_inputs(self, micro_batch: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """verl takes a softmax over the vocabulary at every prompt token, and then reads only the response's."""
        inputs, output_args = super().prepare_model_inputs(micro_batch)
        if "responses" in micro_batch and not any(
            get_non_tensor_data(micro_batch, key, False) for key in _NEED_ALL_LOGITS
        ):
            lengths = micro_batch["input_ids"].offsets().diff()
            first = max(0, int((lengths - micro_batch["responses"].offsets().diff()).min()) - 1)
            inputs["logits_to_keep"] = inputs["input_ids"].shape[1] - first
            output_args["labels"] = inputs["input_ids"].roll(-1, 1)[:, first:]
        return inputs, output_args

    def prepare_model_outputs(self, output: Any, output_args: Any, micro_batch: Any, logits_processor_func: Any) -> Any:
        if (labels := output_args.get("labels")) is None:
            return super().prepare_model_outputs(output, output_args, micro_batch, logits_processor_func)
        logits = output.logits.float()
        if not output_args["temperature_is_one"]:
            logits = logits / output_args["temperature"].clamp(min=1e-8)[:, None, None]
        every = logits.log_softmax(-1)
        results = {"log_probs": every.gather(-1, labels[..., None])[..., 0]}
        if get_non_tensor_data(micro_batch, "calculate_entropy", False):
            results["entropy"] = -(every.exp() * every).sum(-1)
        offsets = micro_batch["input_ids"].offsets()
        width = int(offsets.diff().max())
        real = torch.arange(width) < offsets.diff()[:, None]
        return {
            name: torch.nested.nested_tensor_from_jagged(pad(values, (width - values.shape[1], 0))[real], offsets)
            for name, values in results.items()
        }
