"""The discrete distributions as kernels. They work in float32 and integers on every device.

A parameter that needs more digits comes as two float32, `high + low`. A count with a small mean
inverts a table of its probabilities; one with a larger mean inverts a series.
"""

import itertools
import math
from collections.abc import Callable
from typing import Literal

from .._array import fused
from .._core import FLOAT32, INT32, INT64, UINT64, Element, Symbol, functions as fn
from ._bits import LARGEST, Bits, log1p, polynomial
from ._expansion import LEAST_MEAN, beyond_normal

# Which means a kernel must serve. Leaving out a method that none needs changes no draw.
Means = Literal["small", "large", "any"]

_TABLE_END = 66  # With a mean below LEAST_MEAN, a larger count has a chance below 1e-12.
_WORD = 2**32 - 1

# An attempt fails with a chance below 0.297, so all 18 do with one below 4e-10.
HYPERGEOMETRIC_LAUNCHES, _HYPERGEOMETRIC_ATTEMPTS = 9, 2
_ZIPF_ATTEMPTS = 5  # Each fails with a chance below 0.0166, and all with one below 2e-9.


def _from_table(ratio: Callable[[int], Symbol], level: Symbol) -> Symbol:
    """The count at a uniform `level`, where `ratio(k)` is k's probability over that of k - 1.

    Sums start from the far end, so that rare large counts keep their relative precision.
    """
    terms = list(itertools.accumulate(map(ratio, range(1, _TABLE_END + 1)), _next_term))
    tails = list(itertools.accumulate(reversed(terms)))
    level = level * (tails[-1] + 1)
    first, *rest = ((level < tail).astype(INT32) for tail in tails)
    return sum(rest, first).astype(INT64)


def _next_term(term: Symbol, ratio: Symbol) -> Symbol:
    """What is too small to be drawn becomes 0, as processors are slow on subnormal numbers."""
    return fn.where(term > 1e-20, term, 0) * ratio


def _from_series(
    whole: Symbol, part: Symbol, deviation: Symbol, skew: Element, z: Symbol, blur: Symbol
) -> Symbol:
    """The count at a normal `z`, for the mean `whole + part`.

    The uniform `blur` fills the gaps between float32's values, and adds 1e-12 to the variance.
    """
    offset = deviation * z
    steps = fn.floor(offset)
    rest = beyond_normal(z, deviation, skew) + (blur - 0.5) * (deviation * 2.0**-18)
    carried = fn.floor(part)
    rest = fn.floor((offset - steps) + (part - carried + 0.5) + rest)
    return fn.maximum(whole + carried.astype(INT64) + steps.astype(INT64) + rest.astype(INT64), 0)


def _either(means: Means, mean: Symbol, small: Symbol, large: Symbol) -> Symbol:
    if means == "any":
        return fn.where(mean < LEAST_MEAN, small, large)
    return small if means == "small" else large


@fused
def poisson(high: Symbol, low: Symbol, *key: Symbol, means: Means) -> Symbol:
    bits, whole = Bits(key, FLOAT32), fn.floor(high)
    level, z = bits.fine(), bits.normals()[0]
    small = _from_table(lambda k: high * (1 / k), level)
    large = _from_series(whole.astype(INT64), (high - whole) + low, fn.sqrt(high), 1, z, level)
    return _either(means, high, small, large)


def _product(n: Symbol, high: Symbol, low: Symbol) -> tuple[Symbol, Symbol]:
    """`n * (high + low)` as an integer plus a float, for `high` up to a half."""
    scaled = high * 2.0**32
    upper = fn.floor(scaled)
    lower = fn.floor((scaled - upper) * 2.0**32)
    low = low + ((scaled - upper) - lower * 2.0**-32) * 2.0**-32
    (a, b), (c, d) = (n >> 32, n & _WORD), (upper.astype(INT64), lower.astype(INT64))
    a, b, c, d = (x.astype(UINT64) for x in (a, b, c, d))
    middle = a * d + b * c + ((b * d) >> 32)
    part = (middle & _WORD).astype(INT64).astype(FLOAT32) * 2.0**-32
    return (a * c + (middle >> 32)).astype(INT64), part + n.astype(FLOAT32) * low


