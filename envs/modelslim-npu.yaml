description: The released ModelSlim on an NPU host, for calibrated W8A8
accelerator: npu
python: ">=3.10,<3.12"
requires:
  cann: ">=8.5"
image: quay.io/ascend/cann:9.0.0-a3-ubuntu22.04-py3.11

lock: modelslim-npu.lock
packages:
  - msmodelslim==26.1.0
  - transformers==4.57.6  # from 5 on, experts are stacked tensors, which ModelSlim passes over
  - numpy<2  # this and the next six: CANN's operator compiler
  - absl-py
  - attrs
  - decorator
  - ml-dtypes
  - setuptools<80
  - tornado
  - torch-npu
package_overrides: [torch==2.9.0, torch-npu==2.9.0]
imports: [torch, torch_npu, transformers, msmodelslim]
