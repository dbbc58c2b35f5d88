description: GRPO of Qwen3-30B-A3B on DAPO-Math-17k, with MindSpeed-LLM and vLLM on 16 NPUs
stack: ascend-mindspeed-llm

model:
  hub: Qwen/Qwen3-30B-A3B

data:
  dataset: dapo_math

train:
  devices_per_node: 16

  overrides:
    model_engine: mindspeed
    algorithm.adv_estimator: grpo

    data:
      train_batch_size: 64
      max_prompt_length: 2048
      max_response_length: 8192
      filter_overlong_prompts: true

    actor_rollout_ref.model.use_remove_padding: true

    actor_rollout_ref.actor:
      strategy: mindspeed
      optim.lr: 1e-6
      ppo_mini_batch_size: 32
      ppo_micro_batch_size_per_gpu: 1
      use_kl_loss: true
      kl_loss_coef: 0.001
      use_torch_compile: false

    # The reference model follows these sizes and `param_offload`.
    actor_rollout_ref.actor.mindspeed:
      tensor_model_parallel_size: 4
      pipeline_model_parallel_size: 4
      expert_model_parallel_size: 4
      expert_tensor_parallel_size: 1
      param_offload: true
      grad_offload: true
      optimizer_offload: true
      use_mbridge: true
      vanilla_mbridge: true  # this engine loads weights in no other way

    # MindSpeed-LLM's own command-line arguments.
    actor_rollout_ref.actor.mindspeed.mcore_kwargs:
      spec: [mindspeed_llm.tasks.models.spec.qwen3_spec, layer_spec]
      seq_length: 10240
      +moe_grouped_gemm: true
      +moe_token_dispatcher_type: alltoall
      +recompute_granularity: full
      +recompute_method: uniform
      +recompute_num_layers: 1

    actor_rollout_ref.ref.log_prob_micro_batch_size_per_gpu: 1

    actor_rollout_ref.rollout:
      name: vllm
      n: 8
      tensor_model_parallel_size: 4
      gpu_memory_utilization: 0.6
      max_model_len: 10240
      max_num_batched_tokens: 10240
      max_num_seqs: 128
      log_prob_micro_batch_size_per_gpu: 1

    trainer:
      total_epochs: 1
      test_freq: 20
      save_freq: 20

  variables:
    HCCL_OP_EXPANSION_MODE: AIV  # mbridge needs it from CANN 8.5 on

quantize:

evaluate:
  max_tokens: 8192

serve:
  devices_per_node: 4
  arguments:
    enable-expert-parallel: true
    max-model-len: 10240