def _binomial(n: Symbol, high: Symbol, low: Symbol, bits: Bits, means: Means) -> Symbol:
    mirrored = high > 0.5  # Then the failures are counted.
    high, low = fn.where(mirrored, 1 - high, high), fn.where(mirrored, -low, low)
    p, trials = high + low, n.astype(FLOAT32)
    level, z, odds = bits.fine(), bits.normals()[0], p / (1 - p)
    small = _from_table(lambda k: fn.maximum(trials - (k - 1), 0) * (odds * (1 / k)), level)
    deviation = fn.sqrt(trials * p * (1 - p))
    large = fn.minimum(_from_series(*_product(n, high, low), deviation, 1 - 2 * p, z, level), n)
    count = _either(means, trials * p, small, large)
    return fn.where(mirrored, n - count, count)


@fused
def binomial(n: Symbol, high: Symbol, low: Symbol, *key: Symbol, means: Means) -> Symbol:
    return _binomial(n, high, low, Bits(key, FLOAT32), means)


def _log_complement(high: Symbol, low: Symbol) -> Symbol:
    """`log(1 - p)`, precise near both ends."""
    return fn.where(high < 0.5, log1p(-high), fn.log((1 - high) - low))


def _trials(rate: Symbol, bits: Bits) -> Symbol:
    """A geometric count from 1, where each trial fails with probability `exp(-rate)`."""
    return fn.minimum(bits.floor(bits.exponential() / abs(rate)), LARGEST - 1) + 1


@fused
def geometric(high: Symbol, low: Symbol, *key: Symbol) -> Symbol:
    return _trials(_log_complement(high, low), Bits(key, FLOAT32))


@fused
def logseries(high: Symbol, low: Symbol, *key: Symbol) -> Symbol:
    """Kemp's mixture: a geometric count whose chance of success is `(1 - p) ** uniform`."""
    bits = Bits(key, FLOAT32)
    power = bits.fine() * _log_complement(high, low)
    return _trials(fn.where(power > -0.7, fn.log(-fn.expm1(power)), log1p(-fn.exp(power))), bits)


@fused
def zipf(excess: Symbol, *key: Symbol) -> Symbol:
    """Rejection from the density `x ** -a`, rounded, with 1 given just its own weight.

    `excess` is `a - 1`. As in NumPy, the distribution ends where int64 does.
    """
    bits, excess = Bits(key, FLOAT32), fn.minimum(excess, 100)
    span = math.log(9.2e18 / 1.5) * excess
    beyond, within = fn.exp(-span), -fn.expm1(-span)
    weight = fn.exp(-math.log(1.5) * excess) * within / excess  # Of the counts above 1.
    chosen: Element = 1.0
    for _ in range(_ZIPF_ATTEMPTS):
        level = bits.fine() * (1 + 1 / weight)
        taken = (1 - level) * within
        logarithm = fn.where(taken < 0.5, log1p(-taken), fn.log(beyond + level * within))
        x = fn.where(level < 1, 1.5 * fn.exp(-logarithm / excess), 1)
        # The mean of the density over the count's interval, relative to its value at the middle.
        half = 0.5 / fn.floor(x + 0.5)
        odd = half * polynomial([1 / n for n in range(1, 14, 2)], half * half)
        even = log1p(-half * half) / 2
        mean = fn.exp(-excess * even) * fn.sinh(excess * odd) / (excess * half)
        chosen = fn.where((level >= 1) | (bits.coarse() * mean < 1), x, chosen)
    return fn.maximum(bits.floor(fn.symbol(chosen) + 0.5), 1)


