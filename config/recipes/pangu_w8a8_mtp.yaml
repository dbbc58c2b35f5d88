extend: pangu_w8a8
description: openPangu-Ultra-MoE-718B quantized to W8A8 with its multi-token prediction layer, and served on 32 devices

quantize:
  mtp: quantize
