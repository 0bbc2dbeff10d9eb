"""Element-wise functions. Their primitives are in `_core/functions.py`."""

from __future__ import annotations

from typing import Unpack

from ..._array import ArrayLike, Out, RealArray
from ..ufuncs import Binary, Options
from .primitives import (
    KERNELS,
    binary,
    clipped,
    comparison,
    complex_part,
    power,
    rounded,
    unary,
    whole_power,
)

__all__ = [
    "abs", "acos", "acosh", "add", "asin", "asinh", "atan", "atan2", "atanh", "bitwise_and",
    "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor",
    "ceil", "clip", "conj", "copysign", "cos", "cosh", "divide", "equal", "erf", "exp", "expm1",
    "floor", "floor_divide", "greater", "greater_equal", "hypot", "imag", "isfinite", "isinf",
    "isnan", "less", "less_equal", "log", "log10", "log1p", "log2", "logaddexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "maximum", "minimum", "multiply", "negative",
    "nextafter", "not_equal", "positive", "pow", "real", "reciprocal", "remainder", "round", "sign",
    "signbit", "sin", "sinh", "sqrt", "square", "subtract", "tan", "tanh", "trunc",
]  # fmt: skip

abs = unary("abs", "The absolute value of each element.")
acos = unary("acos", "The inverse cosine of each element.")
acosh = unary("acosh", "The inverse hyperbolic cosine of each element.")
add = binary("add", "`x1 + x2`, element by element.")
asin = unary("asin", "The inverse sine of each element.")
asinh = unary("asinh", "The inverse hyperbolic sine of each element.")
atan = unary("atan", "The inverse tangent of each element.")
atan2 = binary("atan2", "The angle of the point (x2, x1), element by element.")
atanh = unary("atanh", "The inverse hyperbolic tangent of each element.")
bitwise_and = binary("bitwise_and", "`x1 & x2`, element by element.")
bitwise_invert = unary("bitwise_invert", "The bitwise NOT of each element.")
bitwise_left_shift = binary("bitwise_left_shift", "`x1 << x2`, element by element.")
bitwise_or = binary("bitwise_or", "`x1 | x2`, element by element.")
bitwise_right_shift = binary("bitwise_right_shift", "`x1 >> x2`, element by element.")
bitwise_xor = binary("bitwise_xor", "`x1 ^ x2`, element by element.")
ceil = unary("ceil", "The nearest whole number at or above each element.")
conj = unary("conj", "The complex conjugate of each element.")
copysign = binary("copysign", "The size of `x1` with the sign of `x2`, element by element.")
cos = unary("cos", "The cosine of each element.")
cosh = unary("cosh", "The hyperbolic cosine of each element.")
divide = binary("divide", "`x1 / x2`, element by element.")
equal = comparison("equal", "`x1 == x2`, element by element.")
exp = unary("exp", "The exponential of each element.")
expm1 = unary("expm1", "`exp(x) - 1`, accurate near zero, for each element.")
floor = unary("floor", "The nearest whole number at or below each element.")
floor_divide = binary("floor_divide", "`x1 // x2`, element by element.")
greater = comparison("greater", "`x1 > x2`, element by element.")
greater_equal = comparison("greater_equal", "`x1 >= x2`, element by element.")
hypot = binary("hypot", "`sqrt(x1**2 + x2**2)` without overflow, element by element.")
isfinite = unary("isfinite", "A test for neither infinity nor NaN for each element.")
isinf = unary("isinf", "A test for infinity for each element.")
isnan = unary("isnan", "A test for NaN for each element.")
less = comparison("less", "`x1 < x2`, element by element.")
less_equal = comparison("less_equal", "`x1 <= x2`, element by element.")
log = unary("log", "The natural logarithm of each element.")
log10 = unary("log10", "The base-10 logarithm of each element.")
log1p = unary("log1p", "`log(1 + x)`, accurate near zero, for each element.")
log2 = unary("log2", "The base-2 logarithm of each element.")
logaddexp = binary("logaddexp", "`log(exp(x1) + exp(x2))` without overflow, element by element.")
logical_and = binary("logical_and", "Whether both are true, element by element.")
logical_not = unary("logical_not", "The logical NOT of each element.")
logical_or = binary("logical_or", "Whether either is true, element by element.")
logical_xor = binary("logical_xor", "Whether exactly one is true, element by element.")
maximum = binary("maximum", "The larger value, or NaN if either is, element by element.")
minimum = binary("minimum", "The smaller value, or NaN if either is, element by element.")
multiply = binary("multiply", "`x1 * x2`, element by element.")
negative = unary("negative", "The negation of each element.")
nextafter = binary("nextafter", "The next float after `x1` towards `x2`, element by element.")
not_equal = comparison("not_equal", "`x1 != x2`, element by element.")
positive = unary("positive", "A copy of each element.")
pow = Binary._of("pow", power, "`x1 ** x2`, element by element.", whole_power)
reciprocal = unary("reciprocal", "The reciprocal of each element.")
remainder = binary("remainder", "`x1 % x2`, with the sign of `x2`, element by element.")
sign = unary("sign", "The sign of each element.")
signbit = unary("signbit", "The sign bit of each element.")
sin = unary("sin", "The sine of each element.")
sinh = unary("sinh", "The hyperbolic sine of each element.")
sqrt = unary("sqrt", "The square root of each element.")
square = unary("square", "The square of each element.")
subtract = binary("subtract", "`x1 - x2`, element by element.")
tan = unary("tan", "The tangent of each element.")
tanh = unary("tanh", "The hyperbolic tangent of each element.")
trunc = unary("trunc", "The whole part of each element.")


def clip(
    a: ArrayLike,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Out = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    **options: Unpack[Options],
) -> RealArray:
    """Each element raised to `min` and then lowered to `max`, which NumPy calls a_min and a_max.

    A bound of None is left out.

    >>> ka.clip(ka.arange(5), 1, 3).tolist()
    [1, 1, 2, 3, 3]
    """
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: a bound was given twice. a_min is min, and a_max is max.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if not options:
        return clipped(a, low, high, out)
    if high is None:
        return positive(a, out, **options) if low is None else maximum(a, low, out, **options)
    return minimum(a if low is None else clipped(a, low, None, None), high, out, **options)


def erf(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The error function of each element."""
    return KERNELS["erf"](x, out=out)


def imag(val: ArrayLike) -> RealArray:
    """A view of the imaginary parts; read-only zeros if `val` is not complex."""
    return complex_part(val, 1)


def real(val: ArrayLike) -> RealArray:
    """A view of the real parts; `val` itself if it is not complex."""
    return complex_part(val, 0)


def round(a: ArrayLike, decimals: int = 0, out: Out = None) -> RealArray:
    """Each element rounded to that many decimals; a half goes to the even neighbour."""
    return rounded(a, decimals, out)
