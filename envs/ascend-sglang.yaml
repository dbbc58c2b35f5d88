description: verl 0.8 with SGLang 0.5.10, FSDP, Megatron 0.16 and MindSpeed
accelerator: npu
python: ">=3.10,<3.12"
requires:
  cann: ">=8.5.0"
  driver: ">=25.5.0"
  libraries: [libnuma.so.1]
  programs: [gcc, g++, make]
image: quay.io/ascend/cann:8.5.0-a3-ubuntu22.04-py3.11
image_setup:
  - apt-get update && apt-get install -y --no-install-recommends git g++ make libnuma-dev

lock: ascend-sglang.lock
released_before: "2026-06-10"
packages:
  - verl==0.8.0
  - math-verify  # the default reward for your own tables
  - datasets>=3  # verl gives these two no floor, and the resolver would go back years to keep another package new
  - wandb>=0.19
  - sglang==0.5.10
  - torch-npu==2.8.0.post2
  - triton
  - cmake>=3.26,<4
  - setuptools>=77.0.3,<80
  - setuptools-scm>=8
  - wheel
  - pip  # sgl-kernel-npu's build script calls it
  - cachetools
  - click==8.2.1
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
package_overrides:
  - torch==2.8.0
  - torchvision==0.23.0
  - triton==3.5.0 ; platform_machine == 'aarch64'  # triton-ascend 3.2.1 writes itself over these two
  - triton==3.2.0 ; platform_machine == 'x86_64'
# verl's guide removes timm, and SGLang asks for the others only on CUDA.
uninstall: [timm, apache-tvm-ffi, torchaudio, torchcodec]
vendor_packages: [triton-ascend==3.2.1]

sources:
  sglang:
    pypi: sglang==0.5.10
  sgl-kernel-npu:
    git: https://github.com/sgl-project/sgl-kernel-npu.git
    ref: "2026.02.01"
    recursive: true
    build_command: [bash, build.sh]  # sgl_kernel_npu, deep_ep and torch_memory_saver, for A3
  megatron:
    git: https://github.com/NVIDIA/Megatron-LM.git
    ref: core_r0.16.0
    install: path  # the wheel lacks megatron.training, which MindSpeed patches
  mindspeed:
    git: https://gitcode.com/Ascend/MindSpeed.git
    ref: core_r0.16.0
    install: path  # it compiles its operators from the source tree at first use
  verl:
    git: https://github.com/verl-project/verl.git
    ref: 7aed6b230776f963fa09509c10d9c3a767d1102c  # v0.8.0
    recursive: true

search_paths:
  PYTHONPATH: ["{site_packages}/deep_ep"]  # deep_ep imports its compiled half as a top-level module
open_files: 32768
imports:
  - torch
  - torch_npu
  - ray
  - sglang
  - sgl_kernel_npu
  - deep_ep
  - mindspeed.megatron_adaptor
  - mbridge
  - verl.trainer.main_ppo
verl: "0.8.0"
megatron: "0.16"
overrides:
  trainer.device: npu
