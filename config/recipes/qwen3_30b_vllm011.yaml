extend: qwen3_30b_megatron
description: GRPO of Qwen3-30B-A3B on DAPO-Math-17k, with data and expert parallelism in vLLM 0.11, on 16 NPUs
stack: ascend-vllm011

train:
  overrides:
    actor_rollout_ref.rollout:
      mode: sync  # the only rollout that the stack's patches change
      # The patches add this setting. The experts spread over all 4 x 4 devices.
      +rollout_data_parallel_size: 4
  variables:
    VLLM_USE_V1: 1
    VLLM_ASCEND_ENABLE_NZ: 0  # weights in the NZ layout cannot be updated in place; later verl sets this itself
