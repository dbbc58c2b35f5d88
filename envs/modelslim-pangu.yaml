extend: modelslim-npu
description: ModelSlim's branch for openPangu-Ultra-MoE, with the script that the guide runs
requires:
  cann: ">=8.1.rc1,<8.3"
image: quay.io/ascend/vllm-ascend:v0.9.1-dev

lock: modelslim-pangu.lock
released_before: "2026-03-01"
packages:
  - msmodelslim==8.2.1
  - transformers==4.48.2  # the script patches a function that later releases changed
  - accelerate<1.9
  - sentencepiece  # Pangu's tokenizer
  - numpy<2  # this and the next six: CANN's operator compiler
  - absl-py
  - attrs
  - decorator
  - ml-dtypes
  - scipy
  - tornado
  - pip  # this and the next two build the branch
  - setuptools<80
  - wheel
  - torch-npu
package_overrides: [torch==2.5.1, torch-npu==2.5.1.post1]

sources:
  msmodelslim:
    <<: &branch
      git: https://gitcode.com/Ascend/msit.git
      fetch: br_noncom_pangu_ultra_moe_8.1.RC1_POC_20251231
      ref: 80efed4f074f305bfb40faf07308547f83f66aa1
    # install.sh collects the compiled modules from CANN and ends in `pip install .`, which here leaves a wheel.
    build_command:
      - bash
      - -c
      - >-
        pip() { python -m pip wheel --no-deps --no-build-isolation --wheel-dir ../output .; }
        && export -f pip && cd msmodelslim && bash install.sh
  msit:  # the scripts and their prompts are not in the wheel
    <<: *branch
    install: path

variables:
  PYTORCH_NPU_ALLOC_CONF: expandable_segments:False
