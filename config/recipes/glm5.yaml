# The MindSpeed-RL GLM-5 guide gives the stack, the variables and the 32 hosts, but no training script.
# Every verl setting is therefore derived: those below from GLM-5's config.json (78 layers, 64 heads, 256 experts),
# and all others by taking DeepSeek-V3.2's, which has the same sparse attention.
extend: deepseek_v32
description: GRPO of GLM-5 on DAPO-Math-17k, with Megatron and vLLM on 512 A3 devices
stack: ascend-glm5

model:
  hub: zai-org/GLM-5
  modelscope: ZhipuAI/GLM-5
  config:
    num_nextn_predict_layers: 0  # the stack's bridge maps no multi-token prediction layer

train:
  nodes: 32

  overrides:
    # Derived: 64 heads over 4 devices give the fused operators the same 16 heads as in DeepSeek's run.
    # With its 16 stages, a stage has 32 devices, and the experts spread over all of them.
    actor_rollout_ref.actor.megatron: &layout
      tensor_model_parallel_size: 4
      expert_model_parallel_size: 32
    actor_rollout_ref.ref.megatron: *layout

    # Derived: 78 layers are 4 + 14 x 5 + 4.
    actor_rollout_ref.actor.megatron.override_transformer_config:
      +num_layers_in_first_pipeline_stage: 4
      +num_layers_in_last_pipeline_stage: 4

    actor_rollout_ref.rollout:
      # Derived: an engine has 64 devices, as in DeepSeek's run. As one tensor-parallel group, each of them would
      # hold a single head and the same KV cache.
      tensor_model_parallel_size: 8
      data_parallel_size: 8
      expert_parallel_size: 64
      # Derived: prompt and response. The default is all 202,752 positions, whose KV cache of 21 GiB does not fit.
      max_model_len: 24576

    trainer:
      project_name: glm5
      experiment_name: dapo_math
