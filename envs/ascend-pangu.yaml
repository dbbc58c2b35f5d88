description: vLLM 0.9.2 with openPangu's own vllm-ascend files, for serving only
accelerator: npu
python: ">=3.10,<3.12"
requires:
  cann: ">=8.1.rc1,<8.3"
  driver: ">=24.1.rc1"
  libraries: [libnuma.so.1]
  programs: [gcc, g++, make]
image: quay.io/ascend/vllm-ascend:v0.9.1-dev
image_setup:
  - apt-get update && apt-get install -y --no-install-recommends git g++ make libnuma-dev
image_packages: true

lock: ascend-pangu.lock
released_before: "2025-09-05"
packages:
  - vllm==0.9.2
  - vllm-ascend==0.9.2rc1
  - pybase64==1.4.1
  - xxhash  # for a conversion on the hosts
  - setuptools>=77.0.3,<80
  - absl-py  # this and the next two: CANN's operator compiler
  - ml-dtypes
  - tornado
package_overrides:
  - torch==2.5.1
  - torch-npu==2.5.1.post1
  - torchvision==0.20.1
  - torchaudio==2.5.1

sources:
  openpangu:
    git: https://gitcode.com/ascend-tribe/openpangu-ultra-moe-718b-model.git
    ref: main
    install: none
  vllm:
    pypi: vllm==0.9.2
    build_variables:
      VLLM_TARGET_DEVICE: empty
      SETUPTOOLS_SCM_PRETEND_VERSION: 0.9.2
      TORCH_DEVICE_BACKEND_AUTOLOAD: "0"  # the build imports torch, which would load the NPU driver
  vllm-ascend:
    git: https://github.com/vllm-project/vllm-ascend.git
    ref: v0.9.2rc1
    overlays:
      - {source: openpangu, path: inference/vllm_ascend, to: vllm_ascend}
    build_variables: {COMPILE_CUSTOM_KERNELS: "1", SETUPTOOLS_SCM_PRETEND_VERSION: 0.9.2rc1}

variables:
  VLLM_VERSION: 0.9.2
imports: [torch, torch_npu, vllm, vllm_ascend]
server: vllm
