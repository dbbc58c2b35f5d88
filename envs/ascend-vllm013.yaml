extend: ascend-vllm018-megatron
description: verl 0.7.1 with vLLM 0.13, Megatron 0.12, MindSpeed and mbridge
requires:
  cann: "==8.5.*"
  driver: ">=25.2.0"
image: quay.io/ascend/cann:8.5.0-910b-ubuntu22.04-py3.11

lock: ascend-vllm013.lock
released_before: "2026-04-01"
packages:
  - verl==0.7.1
  - math-verify  # the default reward for your own tables
  - datasets>=3  # verl gives these two no floor, and the resolver would go back years to keep another package new
  - wandb>=0.19
  - vllm==0.13.0
  - vllm-ascend==0.13.0
  - setuptools>=77.0.3,<80
  - mathruler
  - qwen-vl-utils
  - absl-py  # this and the next two: CANN's operator compiler
  - ml-dtypes
  - tornado
  - gpytorch  # this and the next three: MindSpeed
  - pwlf
  - scikit-learn
  - sqlalchemy
package_overrides:
  - torch==2.8.0
  - torch-npu==2.8.0
  - torchvision==0.23.0
  - torchaudio==2.8.0
vendor_packages: []

sources:
  vllm:
    ref: 72506c98349d6bcd32b4e33eec7b5513453c1502  # v0.13.0
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.13.0}
  vllm-ascend:
    ref: releases/v0.13.0
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.13.0}
  verl:
    ref: bec9ef74768dd201881cd4e54cd0385e87caae27  # v0.7.1
  megatron:
    ref: a845aa7e12b3a117e24c2352b9e3e60bad2e3a17  # core_v0.12.1
  mindspeed:
    ref: 2.3.0_core_r0.12.1
  mbridge:
    pypi: mbridge==0.15.1
    patches:
      - path: ascend-vllm013/mbridge/load-on-npu.patch

variables:
  VLLM_VERSION: 0.13.0
verl: "0.7.1"
megatron: "0.12"
