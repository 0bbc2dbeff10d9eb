"""Element-wise functions. Their primitives are in `_core/functions.py`."""

from __future__ import annotations

from ..._array import ArrayLike, Out, RealArray
from .primitives import KERNELS, clipped, compare, complex_part, power, rounded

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


def abs(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The absolute value of each element."""
    return KERNELS["abs"](x, out=out)


def acos(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The inverse cosine of each element."""
    return KERNELS["acos"](x, out=out)


def acosh(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The inverse hyperbolic cosine of each element."""
    return KERNELS["acosh"](x, out=out)


def add(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 + x2`, element by element.

    >>> x = ka.arange(3)
    >>> ka.add(x, 10, out=x).tolist()
    [10, 11, 12]
    """
    return KERNELS["add"].of_two(x1, x2, out)


def asin(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The inverse sine of each element."""
    return KERNELS["asin"](x, out=out)


def asinh(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The inverse hyperbolic sine of each element."""
    return KERNELS["asinh"](x, out=out)


def atan(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The inverse tangent of each element."""
    return KERNELS["atan"](x, out=out)


def atan2(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """The angle of the point (x2, x1), element by element."""
    return KERNELS["atan2"].of_two(x1, x2, out)


def atanh(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The inverse hyperbolic tangent of each element."""
    return KERNELS["atanh"](x, out=out)


def bitwise_and(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 & x2`, element by element."""
    return KERNELS["bitwise_and"].of_two(x1, x2, out)


def bitwise_invert(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The bitwise NOT of each element."""
    return KERNELS["bitwise_invert"](x, out=out)


def bitwise_left_shift(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 << x2`, element by element."""
    return KERNELS["bitwise_left_shift"].of_two(x1, x2, out)


def bitwise_or(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 | x2`, element by element."""
    return KERNELS["bitwise_or"].of_two(x1, x2, out)


def bitwise_right_shift(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 >> x2`, element by element."""
    return KERNELS["bitwise_right_shift"].of_two(x1, x2, out)


def bitwise_xor(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 ^ x2`, element by element."""
    return KERNELS["bitwise_xor"].of_two(x1, x2, out)


def ceil(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The nearest whole number at or above each element."""
    return KERNELS["ceil"](x, out=out)


def clip(
    x: ArrayLike,
    /,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    out: Out = None,
    *,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
) -> RealArray:
    """Each element raised to `min` and then lowered to `max`, which NumPy calls a_min and a_max.

    A bound of None is left out.

    >>> ka.clip(ka.arange(5), 1, 3).tolist()
    [1, 1, 2, 3, 3]
    """
    if a_min is None and a_max is None:
        return clipped(x, min, max, out)
    if (min is not None and a_min is not None) or (max is not None and a_max is not None):
        raise ValueError("clip: a bound was given twice. a_min is min, and a_max is max.")
    return clipped(x, min if a_min is None else a_min, max if a_max is None else a_max, out)


def conj(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The complex conjugate of each element."""
    return KERNELS["conj"](x, out=out)


def copysign(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """The size of `x1` with the sign of `x2`, element by element."""
    return KERNELS["copysign"].of_two(x1, x2, out)


def cos(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The cosine of each element."""
    return KERNELS["cos"](x, out=out)


def cosh(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The hyperbolic cosine of each element."""
    return KERNELS["cosh"](x, out=out)


def divide(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 / x2`, element by element."""
    return KERNELS["divide"].of_two(x1, x2, out)


def equal(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 == x2`, element by element."""
    return compare("equal", x1, x2, out)


def erf(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The error function of each element."""
    return KERNELS["erf"](x, out=out)


def exp(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The exponential of each element."""
    return KERNELS["exp"](x, out=out)


def expm1(x: ArrayLike, /, out: Out = None) -> RealArray:
    """`exp(x) - 1`, accurate near zero, for each element."""
    return KERNELS["expm1"](x, out=out)


def floor(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The nearest whole number at or below each element."""
    return KERNELS["floor"](x, out=out)


def floor_divide(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 // x2`, element by element."""
    return KERNELS["floor_divide"].of_two(x1, x2, out)


def greater(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 > x2`, element by element."""
    return compare("greater", x1, x2, out)


def greater_equal(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 >= x2`, element by element."""
    return compare("greater_equal", x1, x2, out)


def hypot(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`sqrt(x1**2 + x2**2)` without overflow, element by element."""
    return KERNELS["hypot"].of_two(x1, x2, out)


def imag(x: ArrayLike, /) -> RealArray:
    """A view of the imaginary parts; read-only zeros if `x` is not complex."""
    return complex_part(x, 1)


def isfinite(x: ArrayLike, /, out: Out = None) -> RealArray:
    """A test for neither infinity nor NaN for each element."""
    return KERNELS["isfinite"](x, out=out)


def isinf(x: ArrayLike, /, out: Out = None) -> RealArray:
    """A test for infinity for each element."""
    return KERNELS["isinf"](x, out=out)


def isnan(x: ArrayLike, /, out: Out = None) -> RealArray:
    """A test for NaN for each element."""
    return KERNELS["isnan"](x, out=out)


def less(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 < x2`, element by element."""
    return compare("less", x1, x2, out)


def less_equal(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 <= x2`, element by element."""
    return compare("less_equal", x1, x2, out)


def log(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The natural logarithm of each element."""
    return KERNELS["log"](x, out=out)


def log10(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The base-10 logarithm of each element."""
    return KERNELS["log10"](x, out=out)


def log1p(x: ArrayLike, /, out: Out = None) -> RealArray:
    """`log(1 + x)`, accurate near zero, for each element."""
    return KERNELS["log1p"](x, out=out)


def log2(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The base-2 logarithm of each element."""
    return KERNELS["log2"](x, out=out)


def logaddexp(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`log(exp(x1) + exp(x2))` without overflow, element by element."""
    return KERNELS["logaddexp"].of_two(x1, x2, out)


def logical_and(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """Whether both are true, element by element."""
    return KERNELS["logical_and"].of_two(x1, x2, out)


def logical_not(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The logical NOT of each element."""
    return KERNELS["logical_not"](x, out=out)


def logical_or(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """Whether either is true, element by element."""
    return KERNELS["logical_or"].of_two(x1, x2, out)


def logical_xor(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """Whether exactly one is true, element by element."""
    return KERNELS["logical_xor"].of_two(x1, x2, out)


def maximum(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """The larger value, or NaN if either is, element by element."""
    return KERNELS["maximum"].of_two(x1, x2, out)


def minimum(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """The smaller value, or NaN if either is, element by element."""
    return KERNELS["minimum"].of_two(x1, x2, out)


def multiply(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 * x2`, element by element."""
    return KERNELS["multiply"].of_two(x1, x2, out)


def negative(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The negation of each element."""
    return KERNELS["negative"](x, out=out)


def nextafter(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """The next float after `x1` towards `x2`, element by element."""
    return KERNELS["nextafter"].of_two(x1, x2, out)


def not_equal(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 != x2`, element by element."""
    return compare("not_equal", x1, x2, out)


def positive(x: ArrayLike, /, out: Out = None) -> RealArray:
    """A copy of each element."""
    return KERNELS["positive"](x, out=out)


def pow(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 ** x2`, element by element."""
    return power(x1, x2, out)


def real(x: ArrayLike, /) -> RealArray:
    """A view of the real parts; `x` itself if it is not complex."""
    return complex_part(x, 0)


def reciprocal(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The reciprocal of each element."""
    return KERNELS["reciprocal"](x, out=out)


def remainder(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 % x2`, with the sign of `x2`, element by element."""
    return KERNELS["remainder"].of_two(x1, x2, out)


def round(x: ArrayLike, /, decimals: int = 0, out: Out = None) -> RealArray:
    """Each element rounded to that many decimals; a half goes to the even neighbour."""
    return rounded(x, decimals, out)


def sign(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The sign of each element."""
    return KERNELS["sign"](x, out=out)


def signbit(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The sign bit of each element."""
    return KERNELS["signbit"](x, out=out)


def sin(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The sine of each element."""
    return KERNELS["sin"](x, out=out)


def sinh(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The hyperbolic sine of each element."""
    return KERNELS["sinh"](x, out=out)


def sqrt(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The square root of each element."""
    return KERNELS["sqrt"](x, out=out)


def square(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The square of each element."""
    return KERNELS["square"](x, out=out)


def subtract(x1: ArrayLike, x2: ArrayLike, /, out: Out = None) -> RealArray:
    """`x1 - x2`, element by element."""
    return KERNELS["subtract"].of_two(x1, x2, out)


def tan(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The tangent of each element."""
    return KERNELS["tan"](x, out=out)


def tanh(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The hyperbolic tangent of each element."""
    return KERNELS["tanh"](x, out=out)


def trunc(x: ArrayLike, /, out: Out = None) -> RealArray:
    """The whole part of each element."""
    return KERNELS["trunc"](x, out=out)
