"""Quantised tensors, and the products of them.

A product whose result is scaled anyway is summed in float32, which every device is fastest at. That
is exact up to 2**24, and beyond it rounds far below a quantum.
"""

from collections.abc import Mapping
from typing import Any, Literal

import kelparray as ka

from ..._array import RealArray, fused, fused_reduce
from ..._core import FLOAT32, INT32, UINT8, DType, Symbol, functions as fn, is_integer
from .._dtypes import CODES, HOLDERS, NARROW, dtype_of
from .._table import Fixed, Flag, Operand, Setting, operator
from .casts import rounded
from .convolution import conv
from .shared import lined_up, padded, part, wide
from .windows import at_most_3d


def spread(x: RealArray, factor: Operand | None, axis: int, block: int = 0) -> Operand | None:
    """A scale or a zero point that broadcasts with `x`: one, one for each slice, or each block."""
    if not isinstance(factor, RealArray):
        return factor
    if factor.size == 1:
        return factor.reshape(())
    if block:
        return part(ka.repeat(factor, block, axis), axis, slice(x.shape[axis]))
    return lined_up(factor, axis, x.ndim) if factor.ndim == 1 else factor


@fused
def _quantise(
    x: Symbol, scale: Symbol, zero: Symbol | None, *, code: int, saturate: bool, precision: DType
) -> Symbol:
    dtype = HOLDERS[code]
    y = wide((x.astype(precision) / scale.astype(precision)).astype(precision))
    if not is_integer(dtype):
        y = y if zero is None else y + zero
        return rounded(y.astype(FLOAT32), NARROW[code], saturate).astype(dtype)
    limits = NARROW[code][2:4] if code in NARROW else (ka.iinfo(dtype).min, ka.iinfo(dtype).max)
    y = fn.rint(y) if zero is None else fn.rint(y) + zero.astype(y.dtype)
    return fn.minimum(fn.maximum(y, limits[0]), limits[1]).astype(dtype)


@fused
def centred(x: Symbol, zero: Symbol | None, scale: Symbol | None = None, *, dtype: DType) -> Symbol:
    """`(x - zero) * scale` in a given dtype."""
    working = dtype if is_integer(dtype) else FLOAT32
    y = x.astype(working) if zero is None else x.astype(working) - zero.astype(working)
    return (y if scale is None else y * scale).astype(dtype)


def _known_target(attributes: Mapping[str, Any]) -> str | None:
    code = attributes.get("output_dtype", 0)
    sound = not code or code not in HOLDERS or is_integer(HOLDERS[code]) or code in NARROW
    return None if sound and code != CODES["float8_e8m0fnu"] else f"with output_dtype={code}"


@operator("QuantizeLinear", "com.microsoft.QuantizeLinear", check=_known_target)
def quantise(
    x: RealArray,
    scale: Setting,
    zero: Setting | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: Flag = 1,
) -> RealArray:
    """`x / scale + zero`, rounded and saturated."""
    code = output_dtype or CODES[(UINT8 if zero is None else zero.dtype).name]
    division = dtype_of(precision) if precision else scale.dtype
    return _quantise.raw(
        *(x, *(spread(x, y, axis, block_size) for y in (scale, zero))),
        code=code,
        saturate=bool(saturate),
        precision=FLOAT32 if is_integer(division) else division,
    )


@operator("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantise(
    x: Fixed,
    scale: Setting,
    zero: Setting | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> RealArray:
    """`(x - zero) * scale`."""
    factors = (spread(x, y, axis, block_size) for y in (zero, scale))
    return centred(x, *factors, dtype=dtype_of(output_dtype) if output_dtype else scale.dtype)


@fused_reduce
def _range_of(x: Symbol) -> tuple[Symbol, Symbol]:
    low, high = fn.minimum(fn.over("min", x), 0), fn.maximum(fn.over("max", x), 0)
    scale = fn.where(high == low, 1, (high - low) / 255)
    return scale, fn.rint(fn.minimum(-low / scale, 255)).astype(UINT8)


@operator("DynamicQuantizeLinear", gives=3)
def dynamic_quantise(x: RealArray) -> tuple[RealArray, ...]:
    """`x` as bytes that span its range and zero; the scale; the zero point."""
    values = x if x.size else ka.zeros(1, x.dtype)
    scale, zero = _range_of.raw(values, axes=tuple(range(values.ndim)))
    return quantise(x, scale, zero), scale, zero


def integer_product(
    a: RealArray, b: RealArray, a_zero: Operand | None, b_zero: Operand | None, dtype: DType
) -> RealArray:
    """The product of two matrices less their zero points, which may be for rows and for columns."""
    left = centred(a, spread(a, a_zero, -min(a.ndim, 2)), dtype=dtype)
    return left @ centred(b, spread(b, b_zero, -1), dtype=dtype)


@operator("MatMulInteger")
def matmul_integer(
    a: RealArray, b: RealArray, a_zero: Setting | None = None, b_zero: Setting | None = None
) -> RealArray:
    """The exact product."""
    return integer_product(a, b, a_zero, b_zero, INT32)


@operator("_MatMulIntegerAsFloat")
def matmul_integer_as_float(
    a: RealArray, b: RealArray, a_zero: Setting | None = None, b_zero: Setting | None = None
) -> RealArray:
    """MatMulInteger and the Cast after it."""
    return integer_product(a, b, a_zero, b_zero, FLOAT32)


def as_float(x: Operand) -> Any:
    """A scale in float32."""
    return x.astype(FLOAT32) if x.dtype != FLOAT32 else x


@operator("QLinearMatMul")
def quantised_matmul(
    a: RealArray,
    a_scale: Setting,
    a_zero: Setting,
    b: RealArray,
    b_scale: Setting,
    b_zero: Setting,
    y_scale: Setting,
    y_zero: Setting,
) -> RealArray:
    """A product of quantised matrices, quantised."""
    total = integer_product(a, b, a_zero, b_zero, FLOAT32)
    rows: Any = spread(total, as_float(a_scale), -min(total.ndim, 2))
    scale = rows * spread(total, as_float(b_scale), -1)
    return quantise(total * scale, as_float(y_scale), y_zero, axis=-min(total.ndim, 2))


def _factors(
    x: RealArray, w: RealArray, x_zero: Operand | None, w_zero: Operand | None, dtype: DType
) -> tuple[RealArray, RealArray]:
    filters = centred(w, spread(w, w_zero, 0), dtype=dtype)
    return centred(x, spread(x, x_zero, 1), dtype=dtype), filters


@operator("ConvInteger", passes_to=conv, check=at_most_3d)
def conv_integer(
    x: RealArray,
    w: RealArray,
    x_zero: Setting | None = None,
    w_zero: Setting | None = None,
    **settings: Any,
) -> RealArray:
    """The exact convolution."""
    return conv(*_factors(x, w, x_zero, w_zero, INT32), **settings)


@operator("_ConvIntegerAsFloat")
def conv_integer_as_float(
    x: RealArray,
    w: RealArray,
    x_zero: Setting | None = None,
    w_zero: Setting | None = None,
    **settings: Any,
) -> RealArray:
    """ConvInteger and the Cast after it."""
    return conv(*_factors(x, w, x_zero, w_zero, FLOAT32), **settings)


@operator("QLinearConv", passes_to=conv, check=at_most_3d)
def quantised_conv(
    x: RealArray,
    x_scale: Setting,
    x_zero: Setting,
    w: RealArray,
    w_scale: Setting,
    w_zero: Setting,
    y_scale: Setting,
    y_zero: Setting,
    bias: RealArray | None = None,
    **settings: Any,
) -> RealArray:
    """A convolution of quantised tensors, quantised."""
    shift = None if bias is None else bias.astype(FLOAT32)
    total = conv(*_factors(x, w, x_zero, w_zero, FLOAT32), shift, **settings)
    scale: Any = spread(total, w_scale, 1)
    return quantise(total * (scale * spread(total, x_scale, 1)), y_scale, y_zero)


def _grouping(bits: int | None, radix: int | None, group_size: int | None) -> tuple[int, int, int]:
    """The radix, the digits in a group, and the bits that a group takes."""
    radix, digits = (2**bits, 1) if bits else (radix or 0, group_size or 0)
    return radix, digits, (radix**digits - 1).bit_length()


def _sound_grouping(attributes: Mapping[str, Any]) -> str | None:
    bits, radix, digits = (attributes.get(key, 0) for key in ("bits", "radix", "group_size"))
    grouped = not bits and 2 <= radix <= 256 and 1 <= digits < 64 and radix**digits < 2**63
    return None if grouped or (1 <= bits <= 8 and not radix) else "with these bits or this radix"


def _powers(base: int, count: int) -> RealArray:
    return ka.pow(base, ka.arange(count))


def _as_numbers(digits: RealArray, base: int, count: int) -> RealArray:
    """Each `count` digits of the last axis as one number, the least first."""
    numbers = -(-digits.shape[-1] // count)
    whole = padded(digits, [(0, numbers * count - digits.shape[-1])])
    return (whole.reshape(*digits.shape[:-1], numbers, count) * _powers(base, count)).sum(-1)


def _as_digits(numbers: RealArray, base: int, count: int) -> RealArray:
    digits = numbers.astype(ka.int64)[..., None] // _powers(base, count) % base
    return digits.reshape(*numbers.shape[:-1], numbers.shape[-1] * count)


@operator("Pack", check=_sound_grouping)
def pack(
    x: RealArray,
    *,
    axis: int = -1,
    bits: int | None = None,
    group_size: int | None = None,
    output_type: Literal[2, 12] = 2,
    radix: int | None = None,
) -> RealArray:
    """Small codes packed into words."""
    base, digits, width = _grouping(bits, radix, group_size)
    stream = _as_digits(_as_numbers(ka.moveaxis(x, axis, -1), base, digits), 2, width)
    dtype = HOLDERS[output_type]
    return ka.moveaxis(_as_numbers(stream, 2, 8 * dtype.itemsize).astype(dtype), -1, axis)


@operator("Unpack", check=_sound_grouping)
def unpack(
    x: RealArray,
    count: int,
    *,
    axis: int = -1,
    bits: int | None = None,
    group_size: int | None = None,
    radix: int | None = None,
) -> RealArray:
    """The first `count` codes that words hold."""
    base, digits, width = _grouping(bits, radix, group_size)
    stream = _as_digits(ka.moveaxis(x, axis, -1), 2, 8 * x.itemsize)
    codes = _as_digits(_as_numbers(stream, 2, width), base, digits)
    return ka.moveaxis(codes[..., :count].astype(UINT8), -1, axis)