class _Urn:
    """A hypergeometric count, mirrored so that `drawn <= marked <= total / 2`."""

    def __init__(self, good: Symbol, bad: Symbol, sample: Symbol) -> None:
        self._good, self._bad, self._sample, self.total = good, bad, sample, good + bad
        fewer, self._taken = fn.minimum(good, bad), fn.minimum(sample, self.total - sample)
        self.drawn, self.marked = fn.minimum(fewer, self._taken), fn.maximum(fewer, self._taken)
        self.size = fn.maximum(self.total, 1).astype(FLOAT32)
        self.p = self.marked.astype(FLOAT32) / self.size
        self.mean = self.drawn.astype(FLOAT32) * self.p

    def restored(self, count: Symbol) -> Symbol:
        """The good items in the sample."""
        count = fn.where(self._good > self._bad, self._taken - count, count)
        return fn.where(self._taken < self._sample, self._good - count, count)


@fused
def hypergeometric_start(good: Symbol, bad: Symbol, sample: Symbol, *key: Symbol) -> Symbol:
    """The draw where the mirrored mean is small. Elsewhere it is that mean, as the fallback."""
    urn = _Urn(good, bad, sample)
    drawn, marked = urn.drawn.astype(FLOAT32), urn.marked.astype(FLOAT32)
    others = (urn.total - urn.drawn - urn.marked).astype(FLOAT32)
    small = _from_table(
        lambda k: fn.maximum(drawn - (k - 1), 0) * (marked - (k - 1)) / ((others + k) * k),
        Bits(key, FLOAT32).fine(),
    )
    return urn.restored(_either("any", urn.mean, small, urn.mean.astype(INT64)))


def _log_factorial_excess(centre: Symbol, offset: Symbol) -> Symbol:
    """`log((centre + offset)!)`, less a constant and `offset * log(centre)`, after Stirling."""
    x, size = offset / centre, centre + offset
    logarithm, s = log1p(x), x / (2 + x)
    series = s * (offset + 2 * size * s * s * polynomial([1 / 3, 1 / 5, 1 / 7, 1 / 9], s * s))
    deviance = fn.where(abs(s) < 1 / 8, series, size * logarithm - offset)
    remainder = polynomial([1 / 12, -1 / 360, 1 / 1260], 1 / (size * size)) / size
    return fn.where(
        size < 0.5, centre - fn.log(math.tau * centre) / 2, deviance + logarithm / 2 + remainder
    )


@fused
def hypergeometric_attempts(
    chosen: Symbol, good: Symbol, bad: Symbol, sample: Symbol, *key: Symbol
) -> Symbol:
    """Rejection from drawing with replacement.

    A proposal is kept as often as the items that are not drawn, if each were marked with the same
    probability, would hold the rest of the marks, relative to the likeliest number.
    """
    urn, bits = _Urn(good, bad, sample), Bits(key, FLOAT32)
    whole = urn.mean.astype(INT64)  # Its rounding goes into `part`, with no integer division.
    part = (urn.drawn * urn.marked - whole * urn.total).astype(FLOAT32) / urn.size
    left = (urn.total - urn.drawn).astype(FLOAT32)

    def rarity(excess: Symbol) -> Symbol:
        marked = _log_factorial_excess(left * urn.p, -excess)
        return marked + _log_factorial_excess(left * (1 - urn.p), excess)

    least = rarity(-fn.floor(urn.p - part) - part)
    deviation = fn.sqrt(urn.mean * (1 - urn.p))
    for z in bits.normals()[:_HYPERGEOMETRIC_ATTEMPTS]:
        count = _from_series(whole, part, deviation, 1 - 2 * urn.p, z, bits.coarse())
        kept = bits.coarse() < fn.exp(least - rarity((count - whole).astype(FLOAT32) - part))
        kept = kept & (count <= urn.drawn) & (urn.mean >= LEAST_MEAN)
        chosen = fn.where(kept, urn.restored(count), chosen)
    return chosen
