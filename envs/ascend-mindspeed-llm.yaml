extend: ascend-vllm018-megatron
description: verl 0.8 with vLLM 0.18 and MindSpeed-LLM

sources:
  megatron:
    ref: core_v0.12.1
  mindspeed:
    ref: master
  mindspeed-llm:
    git: https://gitcode.com/Ascend/MindSpeed-LLM.git
    ref: master
    install: path

imports: [torch, torch_npu, ray, vllm, vllm_ascend, mindspeed_llm, megatron.training, mbridge, verl.trainer.main_ppo]
