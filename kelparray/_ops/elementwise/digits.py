"""Functions of a number's parts: its factors, bits, mantissa, exponent and fraction."""

from __future__ import annotations

import math

import numpy as np

from ..._array import ArrayLike, Out, RealArray, fused
from ..._core import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    UINT8,
    Symbol,
    common_dtype,
    functions as fn,
    is_widened,
)
from ..ufuncs import UnaryPair
from .numpy import as_real_float
from .primitives import KERNELS, binary, unary

__all__ = [
    "bitwise_count", "fix", "float_power", "frexp", "gcd", "lcm", "ldexp", "logaddexp2", "modf",
    "spacing",
]  # fmt: skip

_FAR = 2**14  # An exponent that takes any float to zero or infinity.


@fused
def _bitwise_count(x: Symbol) -> Symbol:
    return fn.popcount(x).astype(UINT8)


@fused
def _float_power(x1: Symbol, x2: Symbol) -> Symbol:
    dtype = np.result_type(common_dtype(x1, x2), FLOAT64)
    return fn.pow(x1.astype(dtype), x2.astype(dtype))


@fused
def _frexp(x: Symbol) -> tuple[Symbol, Symbol]:
    (x,) = as_real_float("frexp", x)
    ordinary = fn.isfinite(x) & (x != 0)
    exponent = fn.where(ordinary, fn.ilogb(fn.where(ordinary, x, 1)) + 1, 0)
    return fn.ldexp(x, -exponent), exponent


@fused
def _ldexp(x: Symbol, exponent: Symbol) -> Symbol:
    if not np.can_cast(exponent.dtype, INT64):
        raise TypeError(
            f"ldexp: the exponent must be an integer within int64, not {exponent.dtype}."
        )
    wide = exponent.astype(np.result_type(exponent.dtype, INT32))
    return fn.ldexp(as_real_float("ldexp", x)[0], fn.minimum(fn.maximum(wide, -_FAR), _FAR))


@fused
def _modf(x: Symbol) -> tuple[Symbol, Symbol]:
    (x,) = as_real_float("modf", x)
    whole = fn.trunc(x)
    rest = fn.where(fn.signbit(x), -(whole - x), x - whole)  # A zero keeps the sign of x.
    return fn.where(fn.isinf(x), fn.copysign(0, x), rest), whole


@fused
def _spacing(x: Symbol) -> Symbol:
    (x,) = as_real_float("spacing", x)
    # For float16 alone, NumPy's step is always upwards.
    away = math.inf if x.dtype == FLOAT16 else fn.where(x < 0, -math.inf, math.inf)
    if is_widened(x.dtype):  # Converting rounds it.
        step = fn.NARROW_NEXTAFTER[x.dtype.name](x, away).astype(FLOAT32).astype(x.dtype) - x
    else:
        step = fn.nextafter(x, away) - x
    return fn.where(fn.isinf(x), math.nan, step)


bitwise_count = unary(
    "bitwise_count", "How many bits are set in each integer's absolute value.", _bitwise_count
)
float_power = binary("float_power", "`x1 ** x2` in double precision.", _float_power)
frexp = UnaryPair._of(
    "frexp", _frexp, "The mantissa, from 0.5 up to 1 in size, and exponent of each element."
)
gcd = binary("gcd", "The greatest common divisor, element by element.")
lcm = binary("lcm", "The least common multiple, element by element.")
ldexp = binary("ldexp", "`x1 * 2**x2` for integers `x2`, element by element.", _ldexp)
logaddexp2 = binary("logaddexp2", "`log2(2**x1 + 2**x2)` without overflow, element by element.")
modf = UnaryPair._of("modf", _modf, "The fraction and whole part of each element, with its sign.")
spacing = unary("spacing", "The step from each element to the next float outwards.", _spacing)


def fix(x: ArrayLike, out: Out = None) -> RealArray:
    """Each element rounded towards zero."""
    return KERNELS["trunc"](x, out=out)
