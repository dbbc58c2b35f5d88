"""Register the training engine for CPU."""

from typing import Any

import torch
import torch.distributed
from verl.utils.torch_dtypes import PrecisionType
from verl.workers.engine import EngineRegistry
from verl.workers.engine.fsdp.transformer_impl import FSDPEngineWithLMHead

from jumar.runtime.precision import fast_dtype

# verl would ask for the backend "cpu:gloo,cpu:gloo", which torch refuses; it keeps a group that exists.
if not torch.distributed.is_initialized():
    torch.distributed.init_process_group("gloo")


@EngineRegistry.register(model_type="language_model", backend=["fsdp", "fsdp2"], device="cpu")
class CpuEngine(FSDPEngineWithLMHead):
    def __init__(self, *, engine_config: Any, **others: Any) -> None:
        if engine_config.mixed_precision is None:
            dtype = PrecisionType.to_str(fast_dtype(torch.bfloat16))
            object.__setattr__(engine_config, "mixed_precision", {"param_dtype": dtype})  # the config is frozen
        super().__init__(engine_config=engine_config, **others)

    def prepare_model_outputs(self, output: Any, output_args: Any, micro_batch: Any, logits_processor_func: Any) -> Any:
        return super().prepare_model_outputs(output, output_args, micro_batch, logits_processor_func)
