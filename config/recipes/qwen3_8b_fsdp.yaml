description: GRPO of Qwen3-8B on GSM8K, with FSDP and vLLM on 8 NPUs
stack: ascend-vllm018

model:
  hub: Qwen/Qwen3-8B

data:
  dataset: gsm8k

train:
  devices_per_node: 8

  overrides:
    algorithm.adv_estimator: grpo

    data:
      train_batch_size: 256
      max_prompt_length: 512
      max_response_length: 4096  # Qwen3 thinks before it answers
      filter_overlong_prompts: true

    actor_rollout_ref.model.use_remove_padding: true

    actor_rollout_ref.actor:
      strategy: fsdp2
      optim.lr: 1e-6
      ppo_mini_batch_size: 64
      use_dynamic_bsz: true
      ppo_max_token_len_per_gpu: 9216
      use_kl_loss: true
      kl_loss_coef: 0.001
      # Training and generation take turns on the same devices.
      fsdp_config.param_offload: true
      fsdp_config.optimizer_offload: true
      fsdp_config.use_torch_compile: false

    actor_rollout_ref.ref.fsdp_config:
      param_offload: true
      use_torch_compile: false

    actor_rollout_ref.rollout:
      name: vllm
      n: 8
      tensor_model_parallel_size: 2
      gpu_memory_utilization: 0.6
      max_model_len: 4608
      # The embedding is sent whole, and has 2,374 MiB in float32.
      checkpoint_engine.update_weights_bucket_megabytes: 4096

    trainer:
      total_epochs: 3
      test_freq: 10
      save_freq: 10

quantize:

evaluate:
  max_tokens: 4096

serve:
  devices_per_node: 2
  arguments:
    max-model-len: 8192
