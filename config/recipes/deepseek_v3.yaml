# The settings of the DeepSeek-V3 GRPO guide, on a layout that holds the model. docs/departures.md lists what differs.
description: GRPO of DeepSeek-V3 on GSM8K, with Megatron and vLLM on 256 devices
stack: ascend-vllm013

model:
  hub: deepseek-ai/DeepSeek-V3
  dequantize: true
  config:
    quantization_config: null
    num_nextn_predict_layers: 0  # this Megatron path cannot train multi-token prediction

data:
  dataset: gsm8k

train:
  nodes: 16
  devices_per_node: 16
  config_name: ppo_megatron_trainer

  overrides:
    algorithm:
      adv_estimator: grpo
      kl_ctrl.kl_coef: 0.001

    data:
      train_batch_size: 8
      max_prompt_length: 512
      # Enough to see the run work. An answer that is cut off earns nothing, so raise this and `max_model_len` to learn.
      max_response_length: 128
      filter_overlong_prompts: true
      truncation: error

    actor_rollout_ref.nccl_timeout: 7200  # ranks wait for each other while 1.3 TB load

    actor_rollout_ref.model:
      use_remove_padding: false
      enable_gradient_checkpointing: true

    actor_rollout_ref.actor:
      strategy: megatron
      ppo_mini_batch_size: 8
      ppo_micro_batch_size_per_gpu: 1
      entropy_coeff: 0.001
      use_kl_loss: true
      kl_loss_coef: 0.001
      use_torch_compile: false

    actor_rollout_ref.actor.optim:
      lr: 1e-6
      # On the devices, Adam's state would take 34 GB of each.
      +override_optimizer_config:
        optimizer_cpu_offload: true
        optimizer_offload_fraction: 1
        use_precision_aware_optimizer: true

    # The reference model follows these sizes and `param_offload`.
    actor_rollout_ref.actor.megatron:
      tensor_model_parallel_size: 8
      pipeline_model_parallel_size: 16
      expert_model_parallel_size: 16
      expert_tensor_parallel_size: 1
      param_offload: true
      grad_offload: true
      optimizer_offload: true
      use_mbridge: true

    actor_rollout_ref.actor.megatron.override_transformer_config:
      # 61 layers: 3 + 14 x 4 + 2.
      +num_layers_in_first_pipeline_stage: 3
      +num_layers_in_last_pipeline_stage: 2
      attention_backend: fused
      +use_flash_attn: true
      +multi_latent_attention: true  # MindSpeed chooses its patches before the model's config is read
      # Megatron's form of `enable_gradient_checkpointing`.
      recompute_granularity: full
      recompute_method: uniform
      recompute_num_layers: 1

    actor_rollout_ref.ref:
      strategy: megatron
      log_prob_micro_batch_size_per_gpu: 1

    actor_rollout_ref.rollout:
      name: vllm
      n: 5
      # Two engines of 128 devices, with 20 GB of weights on each device.
      tensor_model_parallel_size: 4
      data_parallel_size: 32
      expert_parallel_size: 128
      gpu_memory_utilization: 0.6
      max_model_len: 640
      max_num_seqs: 16  # expert dispatch must fit HCCL's default buffer
      log_prob_micro_batch_size_per_gpu: 1

    trainer:
      device: npu
      project_name: verl_grpo_example
      experiment_name: deepseek_v3_671b_grpo
      logger: [console]
      critic_warmup: 0
      total_epochs: 1
      test_freq: 5
      # With Adam's state, one checkpoint is about 10 TB.
      save_freq: 50
      max_actor_ckpt_to_keep: 2

  variables:
    VLLM_ASCEND_ENABLE_NZ: 0  # weights in the NZ layout cannot be updated in place
    HCCL_CONNECT_TIMEOUT: 7200
    HCCL_EXEC_TIMEOUT: 7200

quantize:
  mtp: drop

evaluate:
  max_tokens: 1024

serve:
  nodes: 4
  devices_per_node: 16
  replicas_per_node: 4  # graph mode needs 32 heads or more on each device
  arguments:
    enable-expert-parallel: true
    max-model-len: 8192
    max-num-batched-tokens: 4096
    max-num-seqs: 16
    gpu-memory-utilization: 0.9
    compilation-config: {cudagraph_mode: FULL_DECODE_ONLY}
  variables:
    HCCL_OP_EXPANSION_MODE: AIV
    PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
