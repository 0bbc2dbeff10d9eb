"""The continuous distributions as kernels. Parameters come in the precision of the work.

An expression has no loop, so a rejection sampler makes a fixed number of attempts, and each that
is accepted replaces what came before. If none is, a fallback in the support remains.
"""

import math

from .._array import fused
from .._core import DType, Symbol, computed_as, functions as fn
from ._bits import Bits, log1p, polynomial, quarter_sine

# An attempt fails with a chance below 0.343, so all 20 do with one below 6e-10.
VONMISES_LAUNCHES, _VONMISES_ATTEMPTS = 5, 4


def _bits(key: tuple[Symbol, ...], dtype: DType) -> Bits:
    return Bits(key, computed_as(dtype))


def _signed(upper: Symbol, x: Symbol) -> Symbol:
    return fn.where(upper, x, -x)


# By inversion


@fused
def exponential(scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    return (scale * _bits(key, dtype).exponential()).astype(dtype)


@fused
def rayleigh(scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    return (scale * fn.sqrt(2 * _bits(key, dtype).exponential())).astype(dtype)


@fused
def weibull(a: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    value = fn.exp(fn.log(_bits(key, dtype).exponential()) / fn.where(a == 0, 1, a))
    return fn.where(a == 0, 0, value).astype(dtype)


@fused
def pareto(a: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    return fn.expm1(_bits(key, dtype).exponential() / a).astype(dtype)


@fused
def power(a: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    return fn.exp(-_bits(key, dtype).exponential() / a).astype(dtype)


@fused
def gumbel(loc: Symbol, scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    return (loc - scale * fn.log(_bits(key, dtype).exponential())).astype(dtype)


@fused
def laplace(loc: Symbol, scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    distance, upper = _bits(key, dtype).folded()
    return (loc - scale * _signed(upper, fn.log(2 * distance))).astype(dtype)


@fused
def logistic(loc: Symbol, scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    distance, upper = _bits(key, dtype).folded()
    return (loc + scale * _signed(upper, fn.log((1 - distance) / distance))).astype(dtype)


@fused
def standard_cauchy(*key: Symbol, dtype: DType) -> Symbol:
    distance, upper = _bits(key, dtype).folded()
    return _signed(upper, quarter_sine(1 - 2 * distance) / quarter_sine(2 * distance)).astype(dtype)


@fused
def triangular(left: Symbol, mode: Symbol, right: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    distance, upper = _bits(key, dtype).folded()
    below, above = (fn.where(side, 1 - distance, distance) for side in (upper, ~upper))
    span = right - left
    rise, fall = (mode - left) / span, (right - mode) / span
    rising = fn.where(upper, above > fall, below < rise)
    reach = span * fn.sqrt(fn.where(rising, below * rise, above * fall))
    value = fn.where(rising, left + reach, right - reach)
    return fn.at_most(fn.at_least(value, left), right).astype(dtype)


# From normals


@fused
def lognormal(mean: Symbol, sigma: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    return fn.exp(mean + sigma * _bits(key, dtype).normals()[0]).astype(dtype)


@fused
def wald(mean: Symbol, scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    """Michael, Schucany and Haas's choice between two roots, written so that nothing cancels."""
    bits = _bits(key, dtype)
    half = bits.normals()[0] ** 2 * (mean / scale / 2)
    ratio = 1 + half + fn.sqrt(half) * fn.sqrt(half + 2)
    return fn.where(bits.fine() * (1 + ratio) < 1, mean * ratio, mean / ratio).astype(dtype)


# From gammas


def _gamma_parts(shape: Symbol, bits: Bits) -> tuple[Symbol, Symbol]:
    """A gamma draw as `core * exp(exponent)`, in which form a tiny shape does not underflow.

    The core is drawn for `shape + 2`, by Marsaglia and Tsang's method, which then rejects under
    0.0184 of its proposals. Four are tested and a fifth is the fallback, so under 0.0184**5, or
    3e-9, of the probability is misplaced. Each of the exponent's terms takes 1 off the shape.
    """
    exponent = fn.log(bits.coarse()) / (shape + 1) - bits.exponential() / abs(shape)
    centre = shape + 5 / 3
    step = 1 / (3 * fn.sqrt(centre))
    chosen, *proposals = (z * step for _ in range(3) for z in bits.normals())
    chosen = fn.maximum(chosen, -0.99)
    for w in proposals[:4]:
        # log(1 + w) beyond its cubic term. A large shape would magnify a difference's rounding.
        series = polynomial([(-1) ** (n + 1) / n for n in range(4, 10)], w) * (w * w) ** 2
        rest = fn.where(abs(w) < 1 / 16, series, log1p(w) - w * polynomial([1, -1 / 2, 1 / 3], w))
        chosen = fn.where(bits.coarse() < fn.exp(3 * rest * centre), w, chosen)
    growth = chosen * polynomial([3, 3, 1], chosen)
    return centre * fn.where(chosen > -1 / 16, 1 + growth, (1 + chosen) ** 3), exponent


@fused
def gamma(shape: Symbol, scale: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    core, exponent = _gamma_parts(shape, _bits(key, dtype))
    # In halves, so that a large scale can lift what would underflow.
    root = fn.exp(exponent / 2)
    return (scale * root * (core * root)).astype(dtype)


@fused
def gamma_parts(shape: Symbol, *key: Symbol) -> tuple[Symbol, Symbol]:
    return _gamma_parts(shape, Bits(key, shape.dtype))


def _ratio(core: Symbol, exponent: Symbol, other: Symbol, its_exponent: Symbol) -> Symbol:
    """One gamma draw over another. Both exponents may be infinite."""
    return core / other * fn.exp(fn.where(exponent == its_exponent, 0, exponent - its_exponent))


@fused
def beta(a: Symbol, a_exp: Symbol, b: Symbol, b_exp: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    odds = _ratio(a, a_exp, b, b_exp)
    return fn.where(odds < 1, odds / (1 + odds), 1 - 1 / (1 + odds)).astype(dtype)


@fused
def f(dfnum: Symbol, dfden: Symbol, *parts_and_key: Symbol, dtype: DType) -> Symbol:
    return (_ratio(*parts_and_key[:4]) * (dfden / dfnum)).astype(dtype)


@fused
def standard_t(df: Symbol, core: Symbol, exponent: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    widening = fn.where(fn.isinf(df), 1, fn.sqrt(df / 2 / core) * fn.exp(-exponent / 2))
    return (_bits(key, dtype).normals()[0] * widening).astype(dtype)


@fused
def noncentral_shape(df: Symbol, nonc: Symbol, count: Symbol) -> Symbol:
    """The shape of the gamma that a Poisson count picks from a noncentral chi-square's mixture."""
    return fn.where(fn.isnan(nonc), nonc, df / 2 + count.astype(df.dtype))


# Angles


@fused
def vonmises_attempts(chosen: Symbol, kappa: Symbol, *key: Symbol) -> Symbol:
    """Best and Fisher's method, in the tangent of half the angle, which suits any `kappa`."""
    bits, twice = Bits(key, kappa.dtype), 2 * fn.minimum(kappa, 1e36)
    least = 0.5 + 0.5 / (fn.hypot(twice, 1) + twice)
    width = fn.sqrt(least / (least + twice))
    for _ in range(_VONMISES_ATTEMPTS):
        turn = 2 * bits.coarse() - 1
        rise, run = width * quarter_sine(turn), quarter_sine(1 - abs(turn))
        level = least + twice * rise * rise / (rise * rise + run * run)
        chosen = fn.where(bits.coarse() < level * fn.exp(1 - level), rise / run, chosen)
    return chosen


@fused
def vonmises(mu: Symbol, kappa: Symbol, tangent: Symbol, *key: Symbol, dtype: DType) -> Symbol:
    angle = mu + 2 * fn.atan(tangent)
    angle = angle - math.tau * fn.rint(angle / math.tau)
    angle = fn.at_most(fn.at_least(angle, -math.pi), math.pi)
    return fn.where(fn.isnan(kappa), kappa, angle).astype(dtype)
