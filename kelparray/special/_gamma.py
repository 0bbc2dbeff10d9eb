"""The gamma function's logarithm and derivatives, and the zeta function.

Each shifts its argument up by a recurrence until an asymptotic series is accurate.
"""

from __future__ import annotations

import math
import operator
from typing import Any

from .. import _ops as xp
from .._array import ArrayLike, RealArray
from .._core import Symbol, functions as fn
from .._ops import operand
from ._tools import evaluate, fitted, for_precision, in_double, in_own_precision

_SHIFT = 9
# The Bernoulli numbers B2, B4 and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
_PSI_ZERO = 1.4616321449683623
_LOG_ROOT_TAU = math.log(math.tau) / 2


def _polynomial(coefficients: list[float], x: Symbol) -> Symbol:
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _stirling(x: Symbol) -> Symbol:
    return (x - 0.5) * (fn.log(x) - 1) + (_LOG_ROOT_TAU - 0.5)


def _stirling_series(x: Symbol) -> Symbol:
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    return _polynomial(terms, 1 / (x * x)) / x


def _log_gamma(x: Symbol) -> Symbol:
    """For x > 0."""
    small = x < _SHIFT
    shifted, skipped = fn.where(small, x + _SHIFT, x), math.prod(x + k for k in range(_SHIFT))
    value = _stirling(shifted) - fn.log(fn.where(small, skipped, 1.0)) + _stirling_series(shifted)
    return fn.where((x == 1) | (x == 2), 0.0, value)


def stirling_error(x: Symbol) -> Symbol:
    """What Stirling's formula lacks of `gammaln(x)`, for a Symbol x > 0."""
    return fn.where(x < _SHIFT, _log_gamma(x) - _stirling(x), _stirling_series(x))


def _half_turns(x: Symbol) -> Symbol:
    """`pi * x`, less a whole multiple of pi."""
    return math.pi * (x - fn.rint(x))


# In float32 a shift would cancel too many digits near the functions' zeros. So below 3 each is
# a fit on [1, 3], times a factor that has those zeros.


def _log_gamma_reference(t: float) -> float:
    return math.lgamma(t + 2) / (t * (t + 1))


def _single_log_gamma(x: Symbol) -> Symbol:
    low = x < 1
    t = fn.where(low, x - 1, x - 2)
    near = fitted(_log_gamma_reference, 14, t) * t * fn.where(low, x, x - 1)
    logarithm = fn.log(x)
    far = (x - 0.5) * (logarithm - 1) + (_LOG_ROOT_TAU - 0.5) + _stirling_series(x)
    return fn.where(low, near - logarithm, fn.where(x < 3, near + 0.0, far))


def _psi_reference(t: float) -> float:
    shifted = t + 2 + _SHIFT
    series = sum(b / (2 * k * shifted ** (2 * k)) for k, b in enumerate(_BERNOULLI, 1))
    skipped = sum(1 / (t + 2 + k) for k in range(_SHIFT))
    return (math.log(shifted) - 0.5 / shifted - series - skipped) / (t + 2 - _PSI_ZERO)


def _large_psi(x: Symbol) -> Symbol:
    inverse_square = 1 / (x * x)
    series = _polynomial([b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)], inverse_square)
    return fn.log(x) - 0.5 / x - series * inverse_square


def _single_psi(x: Symbol) -> Symbol:
    low, coarse = x < 1, round(_PSI_ZERO * 2**20) / 2**20
    z = fn.where(low, x + 1, x)
    near = fitted(_psi_reference, 14, z - 2) * (z - coarse - (_PSI_ZERO - coarse))
    return fn.where(low, near - 1 / x, fn.where(x < 3, near, _large_psi(x)))


def _double_psi(x: Symbol) -> Symbol:
    return _large_psi(x + _SHIFT) - sum(1 / (x + k) for k in reversed(range(_SHIFT)))


@in_own_precision
def _gammaln(x: Symbol) -> Symbol:
    value = for_precision(x, _single_log_gamma, _log_gamma)(fn.where(x > 0, x, 1 - x))
    # For a tiny x, pi * x may be denormal.
    sine = fn.where(abs(x) < 1e-10, x, fn.sin(_half_turns(x)) * (1 / math.pi))
    reflected = -fn.log(abs(sine)) - value
    reflected = fn.where(x == fn.rint(x), math.inf, reflected)
    return fn.where(fn.isinf(x), x, fn.where(x > 0, value, reflected))


