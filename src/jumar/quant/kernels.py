"""The arithmetic, compiled for the host. Floats arrive as their bit patterns, since numpy has no BF16 or FP8.

Every kernel releases the GIL. Integer results are cast back at each step because numba widens to 64 bits,
which would halve the number of values in a vector register.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numpy import float32, int8, int32, uint8, uint16, uint32
from numpy.typing import NDArray

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SMALLEST_SCALE = float32(2.0**-23)


def _compiled(function: _Function) -> _Function:
    try:
        return cast(_Function, njit(nogil=True, error_model="numpy", cache=True)(function))
    except RuntimeError:  # a read-only installation and home leave numba nowhere to cache
        return cast(_Function, njit(nogil=True, error_model="numpy")(function))


@_compiled
def _float(bits: Any) -> Any:
    return uint32(bits).view(float32)


@_compiled
def _round(value: Any, dropped: int) -> Any:
    """The bits of a finite float32 with its lowest `dropped` bits rounded away, ties to even."""
    bits = float32(value).view(uint32)
    odd = uint32(bits >> uint32(dropped)) & uint32(1)
    return uint32(bits + uint32((1 << (dropped - 1)) - 1) + odd) & uint32(0xFFFFFFFF - ((1 << dropped) - 1))


@_compiled
def _saturate(quotient: Any) -> Any:
    return int8(int32(min(max(np.rint(quotient), float32(-128)), float32(127))))


@_compiled
def _from_f16(bits: Any) -> Any:
    magnitude = uint32(bits & uint16(0x7FFF))
    normal = _float(uint32(magnitude << uint32(13)) + uint32((127 - 15) << 23))
    value = normal if magnitude >= 0x400 else float32(int32(magnitude)) * float32(2.0**-24)
    return -value if bits & uint16(0x8000) else value


@_compiled
def largest_magnitude(values: NDArray[Any], sign_mask: Any) -> Any:
    """Without the sign bit, floats order like their bits, and infinity and NaN come last."""
    kind = values.dtype.type
    largest = kind(0)
    for i in range(values.size):
        largest = max(largest, kind(values[i] & sign_mask))
    return largest


# msmodelslim computes in the weight's own dtype, so both the scale and the quotient are rounded to that dtype before
# the quotient becomes an integer. Each quantizer returns whether all weights were finite.


@_compiled
def quantize_bf16(weights: NDArray[uint16], out: NDArray[int8], scales: NDArray[float32]) -> bool:
    for r in range(weights.shape[0]):
        row, quantized = weights[r], out[r]
        peak = largest_magnitude(row, uint16(0x7FFF))
        if peak >= 0x7F80:
            return False
        scales[r] = max(_float(_round(_float(uint32(peak) << uint32(16)) / float32(127), 16)), _SMALLEST_SCALE)
        inverse = float32(1) / scales[r]  # after rounding to BF16, the product equals the quotient
        for c in range(row.size):
            quantized[c] = _saturate(_float(_round(_float(uint32(row[c]) << uint32(16)) * inverse, 16)))
    return True


@_compiled
def quantize_f16(weights: NDArray[uint16], out: NDArray[int8], scales: NDArray[float32]) -> bool:
    for r in range(weights.shape[0]):
        row, quantized = weights[r], out[r]
        peak = largest_magnitude(row, uint16(0x7FFF))
        if peak >= 0x7C00:
            return False
        exact = _from_f16(peak) / float32(127)
        subnormal = np.rint(exact * float32(2.0**24)) * float32(2.0**-24)
        scale = scales[r] = max(_float(_round(exact, 13)) if exact >= 2.0**-14 else subnormal, _SMALLEST_SCALE)
        for c in range(row.size):
            quantized[c] = _saturate(_float(_round(_from_f16(row[c]) / scale, 13)))
    return True


@_compiled
def quantize_f32(weights: NDArray[uint32], out: NDArray[int8], scales: NDArray[float32]) -> bool:
    for r in range(weights.shape[0]):
        row, quantized = weights[r], out[r]
        peak = largest_magnitude(row, uint32(0x7FFFFFFF))
        if peak >= 0x7F800000:
            return False
        scale = scales[r] = max(_float(peak) / float32(127), _SMALLEST_SCALE)
        for c in range(row.size):
            quantized[c] = _saturate(_float(row[c]) / scale)
    return True


@_compiled
def expand_fp8(weights: NDArray[uint8], scales: NDArray[float32], width: int, out: NDArray[uint16]) -> None:
    """E4M3 to BF16. `scales` has a row for each row of weights, and a column for each `width` columns."""
    for r in range(weights.shape[0]):
        for b in range(scales.shape[1]):
            scale = scales[r, b]
            block, expanded = weights[r, b * width : (b + 1) * width], out[r, b * width : (b + 1) * width]
            for c in range(block.size):
                magnitude = uint32(block[c] & uint8(0x7F))
                normal = _float(uint32(magnitude << uint32(20)) + uint32((127 - 7) << 23))
                value = normal if magnitude >= 8 else float32(int32(magnitude)) * float32(2.0**-9)
                sign = uint32(uint32(block[c] & uint8(0x80)) << uint32(24))
                expanded[c] = uint16(uint32(_round(value * scale, 16) ^ sign) >> uint32(16))
