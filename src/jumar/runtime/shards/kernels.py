"""The arithmetic, compiled for the host. Floats arrive as their bit patterns, since numpy has no BF16 or FP8.

Every kernel releases the GIL. Integer results are cast back at each step because numba widens to 64 bits,
which would halve the number of values in a vector register.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit
from numba.extending import overload
from numpy import float32, float64, int8, int32, int64, uint8, uint16, uint32, uint64
from numpy.typing import NDArray

_Function = TypeVar("_Function", bound=Callable[..., Any])

# No kernel allocates, and counting references to each row would cost more than converting a short one.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_SMALLEST_SCALE = float32(2.0**-23)
_SUMMED_AT_ONCE = 4096  # that many of the largest terms still fit 32 bits


def _compiled(function: _Function) -> _Function:
    try:
        return cast(_Function, njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # a read-only installation and home leave numba nowhere to cache
        return cast(_Function, njit(**_OPTIONS)(function))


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
def _from_f16(bits: Any) -> Any:
    magnitude = uint32(bits & uint16(0x7FFF))
    normal = _float(uint32(magnitude << uint32(13)) + uint32((127 - 15) << 23))
    value = normal if magnitude >= 0x400 else float32(int32(magnitude)) * float32(2.0**-24)
    return -value if bits & uint16(0x8000) else value


@_compiled
def _f16_peak(bits: Any) -> Any:
    return _from_f16(bits) if bits < 0x7C00 else float32(np.inf)


@_compiled
def largest_magnitude(values: NDArray[Any], sign_mask: Any) -> Any:
    """Without the sign bit, floats order like their bits, and infinity and NaN come last."""
    kind = values.dtype.type
    largest = kind(0)
    for i in range(values.size):
        largest = max(largest, kind(values[i] & sign_mask))
    return largest


# msmodelslim computes in the weight's own dtype, so both the scale and the quotient are rounded to that dtype before
# the quotient becomes an integer. The type of a value's bits tells its dtype: uint16 is BF16, int16 F16, uint32 F32.


def _for_each_dtype(bf16: Callable[..., Any], f16: Callable[..., Any], f32: Callable[..., Any]) -> Callable[..., Any]:
    """A function of `bits` and `x`, whose body is chosen while compiling."""

    def chosen(bits: Any, x: Any) -> Any: ...

    @overload(chosen, strict=False, jit_options=_OPTIONS)
    def _(bits: Any, x: Any) -> Any:
        return {"uint16": bf16, "int16": f16, "uint32": f32}[bits.name]

    return chosen


_peak = _for_each_dtype(
    lambda bits, row: _float(uint32(largest_magnitude(row, 0x7FFF)) << uint32(16)),
    lambda bits, row: _f16_peak(largest_magnitude(row, 0x7FFF)),
    lambda bits, row: _float(largest_magnitude(row, 0x7FFFFFFF)),
)
_narrowed = _for_each_dtype(
    lambda bits, x: _float(_round(x, 16)),
    lambda bits, x: (
        _float(_round(x, 13)) if abs(x) >= float32(2**-14) else np.rint(x * float32(2**24)) / float32(2**24)
    ),
    lambda bits, x: x,
)
_divided = _for_each_dtype(
    # Once rounded to BF16, the product with the inverse equals the quotient.
    lambda bits, scale: _float(uint32(bits) << uint32(16)) * (float32(1) / scale),
    lambda bits, scale: _from_f16(bits) / scale,
    lambda bits, scale: _float(bits) / scale,
)


@_compiled
def _quantize_part(weights: NDArray[Any], scale: Any, out: NDArray[int8]) -> tuple[Any, Any]:
    """Sums of squares are kept as integers, so that they do not depend on the width of a processor's vectors."""
    errors = values = int32(0)
    for c in range(weights.size):
        exact = _divided(weights[c], scale)
        whole = min(max(np.rint(_narrowed(weights[c], exact)), float32(-128)), float32(127))
        out[c] = int8(int32(whole))
        error, value = min(abs(exact - whole), float32(4)) * float32(128), exact * float32(2)
        errors, values = int32(errors + int32(error * error)), int32(values + int32(value * value + float32(0.5)))
    return errors, values


@_compiled
def quantize(
    weights: NDArray[Any],
    shapes: NDArray[int64],
    out: NDArray[int8],
    scales: NDArray[float32],
    squares: NDArray[float64],
) -> int:
    """Quantize matrices that lie end to end. Returns the first of them that is not finite, or -1."""
    start = row_number = 0
    for m in range(len(shapes)):
        for _ in range(shapes[m, 0]):
            end = start + shapes[m, 1]
            peak = _peak(weights[start], weights[start:end])
            if not peak < np.inf:
                return m
            scale = scales[row_number] = max(_narrowed(weights[start], peak / float32(127)), _SMALLEST_SCALE)
            for first in range(start, end, _SUMMED_AT_ONCE):
                last = min(first + _SUMMED_AT_ONCE, end)
                errors, values = _quantize_part(weights[first:last], scale, out[first:last])
                squares[m, 0] += float64(scale) * scale * errors / 128**2
                squares[m, 1] += float64(scale) * scale * values / 2**2
            start, row_number = end, row_number + 1
    return -1


@_compiled
def expand_fp8(
    codes: NDArray[uint8],
    shapes: NDArray[int64],
    scales: NDArray[float32],
    height: int,
    width: int,
    out: NDArray[uint16],
) -> None:
    """E4M3 to BF16. A row of `shapes` has a matrix's rows, its columns, and how far down its block it begins."""
    start = first_scale = 0
    for m in range(len(shapes)):
        rows, columns, below = shapes[m, 0], shapes[m, 1], shapes[m, 2]
        across = (columns + width - 1) // width
        for r in range(below, below + rows):
            for b in range(across):
                scale, end = scales[first_scale + r // height * across + b], start + min(width, columns - b * width)
                for c in range(uint64(start), uint64(end)):  # unsigned, or numba would check for negative indexes
                    magnitude = uint32(codes[c] & uint8(0x7F))
                    normal = _float(uint32(magnitude << uint32(20)) + uint32((127 - 7) << 23))
                    value = normal if magnitude >= 8 else float32(int32(magnitude)) * float32(2.0**-9)
                    sign = uint32(uint32(codes[c] & uint8(0x80)) << uint32(24))
                    out[c] = uint16(uint32(_round(value * scale, 16) ^ sign) >> uint32(16))
                start = end
        first_scale += (below + rows + height - 1) // height * across
