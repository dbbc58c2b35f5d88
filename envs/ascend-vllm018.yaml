description: verl 0.8 with vLLM 0.18 and FSDP
accelerator: npu
python: ">=3.10,<3.12"
requires:
  cann: "==9.0.*"
  driver: ">=26.0.rc1"
  libraries: [libnuma.so.1]
  programs: [gcc, g++, make]
image: quay.io/ascend/cann:9.0.0-a3-ubuntu22.04-py3.11
image_setup:
  - apt-get update && apt-get install -y --no-install-recommends git g++ make libnuma-dev

lock: ascend-vllm018.lock
released_before: "2026-06-15"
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
  - absl-py  # this and the next two: CANN's operator compiler
  - ml-dtypes
  - tornado
package_overrides:
  - torch==2.9.0
  - torch-npu==2.9.0.post2
  - torchvision==0.24.0
  - torchaudio==2.9.0
  - transformers==5.3.0
  - opencv-python-headless==4.11.0.86  # later ones need numpy 2, which vllm-ascend refuses
  - triton==3.5.0 ; platform_machine == 'aarch64'  # triton-ascend 3.2.1 writes itself over these two
  - triton==3.2.0 ; platform_machine == 'x86_64'
uninstall: [arctic-inference]  # only for suffix decoding, and its build fetches a CUDA torch
vendor_packages: [triton-ascend==3.2.1]

sources:
  vllm:
    git: https://github.com/vllm-project/vllm.git
    ref: bcf2be96120005e9aea171927f85055a6a5c0cf6  # v0.18.0
    build_variables:
      VLLM_TARGET_DEVICE: empty
      SETUPTOOLS_SCM_PRETEND_VERSION: 0.18.0
      TORCH_DEVICE_BACKEND_AUTOLOAD: "0"  # the build imports torch, which would load the NPU driver
  vllm-ascend:
    git: https://github.com/vllm-project/vllm-ascend.git
    ref: e18643f8a4d5bd9990727654318ad069ea0b56e2  # v0.18.0
    recursive: true
    build_variables: {COMPILE_CUSTOM_KERNELS: "1", SETUPTOOLS_SCM_PRETEND_VERSION: 0.18.0}
  verl:
    git: https://github.com/verl-project/verl.git
    ref: 7aed6b230776f963fa09509c10d9c3a767d1102c  # v0.8.0
    recursive: true

variables:
  VLLM_VERSION: 0.18.0
open_files: 32768
imports: [torch, torch_npu, ray, vllm, vllm_ascend, verl.trainer.main_ppo]
verl: "0.8.0"
overrides:
  trainer.device: npu
server: vllm
