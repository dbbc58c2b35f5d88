extend: qwen3_8b_fsdp
description: GRPO of Qwen3-8B on GSM8K, with FSDP and SGLang on 8 NPUs
stack: ascend-sglang

train:
  overrides:
    actor_rollout_ref.rollout:
      name: sglang
      +engine_kwargs.sglang.attention_backend: ascend
  variables:
    # SGLang's server picks its devices itself, so Ray must not hide any from it.
    ASCEND_RT_VISIBLE_DEVICES: 0,1,2,3,4,5,6,7
    RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES: 1

# The stack has no vLLM to load a W8A8 model or to answer with.
quantize: false
evaluate: false
serve: false
