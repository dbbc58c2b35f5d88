extend: qwen3_8b_fsdp
description: GRPO of Qwen3-8B on GSM8K, with verl 0.9, FSDP and vLLM on 8 GPUs
stack: cuda

quantize: false  # only vllm-ascend loads the W8A8 format

serve:
  devices_per_node: 1
