# Shows the chain on real data. A model this small seldom solves GSM8K, so expect scores near zero.
extend: smoke
description: A few GRPO steps of SmolLM2-135M on GSM8K, on CPU

data:
  dataset: gsm8k
  # path: data/gsm8k  # a folder with train.jsonl and test.jsonl, in place of the hub

reward: null  # verl's own scorer for GSM8K

train:
  overrides:
    data.train_batch_size: 4
    data.max_prompt_length: 320
    data.max_response_length: 192
    actor_rollout_ref.actor.optim.lr: 1e-6
    actor_rollout_ref.actor.ppo_mini_batch_size: 4
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu: 2
    actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu: 2
    trainer.total_training_steps: 2

evaluate:
  rows: 32
  max_tokens: 192
