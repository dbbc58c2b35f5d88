extend: ascend-vllm018
description: verl 0.8 with vLLM 0.18, Megatron 0.16 and MindSpeed

lock: ascend-vllm018-megatron.lock
packages:
  - verl==0.8.0
  - math-verify  # the default reward for your own tables
  - datasets>=3  # verl gives these two no floor, and the resolver would go back years to keep another package new
  - wandb>=0.19
  - vllm==0.18.0
  - vllm-ascend==0.18.0
  - setuptools>=77.0.3,<80
  - triton
  - mathruler
  - qwen-vl-utils
  - mbridge
  - absl-py  # this and the next two: CANN's operator compiler
  - ml-dtypes
  - tornado
  - gpytorch  # this and the next three: MindSpeed
  - pwlf
  - scikit-learn
  - sqlalchemy

sources:
  megatron:
    git: https://github.com/NVIDIA/Megatron-LM.git
    ref: core_r0.16.0
    install: path  # the wheel lacks megatron.training, which MindSpeed patches
  mindspeed:
    git: https://gitcode.com/Ascend/MindSpeed.git
    ref: core_r0.16.0
    install: path  # it compiles its operators from the source tree at first use

imports:
  - torch
  - torch_npu
  - ray
  - vllm
  - vllm_ascend
  - mindspeed.megatron_adaptor
  - mbridge
  - verl.workers.engine.mindspeed  # verl itself would pass over a failed import of this
  - verl.trainer.main_ppo
megatron: "0.16"
