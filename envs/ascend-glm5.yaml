extend: ascend-deepseek-v32
description: verl 0.7.1 with vLLM 0.17, Megatron-Bridge and MindSpeed, patched for GLM-5
image: quay.io/ascend/cann:8.5.1-a3-ubuntu22.04-py3.11

lock: ascend-glm5.lock
released_before: "2026-04-02"
packages:
  - verl==0.7.1
  - math-verify  # the default reward for your own tables
  - datasets>=3  # verl gives these two no floor, and the resolver would go back years to keep another package new
  - wandb>=0.19
  - vllm==0.17.0
  - vllm-ascend==0.17.0rc1
  - setuptools>=77.0.3,<80
  - grpcio-tools==1.78.0  # vLLM's build compiles its gRPC interface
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
  - torch==2.9.0
  - torchvision==0.24.0
  - torchaudio==2.9.0
  - transformers==5.4.0
  - xgrammar>=0.1.30  # vllm-ascend's floor is above vLLM's pin
  - opencv-python-headless==4.11.0.86  # later ones need numpy 2, which vllm-ascend refuses
uninstall: [arctic-inference]

sources:
  mindspeed-rl:
    ref: refs/merge-requests/926/head  # the GLM-5 patches are not on master
  transformers:
    ref: 276f1402020831d949c2e1a80574a5603995de23  # v5.4.0
    patches: []
  vllm:
    ref: b31e9326a7d9394aab8c767f8ebe225c65594b60  # v0.17.0
    patches: []
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.17.0}
  vllm-ascend:
    ref: e20f0b1a0d2fdb1d86a15d55d70fe60a7a1b5a45  # v0.17.0rc1
    fetch: null
    patches:
      - path: ascend-glm5/vllm-ascend/keep-kv-b-proj.patch
    build_variables: {SETUPTOOLS_SCM_PRETEND_VERSION: 0.17.0rc1}
  megatron:
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/megatron-core/1d462bd37dac/glm5.patch}
  megatron-bridge:
    patches:
      - {source: mindspeed-rl, path: verl_npu/verl_npu/patch/megatron-bridge/7cabf71/glm5.patch}
  verl:
    ref: a35d251
    fetch: release/v0.7.1
    patches:
      - path: ascend-glm5/verl/dump-numpy-values.patch

variables:
  VLLM_VERSION: 0.17.0
verl: "0.7.1"
