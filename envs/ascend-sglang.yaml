description: verl 0.8 with SGLang 0.5.10, FSDP, Megatron 0.16 and MindSpeed
accelerator: npu
python: ">=3.10,<3.12"
requires:
  cann: ">=8.5.0"
  driver: ">=25.5.0"
  libraries: [libnuma.so.1]
  programs: [gcc, g++, make]
image: quay.io/ascend/cann:8.5.0-a3-ubuntu22.04-py3.11

lock: ascend-sglang.lock
released_before: "2026-06-15"
packages:
  - verl==0.8.0
  - sglang==0.5.10
  - torch-npu==2.8.0.post2
  - triton==3.5.0
package_overrides:
  - torch==2.8.0
  - torchvision==0.23.0
  - torchaudio==2.8.0
vendor_packages: [triton-ascend==3.2.1]

sources:
  sglang:
    pypi: sglang==0.5.10
  verl:
    git: https://github.com/verl-project/verl.git
    ref: v0.8.0
    recursive: true

open_files: 32768
imports: [torch, torch_npu, ray, sglang, verl.trainer.main_ppo]
verl: "0.8.0"
overrides:
  trainer.device: npu
