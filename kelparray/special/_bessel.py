"""Modified Bessel functions of the first kind, of orders 0 and 1."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, needs_grad
from .._core import Symbol, functions as fn
from ._tools import evaluate, fitted, for_precision, in_double, in_own_precision

_SPLIT = 8.0  # One fit is for smaller arguments, and one for larger.


@cache
def _references(order: int) -> tuple[Callable[[float], float], Callable[[float], float]]:
    def near(t: float) -> float:
        """The power series, over `x ** order * exp(x)`, and times `1 + x` to keep it level."""
        x = _SPLIT * (t + 1) / 2
        terms = (
            (x / 2) ** (2 * k) / (math.factorial(k) * math.factorial(k + order)) for k in range(40)
        )
        return math.fsum(terms) * math.exp(-x) * (1 + x) / 2**order

    def far(t: float) -> float:
        """The integral form, over `exp(x) / sqrt(x)`. The midpoint rule is exact to rounding."""
        x = 2 * _SPLIT / (t + 1)
        angles = (np.arange(2048) + 0.5) * (math.pi / 2048)
        values = np.exp(-2 * x * np.sin(angles / 2) ** 2) * np.cos(order * angles)
        return float(values.mean()) * math.sqrt(x)

    return near, far


def _scaled(x: Symbol, degree: int) -> Symbol:
    size, (near, far) = abs(x), _references(degree)
    small = fitted(near, for_precision(x, 20, 32), size * (2 / _SPLIT) - 1) / (1 + size)
    large = fitted(far, for_precision(x, 8, 26), 2 * _SPLIT / size - 1) / fn.sqrt(size)
    if degree:
        small, large = small * x, fn.copysign(large, x)
    value = fn.where(size <= _SPLIT, small, large)
    return fn.where(x == 0, 1.0 - degree, value)


def _grown(value: Symbol, x: Symbol) -> Symbol:
    root = fn.exp(abs(x) / 2)  # The whole power overflows before the result does.
    return value * root * root


@in_own_precision
def _bessel(x: Symbol, *, degree: int, scaled: bool) -> Symbol:
    return _scaled(x, degree) if scaled else _grown(_scaled(x, degree), x)


@in_double
def _slope(x: Symbol, *, degree: int, scaled: bool) -> Symbol:
    """Its terms cancel for large `x`, which float32 could not bear."""
    own, result = (_scaled(x, n) for n in (degree, 1 - degree))
    if degree:
        result = result - fn.where(x == 0, 0.5, own / x)
    return result - fn.sign(x) * own if scaled else _grown(result, x)


def _evaluate(name: str, x: ArrayLike, order: int, scaled: bool) -> RealArray:
    def slope(y: RealArray, x: RealArray) -> RealArray:
        if not needs_grad(x):
            return _slope(x, degree=order, scaled=scaled)
        other = _evaluate(name, x, 1 - order, scaled)
        if order:
            near = abs(x) < 0.02  # There the quotient's derivatives cancel.
            small = xp.where(near, x, 0)
            series = 0.5 + small**2 * (1 / 16 + small**2 / 384)
            series = series * xp.exp(-abs(small)) if scaled else series
            other = other - xp.where(near, series, y / xp.where(near, 1, x))
        return other - xp.sign(x) * y if scaled else other

    return evaluate(name, lambda x: _bessel(x, degree=order, scaled=scaled), (x,), slope)


def i0(x: ArrayLike, /) -> RealArray:
    """The modified Bessel function of order 0."""
    return _evaluate("i0", x, 0, scaled=False)


def i0e(x: ArrayLike, /) -> RealArray:
    """`i0(x) * exp(-abs(x))`, which does not overflow."""
    return _evaluate("i0e", x, 0, scaled=True)


def i1(x: ArrayLike, /) -> RealArray:
    """The modified Bessel function of order 1."""
    return _evaluate("i1", x, 1, scaled=False)


def i1e(x: ArrayLike, /) -> RealArray:
    """`i1(x) * exp(-abs(x))`, which does not overflow."""
    return _evaluate("i1e", x, 1, scaled=True)
