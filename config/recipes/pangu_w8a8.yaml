extend: pangu_bf16
description: openPangu-Ultra-MoE-718B quantized to W8A8 and served on 32 devices

quantize:
  mtp: drop

serve:
  nodes: 4
