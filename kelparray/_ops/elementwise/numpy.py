"""NumPy's element-wise functions beyond the standard, and its own names for the standard's."""

from __future__ import annotations

import math

import numpy as np

from ..._array import ArrayLike, Out, RealArray, fused
from ..._core import FLOAT16, DType, Symbol, common_dtype, functions as fn, is_complex, is_float
from ..ufuncs import BinaryPair
from . import standard as elementwise
from .primitives import binary, unary

__all__ = [
    "absolute", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2", "arctanh",
    "around", "bitwise_not", "cbrt", "conjugate", "deg2rad", "degrees", "divmod", "exp2", "fabs",
    "fmax", "fmin", "fmod", "heaviside", "invert", "isneginf", "isposinf", "left_shift", "mod",
    "nan_to_num", "power", "rad2deg", "radians", "right_shift", "rint", "sinc", "true_divide",
]  # fmt: skip

absolute = elementwise.abs
arccos = elementwise.acos
arccosh = elementwise.acosh
arcsin = elementwise.asin
arcsinh = elementwise.asinh
arctan = elementwise.atan
arctan2 = elementwise.atan2
arctanh = elementwise.atanh
around = elementwise.round
bitwise_not = invert = elementwise.bitwise_invert
conjugate = elementwise.conj
left_shift = elementwise.bitwise_left_shift
mod = elementwise.remainder
power = elementwise.pow
right_shift = elementwise.bitwise_right_shift
true_divide = elementwise.divide


def _least_float(dtype: DType) -> DType:
    return dtype if is_float(dtype) else np.result_type(dtype, FLOAT16)


def as_real_float(name: str, *values: Symbol) -> list[Symbol]:
    """Symbols in the smallest float dtype that holds them all, as NumPy's float functions take."""
    floats = [v if v.weak else v.astype(_least_float(v.dtype)) for v in values]
    dtype = _least_float(common_dtype(*floats))
    if is_complex(dtype):
        raise TypeError(f"{name} is not defined for {dtype}: it takes real numbers.")
    return [value.astype(dtype) for value in values]


@fused
def _angle(z: Symbol, *, deg: bool) -> Symbol:
    radians = fn.atan2(fn.imag(z), fn.real(z)) if is_complex(z.dtype) else fn.atan2(0, z)
    return radians * (180 / math.pi) if deg else radians


def angle(z: ArrayLike, deg: bool = False) -> RealArray:
    """The angle of each complex number from the positive real axis, in radians or degrees."""
    return _angle(z, deg=bool(deg))


cbrt = unary("cbrt", "The real cube root of each element.")


@fused
def _deg2rad(x: Symbol) -> Symbol:
    return as_real_float("deg2rad", x)[0] * (math.pi / 180)


deg2rad = unary("deg2rad", "Angles in degrees, converted to radians.", _deg2rad)


@fused
def _rad2deg(x: Symbol) -> Symbol:
    return as_real_float("rad2deg", x)[0] * (180 / math.pi)


rad2deg = unary("rad2deg", "Angles in radians, converted to degrees.", _rad2deg)


radians, degrees = deg2rad, rad2deg


@fused
def _divmod(x1: Symbol, x2: Symbol) -> tuple[Symbol, Symbol]:
    return x1 // x2, x1 % x2


divmod = BinaryPair._of(
    "divmod", _divmod, "`x1 // x2` and `x1 % x2`, from one pass over the elements."
)


exp2 = unary("exp2", "Two to the power of each element.")


@fused
def _fabs(x: Symbol) -> Symbol:
    return abs(as_real_float("fabs", x)[0])


fabs = unary("fabs", "The absolute value of each real element, as a float.", _fabs)


@fused
def _fmax(x1: Symbol, x2: Symbol) -> Symbol:
    return fn.where(fn.isnan(x2), x1, fn.where(fn.isnan(x1), x2, fn.maximum(x1, x2)))


fmax = binary(
    "fmax", "The larger value, or the other one where one is NaN, element by element.", _fmax
)


@fused
def _fmin(x1: Symbol, x2: Symbol) -> Symbol:
    return fn.where(fn.isnan(x2), x1, fn.where(fn.isnan(x1), x2, fn.minimum(x1, x2)))


fmin = binary(
    "fmin", "The smaller value, or the other one where one is NaN, element by element.", _fmin
)


@fused
def _fmod(x1: Symbol, x2: Symbol) -> Symbol:
    rest = x1 % x2
    if is_float(rest.dtype):
        return fn.fmod(x1, x2)
    return fn.where((rest != 0) & ((rest < 0) != (x1 < 0)), rest - x2, rest)


fmod = binary("fmod", "The remainder with the sign of `x1`, as in C, element by element.", _fmod)


@fused
def _heaviside(x: Symbol, at_zero: Symbol) -> Symbol:
    x, at_zero = as_real_float("heaviside", x, at_zero)
    return fn.where(x == 0, at_zero, fn.maximum(fn.sign(x), 0))


heaviside = binary(
    "heaviside",
    "0 where `x1` is negative, `x2` where it is zero, and 1 where it is positive.",
    _heaviside,
)


@fused
def _isneginf(x: Symbol) -> Symbol:
    return as_real_float("isneginf", x)[0] == -math.inf


def isneginf(x: ArrayLike, out: Out = None) -> RealArray:
    """A test for negative infinity for each element."""
    return _isneginf(x, out=out)


@fused
def _isposinf(x: Symbol) -> Symbol:
    return as_real_float("isposinf", x)[0] == math.inf


def isposinf(x: ArrayLike, out: Out = None) -> RealArray:
    """A test for positive infinity for each element."""
    return _isposinf(x, out=out)


@fused
def _nan_to_num(x: Symbol, nan: Symbol, posinf: Symbol | None, neginf: Symbol | None) -> Symbol:
    def finite(part: Symbol) -> Symbol:
        limits = np.finfo(part.dtype)
        high = limits.max if posinf is None else posinf.astype(part.dtype)
        low = limits.min if neginf is None else neginf.astype(part.dtype)
        bounded = fn.where(part == math.inf, high, fn.where(part == -math.inf, low, part))
        return fn.where(fn.isnan(part), nan.astype(part.dtype), bounded)

    if is_complex(x.dtype):
        return fn.make_complex(finite(fn.real(x)), finite(fn.imag(x)))
    return finite(x) if is_float(x.dtype) else x


def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> RealArray:
    """NaN replaced by `nan`, and infinities by the given or the extreme finite values.

    With `copy=False` it writes into `x`.
    """
    out = x if not copy and isinstance(x, RealArray) else None
    return _nan_to_num(x, nan, posinf, neginf, out=out)


rint = unary(
    "rint",
    "The nearest whole number to each element, as a float; a half goes to the even neighbour.",
)


@fused
def _sinc(x: Symbol) -> Symbol:
    # Near zero the quotient's derivatives cancel, and a series has no such trouble. The stand-ins
    # keep the branch that is not taken, and its gradient, free of NaN.
    turn = math.pi * x
    near = abs(turn) < 0.25
    small, large = fn.where(near, turn, 0), fn.where(near, 1, turn)
    series: Symbol | int = 1
    for n in range(12, 0, -2):
        series = 1 - series * (small * small) * (1 / (n * (n + 1)))
    return fn.where(near, series, fn.sin(large) / large)


def sinc(x: ArrayLike) -> RealArray:
    """`sin(pi * x) / (pi * x)`, and 1 at zero, for each element."""
    return _sinc(x)
