description: The released ModelSlim on CPU, for calibrated W8A8 of small models
accelerator: cpu
python: ">=3.11,<3.13"  # its compiled modules stop at 3.12
lock: modelslim-cpu.lock
packages:
  - torch==2.13.0+cpu
  - msmodelslim==26.1.0
  - transformers==4.57.6  # from 5 on, experts are stacked tensors, which ModelSlim passes over
imports: [torch, transformers, msmodelslim]
