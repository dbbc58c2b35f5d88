# The shortest run that takes an Ascend stack through every stage.
description: GRPO of Qwen2.5-0.5B on small sums, with FSDP and vLLM on 2 NPUs
stack: ascend-verl09

model:
  hub: Qwen/Qwen2.5-0.5B-Instruct

data:
  dataset: arithmetic
  held_out: 128

reward:
  file: config/rewards/arithmetic.py

train:
  devices_per_node: 2  # so that HCCL is used too
  variables:
    VLLM_ASCEND_ENABLE_NZ: 0  # weights in that layout cannot be updated after a step

  overrides:
    algorithm.adv_estimator: grpo

    data:
      train_batch_size: 16
      max_prompt_length: 64
      max_response_length: 32

    actor_rollout_ref.actor:
      optim.lr: 2e-6
      ppo_mini_batch_size: 16
      ppo_micro_batch_size_per_gpu: 8
      use_torch_compile: false

    actor_rollout_ref.rollout:
      name: vllm
      n: 4
      tensor_model_parallel_size: 1
      gpu_memory_utilization: 0.4
      max_model_len: 1024
      log_prob_micro_batch_size_per_gpu: 8

    trainer:
      total_training_steps: 10
      save_freq: 5
      val_before_train: false

quantize:

evaluate:
  max_tokens: 32

serve:
  arguments:
    max-model-len: 1024
