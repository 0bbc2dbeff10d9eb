"""The regularised incomplete gamma and beta functions, by continued fractions.

A kernel has no loops, so each launch adds some terms, and a status word says when to stop.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, fused_reduce
from .._core import DType, Element, Number, Symbol, functions as fn, is_complex, is_float
from .._ops import dtype_on, operands
from .._runtime import transfer
from ._gamma import stirling_error
from ._tools import evaluate, in_double

_PAIRS_PER_LAUNCH = 4
_MAX_PAIRS = 2**15  # The terms needed grow as the root of the parameters; past this it is NaN.
_TINY = 1e-30

_Terms = Callable[..., list[tuple[Element, Element]]]


@fused
def _advance(
    value: Symbol, c: Symbol, d: Symbol, start: Symbol, *args: Symbol, terms: _Terms
) -> tuple[Symbol, Symbol, Symbol]:
    """Lentz's method. `terms(m, *args)` gives the m-th two (numerator, denominator) pairs.

    `c` becomes zero where the value has settled, and later terms leave it alone.
    """
    tolerance, args, done = 2 * args[-1], args[:-1], c == 0
    latest = value
    for m in range(_PAIRS_PER_LAUNCH):
        before = latest
        for numerator, denominator in terms(start.astype(value.dtype) + m, *args):
            d, c = denominator + numerator * d, denominator + numerator / c
            d, c = 1 / fn.where(d == 0, _TINY, d), fn.where(c == 0, _TINY, c)
            latest = latest * (c * d)
    moving = abs(latest - before) > tolerance * abs(latest)
    return fn.where(done, value, latest), fn.where(moving & ~done, c, 0), d


@fused_reduce
def _count_unsettled(c: Symbol) -> Symbol:
    return fn.over("sum", (c != 0).astype(np.int64))


def _continued_fraction(first: RealArray, terms: _Terms, *args: RealArray) -> RealArray:
    """`first + n1 / (d1 + n2 / (d2 + ...))`."""
    value, c, d = first, first, xp.zeros_like(first)
    epsilon = float(np.finfo(first.dtype).eps)
    for launch, start in enumerate(range(0, _MAX_PAIRS, _PAIRS_PER_LAUNCH)):
        value, c, d = _advance(value, c, d, start, *args, epsilon, terms=terms)
        if launch % 4 == 3:
            unsettled = _count_unsettled(c, axes=tuple(range(c.ndim)))
            if not transfer.read(unsettled, size_word=True):
                return value
    return xp.where(c == 0, value, math.nan)


def widened(name: str, *values: RealArray | Number) -> tuple[DType, list[RealArray]]:
    """The result's dtype, and the arguments as arrays of the device's widest float."""
    arrays = operands(*values)
    dtype = np.result_type(*(getattr(value, "dtype", value) for value in values))
    if is_complex(dtype):
        raise TypeError(f"{name} takes real numbers, not {dtype}.")
    wide = dtype_on(arrays[0]._bank, None)
    dtype = dtype_on(arrays[0]._bank, None, dtype) if is_float(dtype) else wide
    return dtype, [x.astype(wide, copy=False) for x in arrays]


def _log_peak(a: Symbol, ratio: Symbol) -> Symbol:
    """`a * (log(ratio) - ratio + 1)`, less Stirling's error.

    Powers over gamma functions are written with it, so that no large logarithms cancel.
    """
    return a * (fn.log(ratio) - (ratio - 1)) - stirling_error(a)


def _gamma_weight(a: Symbol, x: Symbol) -> Symbol:
    """`x**a * exp(-x) / gamma(a)`."""
    return fn.sqrt(a / math.tau) * fn.exp(_log_peak(a, x / a))


def _gamma_terms(m: Symbol, a: Symbol, x: Symbol) -> list[tuple[Element, Element]]:
    """Below the peak, the fraction for the lower integral; above it, that for the upper."""
    below = x < a + 1
    pairs: list[tuple[Element, Element]] = []
    for n, numerator in ((2 * m + 1, -(a + m) * x), (2 * m + 2, (m + 1) * x)):
        denominator = fn.where(below, a + n, x - a + 2 * n + 1)
        pairs.append((fn.where(below, numerator, n * (a - n)), denominator))
    return pairs


@fused
def _gamma_first(a: Symbol, x: Symbol) -> Symbol:
    return fn.where((a > 0) & (x > 0), fn.where(x < a + 1, a, x - a + 1), math.nan)


@fused
def _gamma_result(a: Symbol, x: Symbol, fraction: Symbol, upper: Symbol, *, dtype: DType) -> Symbol:
    part = _gamma_weight(a, x) / fraction
    value = fn.where((x < a + 1) == upper, 1 - part, part)
    nothing, everything = (x == 0) | fn.isinf(a), (a == 0) | fn.isinf(x)
    value = fn.where(nothing | everything, (everything != upper).astype(value.dtype), value)
    valid = (a >= 0) & (x >= 0) & ~(nothing & everything)
    return fn.where(valid, value, math.nan).astype(dtype)


@in_double
def _gamma_density(a: Symbol, x: Symbol) -> Symbol:
    at_zero = fn.where(a < 1, math.inf, fn.where(a == 1, 1.0, 0.0))
    return fn.where(x == 0, at_zero, _gamma_weight(a, x) / x)


def _incomplete_gamma(name: str, a: ArrayLike, x: ArrayLike, upper: bool) -> RealArray:
    def compute(*args: RealArray | Number) -> RealArray:
        dtype, (a, x) = widened(name, *args)
        fraction = _continued_fraction(_gamma_first(a, x), _gamma_terms, a, x)
        return _gamma_result(a, x, fraction, upper, dtype=dtype)

    return evaluate(name, compute, (a, x), lambda y, a, x: (1 - 2 * upper) * _gamma_slope(a, x))


def _gamma_slope(a: RealArray | Number, x: RealArray) -> RealArray:
    return evaluate("gammainc", _gamma_density, (a, x), lambda y, a, x: y * ((a - 1) / x - 1))


def gammainc(a: ArrayLike, x: ArrayLike, /) -> RealArray:
    """The regularised lower incomplete gamma function: the gamma distribution below `x`."""
    return _incomplete_gamma("gammainc", a, x, upper=False)


def gammaincc(a: ArrayLike, x: ArrayLike, /) -> RealArray:
    """`1 - gammainc(a, x)`, accurate for large `x`."""
    return _incomplete_gamma("gammaincc", a, x, upper=True)


def _beta_weight(a: Symbol, b: Symbol, x: Symbol, y: Symbol) -> Symbol:
    """`x**a * y**b / beta(a, b)`, where `y` is `1 - x`."""
    total = a + b
    exponent = _log_peak(a, x * total / a) + _log_peak(b, y * total / b) + stirling_error(total)
    return fn.sqrt(a / total * b / math.tau) * fn.exp(exponent)


def _beta_terms(m: Symbol, a: Symbol, b: Symbol, x: Symbol) -> list[tuple[Element, Element]]:
    odd = -(a + m) / (a + 2 * m) * ((a + b + m) / (a + 2 * m + 1)) * x
    even = (m + 1) / (a + 2 * m + 1) * ((b - m - 1) / (a + 2 * m + 2)) * x
    return [(odd, 1), (even, 1)]


def _is_mirrored(a: Symbol, b: Symbol, x: Symbol) -> Symbol:
    """Past the peak the fraction is slow, and that for the other tail is quick."""
    return x * (a + b + 2) > a + 1


@fused
def _beta_problem(
    a: Symbol, b: Symbol, x: Symbol, y: Symbol
) -> tuple[Symbol, Symbol, Symbol, Symbol]:
    mirrored = _is_mirrored(a, b, x)
    first = fn.where((a > 0) & (b > 0) & (x > 0) & (y > 0), x.dtype.type(1), math.nan)
    return first, fn.where(mirrored, b, a), fn.where(mirrored, a, b), fn.where(mirrored, y, x)


@fused
def _beta_result(
    a: Symbol, b: Symbol, x: Symbol, y: Symbol, fraction: Symbol, *, dtype: DType
) -> Symbol:
    mirrored = _is_mirrored(a, b, x)
    part = _beta_weight(a, b, x, y) / (fraction * fn.where(mirrored, b, a))
    value = fn.where(mirrored, 1 - part, part)
    # In these limits the whole distribution is at one end.
    at_zero, at_one = (a == 0) | fn.isinf(b), (b == 0) | fn.isinf(a)
    value = fn.where(x == 0, 0, fn.where((y == 0) | at_zero, 1, fn.where(at_one, 0, value)))
    valid = (a >= 0) & (b >= 0) & (x >= 0) & (y >= 0) & ~(at_zero & at_one)
    return fn.where(valid, value, math.nan).astype(dtype)


def incomplete_beta(
    a: RealArray, b: RealArray, x: RealArray, y: RealArray, dtype: DType
) -> RealArray:
    """`betainc` of widened arguments. `y` is `1 - x`, which the caller may know more exactly."""
    first, *problem = _beta_problem(a, b, x, y)
    fraction = _continued_fraction(first, _beta_terms, *problem)
    return _beta_result(a, b, x, y, fraction, dtype=dtype)


@in_double
def beta_density(a: Symbol, b: Symbol, x: Symbol) -> Symbol:
    """The derivative of `betainc` by `x`."""
    near, far = fn.where(x == 0, a, b), fn.where(x == 0, b, a)
    at_end = fn.where(near < 1, math.inf, fn.where(near == 1, far, 0.0))
    return fn.where((x == 0) | (x == 1), at_end, _beta_weight(a, b, x, 1 - x) / (x * (1 - x)))


def _beta_slope(*args: RealArray | Number) -> RealArray:
    return evaluate(
        "betainc", beta_density, args, lambda y, a, b, x: y * ((a - 1) / x - (b - 1) / (1 - x))
    )


def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> RealArray:
    """The regularised incomplete beta function: the beta distribution below `x`."""

    def compute(*args: RealArray | Number) -> RealArray:
        dtype, (a, b, x) = widened("betainc", *args)
        return incomplete_beta(a, b, x, 1 - x, dtype)

    return evaluate("betainc", compute, (a, b, x), lambda y, *args: _beta_slope(*args))


def betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> RealArray:
    """`1 - betainc(a, b, x)`, accurate where that is small."""

    def compute(*args: RealArray | Number) -> RealArray:
        dtype, (a, b, x) = widened("betaincc", *args)
        return incomplete_beta(b, a, 1 - x, x, dtype)

    return evaluate("betaincc", compute, (a, b, x), lambda y, *args: -_beta_slope(*args))
