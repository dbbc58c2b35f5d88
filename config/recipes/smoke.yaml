description: GRPO teaches SmolLM2-135M to answer small sums briefly, on CPU
stack: cpu

model:
  hub: HuggingFaceTB/SmolLM2-135M-Instruct
  revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac

data:
  dataset: arithmetic
  held_out: 128

reward:
  file: config/rewards/arithmetic.py

train:
  overrides:
    algorithm.adv_estimator: grpo
    data.seed: 1
    data.train_batch_size: 8
    data.max_prompt_length: 32
    data.max_response_length: 16
    actor_rollout_ref.model.enable_gradient_checkpointing: false
    actor_rollout_ref.actor.optim.lr: 2e-5
    actor_rollout_ref.actor.ppo_mini_batch_size: 8
    actor_rollout_ref.actor.ppo_micro_batch_size_per_gpu: 32
    actor_rollout_ref.rollout.n: 4
    actor_rollout_ref.rollout.seed: ${data.seed}
    actor_rollout_ref.rollout.log_prob_micro_batch_size_per_gpu: 32
    trainer.total_training_steps: 14
    trainer.save_freq: 5
    trainer.val_before_train: false

quantize:

evaluate:
  max_tokens: 16

serve:
