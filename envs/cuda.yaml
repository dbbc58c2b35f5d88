description: verl 0.9 with vLLM 0.23 and FSDP on NVIDIA GPUs
accelerator: cuda
python: ">=3.11,<3.13"

lock: cuda.lock
released_before: "2026-09-01"
packages:
  - verl==0.9.0
  - vllm==0.23.0
  - TransferQueue

imports: [torch, ray, vllm, verl.trainer.main_ppo]
verl: "0.9.0"
overrides:
  trainer.device: cuda
server: vllm
