description: verl 0.6 with vLLM 0.11, Megatron 0.12 and MindSpeed, patched for data and expert parallelism in rollout
accelerator: npu
python: ">=3.10,<3.12"
requires:
  cann: ">=8.3.rc1,<8.4"
  driver: ">=25.2.0"
  libraries: [libnuma.so.1]
  programs: [gcc, g++, make]
image: quay.io/ascend/cann:8.3.rc1-a3-ubuntu22.04-py3.11
image_setup:
  - apt-get update && apt-get install -y --no-install-recommends git g++ make libnuma-dev

lock: ascend-vllm011.lock
released_before: "2025-11-20"
packages:
  - verl==0.6.0
  - math-verify  # the default reward for your own tables
  - datasets>=3  # verl gives these two no floor, and the resolver would go back years to keep another package new
  - wandb>=0.19
  - vllm==0.11.0
  - vllm-ascend==0.11.0rc1
  - transformers==4.56.0
  - mbridge
  - setuptools>=77.0.3,<80
  - absl-py  # this and the next two: CANN's operator compiler
  - ml-dtypes
  - tornado
  - gpytorch  # this and the next three: MindSpeed
  - pwlf
  - scikit-learn
  - sqlalchemy
package_overrides:
  - torch==2.7.1
  - torchvision==0.22.1
  - torchaudio==2.7.1

sources:
  vllm:
    git: https://github.com/vllm-project/vllm.git
    ref: b8b302cde434df8c9289a2b465406b47ebab1c2d  # v0.11.0
    build_variables:
      VLLM_TARGET_DEVICE: empty
      SETUPTOOLS_SCM_PRETEND_VERSION: 0.11.0
      TORCH_DEVICE_BACKEND_AUTOLOAD: "0"  # the build imports torch, which would load the NPU driver
  vllm-ascend:
    git: https://github.com/vllm-project/vllm-ascend.git
    ref: c5fe179cef7f91096c5090bdd3de846cab92b736  # v0.11.0rc1
    build_variables: {COMPILE_CUSTOM_KERNELS: "1", SETUPTOOLS_SCM_PRETEND_VERSION: 0.11.0rc1}
  transformers:
    git: https://github.com/huggingface/transformers.git
    ref: e7d351cebad5f6dcdd169b0c034fdee0a000e6a9  # v4.56.0
  mindspeed:
    git: https://gitcode.com/Ascend/MindSpeed.git
    ref: 2cb32f6d67e8fc0cb84f50ad09d57965e2113d85
    install: path  # it compiles its operators from the source tree at first use
  megatron:
    git: https://github.com/NVIDIA/Megatron-LM.git
    ref: a845aa7e12b3a117e24c2352b9e3e60bad2e3a17  # core_v0.12.1
  verl:
    git: https://github.com/verl-project/verl.git
    ref: ddd86f527a4af75095e4677b02b5aa272913a088  # v0.6.0
    patches:
      - path: ascend-vllm011/verl/real-torch-compile.patch
      - path: ascend-vllm011/verl/rollout-config.patch
      - path: ascend-vllm011/verl/rollout-data-parallel.patch

variables:
  VLLM_VERSION: 0.11.0
open_files: 32768
imports:
  - torch
  - torch_npu
  - ray
  - vllm
  - vllm_ascend
  - verl.workers.megatron_workers
  - mindspeed.megatron_adaptor
  - mbridge
  - verl.trainer.main_ppo
verl: "0.6.0"
verl_additions: [actor_rollout_ref.rollout.rollout_data_parallel_size]
megatron: "0.12"
overrides:
  trainer.device: npu
server: vllm
