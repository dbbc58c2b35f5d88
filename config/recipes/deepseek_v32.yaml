# The run of the MindSpeed-RL DeepSeek-V3.2 guide. docs/departures.md lists what differs.
description: GRPO of DeepSeek-V3.2-Exp on DAPO-Math-17k, with Megatron and vLLM on 256 A3 devices
stack: ascend-deepseek-v32

model:
  hub: deepseek-ai/DeepSeek-V3.2-Exp
  dequantize: true
  config:
    quantization_config: null
    num_nextn_predict_layers: 0  # this Megatron path cannot train multi-token prediction

data:
  dataset: dapo_math

train:
  nodes: 16
  devices_per_node: 16
  config_name: ppo_megatron_trainer

  overrides:
    algorithm:
      adv_estimator: grpo
      use_kl_in_reward: false

    data:
      train_batch_size: 128
      max_prompt_length: 16384
      max_response_length: 8192
      filter_overlong_prompts: false
      truncation: left

    actor_rollout_ref.nccl_timeout: 7200

    actor_rollout_ref.model:
      use_remove_padding: false  # sparse attention takes no packed sequences
      use_fused_kernels: false

    actor_rollout_ref.actor:
      strategy: megatron
      ppo_mini_batch_size: 64
      ppo_micro_batch_size_per_gpu: 1
      use_dynamic_bsz: false
      ppo_max_token_len_per_gpu: 24576
      use_torch_compile: false
      use_kl_loss: true
      clip_ratio_low: 0.2
      clip_ratio_high: 0.28
      clip_ratio_c: 10.0

    actor_rollout_ref.actor.optim:
      lr: 1e-6
      +override_optimizer_config:
        optimizer_cpu_offload: true
        optimizer_offload_fraction: 1
        use_precision_aware_optimizer: true

    actor_rollout_ref.actor.megatron:
      tensor_model_parallel_size: 8
      pipeline_model_parallel_size: 16
      context_parallel_size: 1
      expert_model_parallel_size: 16
      expert_tensor_parallel_size: 1
      param_offload: true
      grad_offload: true
      optimizer_offload: true
      use_remove_padding: false
      use_mbridge: true
      vanilla_mbridge: false  # Megatron-Bridge, which the stack patches, and not the mbridge package
      use_dist_checkpointing: false
      dist_checkpointing_path: ""

    # These reach both Megatron's model config and MindSpeed, which chooses its patches by them.
    actor_rollout_ref.actor.megatron.override_transformer_config:
      # 61 layers: 3 + 14 x 4 + 2.
      +num_layers_in_first_pipeline_stage: 3
      +num_layers_in_last_pipeline_stage: 2
      +sequence_parallel: true
      +context_parallel_size: 1
      +context_parallel_algo: kvallgather_cp_algo
      +use_distributed_optimizer: true
      +use_ascend_mc2: false
      +recompute_granularity: full
      +recompute_method: uniform
      +recompute_num_layers: 1
      attention_backend: fused
      +use_flash_attn: true
      +attention_softmax_in_fp32: true
      +reset_position_ids: false
      +normalization: RMSNorm
      +use_fused_rmsnorm: true
      +swiglu: true
      +use_fused_swiglu: true
      +gradient_accumulation_fusion: false
      +masked_softmax_fusion: false
      +bias_dropout_fusion: false
      +moe_router_enable_expert_bias: true
      +experimental_attention_variant: dsa
      +dsa_indexer_use_sparse_loss: true
      +dsa_indexer_loss_coeff: 0.001
      # MindSpeed's fused sparse attention needs all four.
      +use_dsa_absorb: true
      +use_fused_lightning_indexer: true
      +use_fused_sparse_flash_attention: true
      +use_fused_lightning_indexer_kl_loss: true

    actor_rollout_ref.ref:
      log_prob_micro_batch_size_per_gpu: 1
      log_prob_use_dynamic_bsz: false
      log_prob_max_token_len_per_gpu: 24576

    actor_rollout_ref.ref.megatron:
      tensor_model_parallel_size: 8
      pipeline_model_parallel_size: 16
      expert_model_parallel_size: 16
      expert_tensor_parallel_size: 1
      param_offload: true
      use_dist_checkpointing: false
      dist_checkpointing_path: ""

    actor_rollout_ref.rollout:
      name: vllm
      n: 4
      temperature: 1.0
      top_p: 1.0
      top_k: -1
      tensor_model_parallel_size: 64
      gpu_memory_utilization: 0.8
      load_format: dummy  # the actor sends the weights
      enforce_eager: false
      max_num_seqs: 128
      max_num_batched_tokens: 24576
      calculate_log_probs: true
      log_prob_micro_batch_size_per_gpu: 1
      log_prob_use_dynamic_bsz: false
      log_prob_max_token_len_per_gpu: 24576

    trainer:
      device: npu
      project_name: verl_megatron_gsm8k_examples
      experiment_name: dsv3-32nodes
      logger: [console, tensorboard]
      rollout_data_dir: ${trainer.default_local_dir}/rollouts
      balance_batch: false
      total_epochs: 100
      val_before_train: false
      test_freq: -1
      # With Adam's state, one checkpoint is about 10 TB.
      save_freq: 10
      max_actor_ckpt_to_keep: 2

  variables:
    ASCEND_RT_VISIBLE_DEVICES: 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES: 1
    ASCEND_LAUNCH_BLOCKING: 0
    TASK_QUEUE_ENABLE: 1  # 2 suits `enforce_eager: true` only
    CPU_AFFINITY_CONF: 1
    PYTORCH_NPU_ALLOC_CONF: max_split_size_mb:2048
    VLLM_ASCEND_ENABLE_NZ: 0  # weights in the NZ layout cannot be updated in place
    HCCL_BUFFSIZE: 400
    HCCL_IF_BASE_PORT: 50000
    HCCL_HOST_SOCKET_PORT_RANGE: 60000-60050
    HCCL_NPU_SOCKET_PORT_RANGE: 61000-61050
    HCCL_ASYNC_ERROR_HANDLING: 0
    HCCL_EXEC_TIMEOUT: 7200
    HCCL_CONNECT_TIMEOUT: 7200
    GLOO_CONNECT_TIMEOUT: 7200
    RAY_DEDUP_LOGS: 0
    RAY_DEBUG: 0
    RAY_DEBUG_POST_MORTEM: 0
    HYDRA_FULL_ERROR: 1
    PYTHONUNBUFFERED: 1

quantize:
  mtp: drop

evaluate:
  max_tokens: 8192

serve:
  nodes: 4
  devices_per_node: 16
  replicas_per_node: 2
  arguments:
    enable-expert-parallel: true
    max-model-len: 24576
    max-num-batched-tokens: 4096
    max-num-seqs: 16
    gpu-memory-utilization: 0.9
    compilation-config: {cudagraph_mode: FULL_DECODE_ONLY}
  variables:
    HCCL_BUFFSIZE: 400
    HCCL_OP_EXPANSION_MODE: AIV
    OMP_PROC_BIND: false
    PYTORCH_NPU_ALLOC_CONF: expandable_segments:True