def gammaln(x: ArrayLike, /) -> RealArray:
    """The logarithm of the size of the gamma function.

    >>> round(ka.exp(ka.special.gammaln(5.0)).item())
    24
    """
    return evaluate("gammaln", _gammaln, (x,), lambda y, x: psi(x))


def multigammaln(a: ArrayLike, d: int, /) -> RealArray:
    """The logarithm of the multivariate gamma function of dimension `d`; NaN if 2a <= d - 1."""
    a, d = operand(a), operator.index(d)
    if d < 1:
        raise ValueError(f"multigammaln: the dimension must be at least 1, but it is {d}.")
    total = sum(gammaln(a - j / 2) for j in range(d)) + d * (d - 1) / 4 * math.log(math.pi)
    return xp.where(a > (d - 1) / 2, total, math.nan)


@in_own_precision
def _psi(x: Symbol) -> Symbol:
    value = for_precision(x, _single_psi, _double_psi)(fn.where(x < 0, 1 - x, x))
    reflected = fn.where(x == fn.rint(x), math.nan, value - math.pi / fn.tan(_half_turns(x)))
    return fn.where(x < 0, reflected, value)


def psi(x: ArrayLike, /) -> RealArray:
    """The digamma function: the derivative of `gammaln`."""
    return evaluate("psi", _psi, (x,), lambda y, x: zeta(2, x))


def _power_sum(s: Symbol, q: Symbol | float) -> Symbol:
    """The sum of `(q + k) ** -s` over k >= 0, for q > 0, by the Euler-Maclaurin formula."""
    end = q + _SHIFT
    rest, factor = end / (s - 1) + 0.5, s / end
    for k, bernoulli in enumerate(_BERNOULLI, 1):
        rest = rest + factor * (bernoulli / math.factorial(2 * k))
        factor = factor * ((s + 2 * k - 1) / end) * ((s + 2 * k) / end)
    last = end**-s
    return sum(
        ((q + k) ** -s for k in reversed(range(_SHIFT))), fn.where(last == 0, 0, last * rest)
    )


def _zeta_of(s: Symbol, q: Symbol) -> Symbol:
    fraction = q - fn.floor(q)
    value = _power_sum(s, fn.where(q > 0, q, fraction))
    # The terms with a negative base are those of one sum less those of another.
    negative = (1 - 2 * (s % 2)) * (_power_sum(s, fn.ceil(q) - q) - _power_sum(s, 1 - q))
    reflected = fn.where(fraction == 0, math.inf, fn.where(s % 1 == 0, value + negative, math.nan))
    value = fn.where(q > 0, value, reflected)
    return fn.where(s == 1, math.inf, fn.where((s > 1) & ~fn.isnan(q), value, math.nan))


@in_double
def _hurwitz(s: Symbol, q: Symbol) -> Symbol:
    return _zeta_of(s, q)


@in_double
def _riemann(s: Symbol) -> Symbol:
    mirrored = s < -0.01  # Nearer zero the mirror image is too close to the pole.
    value = _power_sum(fn.where(mirrored, 1 - s, s), 1.0)
    sine = fn.sin(_half_turns(s / 2)) * (1 - 2 * (fn.rint(s / 2) % 2))
    factor = fn.exp(s * math.log(math.tau) + _log_gamma(1 - s)) / math.pi
    return fn.where(mirrored, fn.where(sine == 0, 0.0, sine * factor * value), value)


def zeta(x: ArrayLike, q: ArrayLike | None = None) -> RealArray:
    """Riemann's zeta function, or with `q` Hurwitz's: the sum of `(q + k) ** -x` over k >= 0."""
    if q is None:
        return evaluate("zeta", lambda x, _: _riemann(x), (x, 1), lambda *_: 0)
    return evaluate("zeta", _hurwitz, (x, q), lambda y, x, q: -x * zeta(x + 1, q))


@in_double
def _polygamma(n: Symbol, x: Symbol) -> Symbol:
    value = (2 * (n % 2) - 1) * fn.exp(_log_gamma(n + 1)) * _zeta_of(n + 1, x)
    return fn.where(n == 0, _psi.body(x), value)


def polygamma(n: ArrayLike, x: ArrayLike, /) -> RealArray:
    """The `n`th derivative of `psi`."""
    return evaluate("polygamma", _polygamma, (n, x), lambda y, n, x: polygamma(n + 1, x))
