extend: ascend-vllm018-megatron
description: verl 0.9 with vLLM 0.23, FSDP, Megatron 0.16 and MindSpeed

lock: ascend-verl09.lock
released_before: "2026-09-01"
packages:
  - verl==0.9.0
  - vllm==0.23.0
  - vllm-ascend==0.23.0
  - setuptools>=77.0.3,<80
  - setuptools-rust>=1.9.0
  - triton==3.5.0
  - TransferQueue
  - mathruler
  - qwen-vl-utils
package_overrides:
  - torch==2.10.0
  - torch-npu==2.10.0.post2
  - torchvision==0.25.0
  - torchaudio==2.10.0
  - transformers==5.10.4

sources:
  vllm:
    ref: v0.23.0
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.23.0}
  vllm-ascend:
    ref: v0.23.0
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.23.0}
  verl:
    ref: v0.9.0

variables:
  VLLM_VERSION: 0.23.0
verl: "0.9.0"
