extend: ascend-vllm018-megatron
description: verl 0.9 with vLLM 0.23, FSDP, Megatron 0.16 and MindSpeed

lock: ascend-verl09.lock
released_before: "2026-09-01"
packages:
  - verl==0.9.0
  - math-verify  # the default reward for your own tables
  - datasets>=3  # verl gives these two no floor, and the resolver would go back years to keep another package new
  - wandb>=0.19
  - vllm==0.23.0
  - vllm-ascend==0.23.0rc1
  - setuptools>=77.0.3,<80
  - setuptools-rust>=1.9.0
  - triton
  - TransferQueue
  - mathruler
  - qwen-vl-utils
  - mbridge  # verl 0.9 uses it only with `vanilla_mbridge: true`
  - absl-py  # this and the next two: CANN's operator compiler
  - ml-dtypes
  - tornado
  - gpytorch  # this and the next three: MindSpeed
  - pwlf
  - scikit-learn
  - sqlalchemy
package_overrides:
  - torch==2.10.0
  - torch-npu==2.10.0.post2
  - torchvision==0.25.0
  - torchaudio==2.10.0
  - transformers==5.10.4
  - triton==3.5.0 ; platform_machine == 'aarch64'  # triton-ascend 3.2.1 writes itself over these two
  - triton==3.2.0 ; platform_machine == 'x86_64'

sources:
  vllm:
    ref: 0fc695fc6d1d82e9a5ac6835ac8e4e1c83703665  # v0.23.0
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.23.0}
  vllm-ascend:
    ref: f4a08bddd0cc65a0bd8c3d377b158ae5ca7527db  # v0.23.0rc1; the final release moved on to CANN 9.1
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.23.0rc1}
  verl:
    ref: 483b8a009ba3a97563edee3a19887e4862b8094a  # v0.9.0

variables:
  VLLM_VERSION: 0.23.0
verl: "0.9.0"
