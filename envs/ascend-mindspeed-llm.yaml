extend: ascend-vllm018-megatron
description: verl 0.8 with vLLM 0.18 and MindSpeed-LLM

lock: ascend-mindspeed-llm.lock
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
  - transformers-stream-generator  # this and the next: MindSpeed-LLM
  - word2number

sources:
  megatron:
    ref: a845aa7e12b3a117e24c2352b9e3e60bad2e3a17  # core_v0.12.1
  mindspeed:
    ref: master
  mindspeed-llm:
    git: https://gitcode.com/Ascend/MindSpeed-LLM.git
    ref: master
    install: path

imports:
  - torch
  - torch_npu
  - ray
  - vllm
  - vllm_ascend
  - mindspeed_llm.tasks.megatron_adaptor_v2
  - megatron.training
  - mbridge
  - verl.workers.engine.mindspeed  # verl itself would pass over a failed import of this
  - verl.trainer.main_ppo
megatron: "0.12"
