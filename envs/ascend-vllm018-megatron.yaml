extend: ascend-vllm018
description: verl 0.8 with vLLM 0.18, Megatron 0.16 and MindSpeed

sources:
  megatron:
    git: https://github.com/NVIDIA/Megatron-LM.git
    ref: core_r0.16.0
    install: path  # the wheel lacks megatron.training, which MindSpeed patches
  mindspeed:
    git: https://gitcode.com/Ascend/MindSpeed.git
    ref: core_r0.16.0
    install: path  # it compiles its operators from the source tree at first use
  mbridge:
    pypi: mbridge==0.15.1

imports: [torch, torch_npu, ray, vllm, vllm_ascend, mindspeed.megatron_adaptor, megatron.core, mbridge, verl.trainer.main_ppo]
