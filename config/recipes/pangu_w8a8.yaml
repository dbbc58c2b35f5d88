extend: pangu_bf16
description: openPangu-Ultra-MoE-718B quantized to W8A8 and served on 32 devices

quantize:
  # The guide's script, which smooths the weights and calibrates attention. `dynamic` needs neither data nor an NPU.
  method: calibrated
  mtp: drop
  calibration:
    stack: modelslim-pangu
    script: msit/msmodelslim/example/Pangu/quant_pangu_ultra_moe_w8a8.py
    arguments: [--dynamic]

serve:
  nodes: 4
