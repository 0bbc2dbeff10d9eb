"""Special functions that are a few elementary ones, arranged to keep their accuracy."""

from __future__ import annotations

import math

from .. import _ops as xp
from .._array import ArrayLike, RealArray
from .._core import Symbol, functions as fn
from ._tools import evaluate, in_own_precision


@in_own_precision
def _entr(x: Symbol) -> Symbol:
    return fn.where(x < 0, -math.inf, fn.where(x == 0, 0.0, -x * fn.log(x)))


def entr(x: ArrayLike, /) -> RealArray:
    """`-x * log(x)`, which is 0 at 0 and -inf below it."""
    return evaluate("entr", _entr, (x,), lambda y, x: -1 - xp.log(x))


@in_own_precision
def _expit(x: Symbol) -> Symbol:
    return 1 / (1 + fn.exp(-x))


def expit(x: ArrayLike, /) -> RealArray:
    """The logistic function, `1 / (1 + exp(-x))`.

    >>> ka.special.expit([-np.inf, 0.0, np.inf]).tolist()
    [0.0, 0.5, 1.0]
    """
    return evaluate("expit", _expit, (x,), lambda y, x: y * expit(-x))


@in_own_precision
def _logit(x: Symbol) -> Symbol:
    return fn.where(abs(x - 0.5) < 0.25, 2 * fn.atanh(2 * x - 1), fn.log(x / (1 - x)))


def logit(x: ArrayLike, /) -> RealArray:
    """`log(x / (1 - x))`, the inverse of `expit`."""
    return evaluate("logit", _logit, (x,), lambda y, x: 1 / (x * (1 - x)))


@in_own_precision
def _xlog1py(x: Symbol, y: Symbol) -> Symbol:
    return x * fn.log1p(fn.where((x == 0) & ((y <= -1) | fn.isinf(y)), 0.0, y))


def xlog1py(x: ArrayLike, y: ArrayLike, /) -> RealArray:
    """`x * log1p(y)`, which is 0 wherever `x` is 0 and `y` is not NaN."""
    return _xlog1py(x, y)
