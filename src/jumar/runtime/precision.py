"""The floating-point type that this processor multiplies fastest."""

import torch


def fast_dtype(wanted: torch.dtype = torch.bfloat16) -> torch.dtype:
    """Native BF16 is several times faster than float32; emulated, it is several times slower."""
    native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16", "bf16")))
    return wanted if native and wanted == torch.bfloat16 else torch.float32
