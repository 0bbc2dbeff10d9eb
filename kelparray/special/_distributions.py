"""The chi-squared, F and Student distributions, which statistical tests end in."""

from __future__ import annotations

import math
from typing import cast

from .. import _ops as xp
from .._array import NUMBER_TYPES, ArrayLike, RealArray, fused
from .._core import Number, Symbol, functions as fn
from .._ops import operand
from ._gamma import stirling_error
from ._incomplete import beta_density, gammainc, gammaincc, incomplete_beta, widened
from ._normal import ndtr
from ._tools import evaluate, in_double


def _half(value: ArrayLike) -> RealArray | float:
    return (cast(float, value) if type(value) in NUMBER_TYPES else operand(value)) / 2


def chdtr(v: ArrayLike, x: ArrayLike, /) -> RealArray:
    """The chi-squared distribution's probability below `x`, for `v` degrees of freedom."""
    return gammainc(_half(v), _half(x))


def chdtrc(v: ArrayLike, x: ArrayLike, /) -> RealArray:
    """`1 - chdtr(v, x)`, accurate for large `x`."""
    return gammaincc(_half(v), _half(x))


@fused
def _f_as_beta(dfn: Symbol, dfd: Symbol, x: Symbol) -> tuple[Symbol, Symbol, Symbol, Symbol]:
    ratio = fn.where((dfn > 0) & (dfd > 0) & (x >= 0), dfn * x / dfd, math.nan)
    return dfn / 2, dfd / 2, 1 / (1 + 1 / ratio), 1 / (1 + ratio)


@in_double
def _f_density(dfn: Symbol, dfd: Symbol, x: Symbol) -> Symbol:
    a, b, below, above = _f_as_beta.body(dfn, dfd, x)
    return beta_density.body(a, b, below) * above * above * dfn / dfd


def _f_slope(*args: RealArray | Number) -> RealArray:
    def slope(y: RealArray, dfn: RealArray, dfd: RealArray, x: RealArray) -> RealArray:
        return y * ((dfn / 2 - 1) / x - (dfn + dfd) / 2 * dfn / (dfd + dfn * x))

    return evaluate("fdtr", _f_density, args, slope)


def _f_distribution(name: str, args: tuple[ArrayLike, ...], upper: bool) -> RealArray:
    def compute(*args: RealArray | Number) -> RealArray:
        dtype, arrays = widened(name, *args)
        a, b, x, y = _f_as_beta(*arrays)
        return incomplete_beta(b, a, y, x, dtype) if upper else incomplete_beta(a, b, x, y, dtype)

    return evaluate(name, compute, args, lambda y, *args: (1 - 2 * upper) * _f_slope(*args))


def fdtr(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /) -> RealArray:
    """The F distribution's probability below `x`, for these degrees of freedom."""
    return _f_distribution("fdtr", (dfn, dfd, x), upper=False)


def fdtrc(dfn: ArrayLike, dfd: ArrayLike, x: ArrayLike, /) -> RealArray:
    """`1 - fdtr(dfn, dfd, x)`, accurate for large `x`."""
    return _f_distribution("fdtrc", (dfn, dfd, x), upper=True)


@in_double
def _student_density(df: Symbol, t: Symbol) -> Symbol:
    errors = stirling_error((df + 1) / 2) - stirling_error(df / 2)
    exponent = df / 2 * fn.log1p(1 / df) - 0.5 + errors - (df + 1) / 2 * fn.log1p(t * t / df)
    return fn.exp(fn.where(fn.isinf(df), -t * t / 2, exponent)) / math.sqrt(math.tau)


def _student_slope(*args: RealArray | Number) -> RealArray:
    return evaluate(
        "stdtr", _student_density, args, lambda y, df, t: -y * (1 + 1 / df) * t / (1 + t * t / df)
    )


def stdtr(df: ArrayLike, t: ArrayLike, /) -> RealArray:
    """Student's distribution's probability below `t`, for `df` degrees of freedom."""

    def compute(*args: RealArray | Number) -> RealArray:
        dtype, (df, t) = widened("stdtr", *args)
        tail = fdtrc(1.0, df, t * t) / 2
        value = xp.where(df == math.inf, ndtr(t), xp.where(t < 0, tail, 1 - tail))
        return value.astype(dtype, copy=False)

    return evaluate("stdtr", compute, (df, t), lambda y, *args: _student_slope(*args))
