description: verl with vLLM 0.13, Megatron-Bridge and MindSpeed, patched for DeepSeek-V3.2-Exp
accelerator: npu
python: "==3.11.*"
requires:
  cann: "==8.5.*"
  driver: ">=25.2.0"
  libraries: [libjemalloc.so.2, libnuma.so.1]
  programs: [gcc, g++, make]
image: quay.io/ascend/cann:8.5.0-a3-ubuntu22.04-py3.11
image_setup:
  - apt-get update && apt-get install -y --no-install-recommends git g++ make libnuma-dev libjemalloc2

lock: ascend-deepseek-v32.lock
released_before: "2026-03-01"
packages:
  - verl==0.7.0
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
  - torchvision==0.23.0
  - torchaudio==2.8.0
  - transformers==4.57.3
uninstall:
  - triton-ascend  # the vendor's guide removes it for this model
  - arctic-inference  # only for suffix decoding, and its build fetches a CUDA torch

sources:
  mindspeed-rl:
    git: https://gitcode.com/Ascend/MindSpeed-RL.git
    ref: 1218aab46cd2b7e4d543152718eceb230045ef45
    install: none
  transformers:
    git: https://github.com/huggingface/transformers.git
    ref: 47b0e478f324b54f177ea7998a0791870fdd0324  # v4.57.3
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/transformers/47b0e478f/transformers.patch}
  vllm:
    git: https://github.com/vllm-project/vllm.git
    ref: 72506c98349d6bcd32b4e33eec7b5513453c1502  # v0.13.0
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/vllm/72506c98349/common.patch}
    build_variables:
      VLLM_TARGET_DEVICE: empty
      SETUPTOOLS_SCM_PRETEND_VERSION: 0.13.0
      TORCH_DEVICE_BACKEND_AUTOLOAD: "0"  # the build imports torch, which would load the NPU driver
  vllm-ascend:
    git: https://github.com/vllm-project/vllm-ascend.git
    ref: 0f812dcc58514
    fetch: releases/v0.13.0
    recursive: true
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/vllm_ascend/0f812dcc58/sfa_v1.patch}
    build_variables: {COMPILE_CUSTOM_KERNELS: "1", SETUPTOOLS_SCM_PRETEND_VERSION: 0.13.0}
  megatron:
    git: https://github.com/NVIDIA/Megatron-LM.git
    ref: 1d462bd37dac21
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/megatron-core/1d462bd37dac/rope_utils.patch}
    install: none
  megatron-bridge:
    git: https://github.com/NVIDIA-NeMo/Megatron-Bridge.git
    ref: 7cabf71
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/megatron-bridge/7cabf71/model_bridge.patch}
    install: none
  verl:
    git: https://github.com/verl-project/verl.git
    ref: 0c06358d6b5624fe4e
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/verl/0c06358d6/vllm_async_server.patch}
    overlays:
      - {source: megatron, path: megatron, to: megatron}
      - {source: megatron-bridge, path: src/megatron/bridge, to: megatron/bridge}
    install: path  # a wheel would leave out the two Megatron trees
  mindspeed:
    git: https://gitcode.com/Ascend/MindSpeed.git
    ref: 07056df535
    fetch: dev
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/mindspeed/07056df535/dsa.patch}
    install: path  # it compiles its operators from the source tree at first use

variables:
  VLLM_VERSION: 0.13.0
  LD_PRELOAD: libjemalloc.so.2
  ASCEND_CUSTOM_OPP_PATH: "{site_packages}/vllm_ascend/_cann_ops_custom/vendors/vllm-ascend"
search_paths:
  LD_LIBRARY_PATH: ["{site_packages}/vllm_ascend/_cann_ops_custom/vendors/vllm-ascend/op_api/lib"]
open_files: 32768
imports: [torch, torch_npu, ray, vllm, vllm_ascend, mindspeed.megatron_adaptor, megatron.bridge, verl.trainer.main_ppo]
verl: "0.7.0"
megatron: "0.16"  # the pinned commit is of the branch that became this release
overrides:
  trainer.device: npu
server: vllm
