"""The error function's relatives, and the normal distribution."""

from __future__ import annotations

import math

from .. import _ops as xp
from .._array import ArrayLike, RealArray
from .._core import Symbol, functions as fn
from ._tools import evaluate, fitted, for_precision, in_own_precision

_ROOT_PI, _ROOT_TWO = math.sqrt(math.pi), math.sqrt(2)
_MIDDLE = 4.0  # The x that the fit of the tail maps to 0.


def _tail_reference(t: float) -> float:
    x = _MIDDLE * (1 + t) / (1 - t)
    if x < 1:
        return (1 + x) * math.exp(x * x) * math.erfc(x)
    fraction = x
    for n in range(600, 0, -1):
        fraction = x + n / 2 / fraction
    return (1 + x) / (fraction * _ROOT_PI)


def _scaled_tail(x: Symbol) -> Symbol:
    """`exp(x * x) * erfc(x)` for x >= 0, which neither overflows nor underflows."""
    terms = for_precision(x, 12, 26)
    return fitted(_tail_reference, terms, 1 - 2 * _MIDDLE / (x + _MIDDLE)) / (1 + x)


def _bell(x: Symbol, factor: float) -> Symbol:
    """`exp(factor * x * x)`, where `factor` is a power of two or its negative.

    The square's rounding would be magnified, so most of it comes from a part that squares exactly.
    """
    size = fn.minimum(abs(x), 40.0)
    coarse = fn.floor(size * 64) / 64
    return fn.exp(factor * coarse * coarse) * fn.exp(factor * (size - coarse) * (size + coarse))


def _complement(x: Symbol, bell: Symbol) -> Symbol:
    """`erfc(x)`, given `exp(-x * x)`."""
    tail = bell * _scaled_tail(abs(x))
    return fn.where(abs(x) < 0.5, 1 - fn.erf(x), fn.where(x < 0, 2 - tail, tail))


def _inverse(size: Symbol, rest: Symbol) -> Symbol:
    """The z >= 0 with `erf(z) == size`. `rest` is `1 - size`, known more exactly in the tail."""
    # Winitzki's approximation has three digits, and each of Newton's steps doubles them.
    logarithm = fn.log(rest * (1 + size))
    half = 2 / (math.pi * 0.147) + logarithm / 2
    tail = fn.sqrt(fn.sqrt(half * half - logarithm / 0.147) - half)
    centre = size * (1 + math.pi / 12 * size * size) * (_ROOT_PI / 2)
    for _ in range(for_precision(size, 2, 3)):
        scaled = _scaled_tail(tail)
        tail = tail + (fn.log(scaled) - tail * tail - fn.log(rest)) * scaled * (_ROOT_PI / 2)
        centre = centre - (fn.erf(centre) - size) * fn.exp(centre * centre) * (_ROOT_PI / 2)
    return fn.where(rest == 0, math.inf, fn.where(size < 0.5, centre, tail))


@in_own_precision
def _erfc(x: Symbol) -> Symbol:
    return _complement(x, _bell(x, -1))


def erfc(x: ArrayLike, /) -> RealArray:
    """`1 - erf(x)`, accurate for large `x`."""
    return evaluate("erfc", _erfc, (x,), lambda y, x: xp.exp(-x * x) * (-2 / _ROOT_PI))


def inverse_erf(y: Symbol) -> Symbol:
    """The expression for `erfinv`, in the precision of `y`."""
    return fn.copysign(_inverse(abs(y), 1 - abs(y)), y)


@in_own_precision
def _erfinv(y: Symbol) -> Symbol:
    return inverse_erf(y)


def erfinv(y: ArrayLike, /) -> RealArray:
    """The inverse of `erf`."""
    return evaluate("erfinv", _erfinv, (y,), lambda x, y: xp.exp(x * x) * (_ROOT_PI / 2))


@in_own_precision
def _ndtr(x: Symbol) -> Symbol:
    return _complement(-x / _ROOT_TWO, _bell(x, -0.5)) / 2


def ndtr(x: ArrayLike, /) -> RealArray:
    """The standard normal distribution's probability below `x`.

    >>> round(ka.special.ndtr(1.96).item(), 3)
    0.975
    """
    return evaluate("ndtr", _ndtr, (x,), lambda y, x: xp.exp(-x * x / 2) / (_ROOT_PI * _ROOT_TWO))


@in_own_precision
def _log_ndtr(x: Symbol) -> Symbol:
    scaled, exponent = _scaled_tail(abs(x) / _ROOT_TWO) / 2, -x / 2 * x
    return fn.where(x < 0, fn.log(scaled) + exponent, fn.log1p(-scaled * _bell(x, -0.5)))


@in_own_precision
def _log_ndtr_slope(x: Symbol) -> Symbol:
    scaled = _scaled_tail(abs(x) / _ROOT_TWO) / 2
    return 1 / (fn.where(x < 0, scaled, _bell(x, 0.5) - scaled) * (_ROOT_PI * _ROOT_TWO))


def log_ndtr(x: ArrayLike, /) -> RealArray:
    """`log(ndtr(x))`, accurate far into both tails."""

    def slope(y: RealArray, x: RealArray) -> RealArray:
        return evaluate("log_ndtr", _log_ndtr_slope, (x,), lambda s, x: -s * (x + s))

    return evaluate("log_ndtr", _log_ndtr, (x,), slope)


@in_own_precision
def _ndtri(p: Symbol) -> Symbol:
    size = _inverse(abs(2 * p - 1), 2 * fn.minimum(p, 1 - p))
    return fn.copysign(size * _ROOT_TWO, p - 0.5)


def ndtri(p: ArrayLike, /) -> RealArray:
    """The inverse of `ndtr`."""
    return evaluate("ndtri", _ndtri, (p,), lambda x, p: xp.exp(x * x / 2) * (_ROOT_PI * _ROOT_TWO))
