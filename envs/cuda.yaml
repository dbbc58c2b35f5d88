description: verl 0.9 with vLLM 0.23 and FSDP on NVIDIA GPUs
accelerator: cuda
python: ">=3.11,<3.13"

lock: cuda.lock
released_before: "2026-09-01"
packages:
  - verl==0.9.0
  - math-verify  # the default reward for your own tables
  - datasets>=3  # verl gives these two no floor, and the resolver would go back years to keep another package new
  - wandb>=0.19
  - vllm==0.23.0
  - TransferQueue
  - setuptools>=77.0.3,<81
  - wheel

sources:
  verl:
    pypi: verl==0.9.0
    patches:
      - path: cuda/verl/pad-without-flash-attn.patch

imports: [torch, ray, vllm, verl.trainer.main_ppo]
verl: "0.9.0"
overrides:
  trainer.device: cuda
  # PyPI has no wheel of flash-attn, so training uses torch's own attention on padded batches.
  +actor_rollout_ref.model.override_config.attn_implementation: sdpa
  actor_rollout_ref.model.use_remove_padding: false
server: vllm
