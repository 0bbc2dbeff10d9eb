"""The Generator's discrete distributions. Their results are int64."""

from __future__ import annotations

import numpy as np

from .._array import ArrayLike, RealArray
from .._core import FLOAT32, ShapeLike
from . import _count_kernels as kernels
from ._draw import NOT_NEGATIVE, Draw, Drawing, Rule, Value
from ._expansion import LEAST_MEAN
from ._float_kernels import gamma

LARGEST_MEAN = 9.2e18  # Counts must fit int64.
URN = Rule("must be from 0 to below 1e9", lambda n: (n >= 0) & (n < 10**9))
PROBABILITY = Rule("must be from 0 to 1", lambda p: (p >= 0) & (p <= 1))
_MEAN = Rule(f"must be from 0 to {LARGEST_MEAN}", lambda x: (x >= 0) & (x <= LARGEST_MEAN))
_POSSIBLE = Rule("must be above 0, and at most 1", lambda p: (p > 0) & (p <= 1))
_UNCERTAIN = Rule("must be from 0 to below 1", lambda p: (p >= 0) & (p < 1))
_ABOVE_ZERO = Rule("must be above 0", lambda n: n > 0)
_ABOVE_ONE = Rule("must be above 1", lambda a: a > 1)
_SAMPLE = Rule("must be from 0 to ngood + nbad", lambda n, good, bad: (n >= 0) & (n <= good + bad))
_FITS = Rule(
    "must keep the counts within int64",
    lambda n, p: (1 - p) * (n + 10 * n**0.5) <= LARGEST_MEAN * p,
)
# A float32 gamma's rounding would be more than a thousandth of its deviation.
_SINGLE = Rule("must be at most 1e8 on a device without float64", lambda n: n <= 1e8)


def _checked(draw: Draw, label: str, value: ArrayLike, rule: Rule) -> Value:
    """A real parameter in its own precision. Counts have no gradient."""
    value = value.detach() if isinstance(value, RealArray) else value
    return draw.require(label, rule, draw.read(label, value))


def _means(mean: Value | None) -> kernels.Means:
    """Which methods these means need. The margin is for the kernel's own rounding."""
    if mean is None or isinstance(mean, RealArray):
        return "any"
    if np.all(mean < LEAST_MEAN - 0.01):
        return "small"
    return "large" if np.all(mean > LEAST_MEAN + 0.01) else "any"


def _on_host(*values: Value) -> bool:
    return not any(isinstance(value, RealArray) for value in values)


def poisson_counts(draw: Draw, mean: Value) -> RealArray:
    """Poisson counts for checked means."""
    return draw.run(kernels.poisson, *draw.halves(mean), means=_means(mean))


def hypergeometric_counts(draw: Draw, good: Value, bad: Value, sample: Value) -> RealArray:
    """Hypergeometric counts for checked parameters."""
    mean = None
    if _on_host(good, bad, sample):
        total = good + bad
        mean = np.minimum(good, bad) * np.minimum(sample, total - sample) / np.maximum(total, 1)
    urn = [draw.operand(value) for value in (good, bad, sample)]
    count = draw.run(kernels.hypergeometric_start, *urn)
    for _ in range(kernels.HYPERGEOMETRIC_LAUNCHES):
        if _means(mean) == "small":
            draw.skip()
        else:
            count = draw.run(kernels.hypergeometric_attempts, count, *urn)
    return count


class Counts(Drawing):
    """Discrete distributions."""

    def poisson(self, lam: ArrayLike = 1.0, size: ShapeLike | None = None) -> RealArray:
        """Counts from the Poisson distribution with mean `lam`.

        >>> ka.random.default_rng(0).poisson([1, 100], size=(3, 2)).shape
        (3, 2)
        """
        draw = self._begin("poisson", size, lam)
        return poisson_counts(draw, _checked(draw, "lam", lam, _MEAN))

    def binomial(self, n: ArrayLike, p: ArrayLike, size: ShapeLike | None = None) -> RealArray:
        """The successes in `n` trials that each succeed with probability `p`."""
        draw = self._begin("binomial", size, n, p)
        n, p = draw.whole("n", n, NOT_NEGATIVE), _checked(draw, "p", p, PROBABILITY)
        means = _means(n * np.minimum(p, 1 - p) if _on_host(n, p) else None)
        return draw.run(kernels.binomial, n, *draw.halves(p), means=means)

    def negative_binomial(
        self, n: ArrayLike, p: ArrayLike, size: ShapeLike | None = None
    ) -> RealArray:
        """The failures before the `n`th success. `n` need not be whole."""
        draw = self._begin("negative_binomial", size, n, p)
        n, p = _checked(draw, "n", n, _ABOVE_ZERO), _checked(draw, "p", p, _POSSIBLE)
        dtype = FLOAT32 if _on_host(n) and np.all(n <= 1e6) else draw.dtype
        if not draw.bank.has_float64:
            n = draw.require("n", _SINGLE, n)
        n = draw.require("n and p", _FITS, n, p)
        # A Poisson count whose mean is a gamma draw.
        shape, scale = draw.read("n", n, dtype), draw.read("p", (1 - p) / p, dtype)
        return poisson_counts(draw, draw.run(gamma, shape, scale, dtype=dtype))

    def geometric(self, p: ArrayLike, size: ShapeLike | None = None) -> RealArray:
        """The trials up to and including the first success."""
        draw = self._begin("geometric", size, p)
        return draw.run(kernels.geometric, *draw.halves(_checked(draw, "p", p, _POSSIBLE)))

    def logseries(self, p: ArrayLike, size: ShapeLike | None = None) -> RealArray:
        """Counts from 1 up, with probabilities in proportion to `p ** k / k`."""
        draw = self._begin("logseries", size, p)
        return draw.run(kernels.logseries, *draw.halves(_checked(draw, "p", p, _UNCERTAIN)))

    def zipf(self, a: ArrayLike, size: ShapeLike | None = None) -> RealArray:
        """Counts from 1 up, with probabilities in proportion to `k ** -a`."""
        draw = self._begin("zipf", size, a)
        return draw.run(
            kernels.zipf, draw.read("a", _checked(draw, "a", a, _ABOVE_ONE) - 1, FLOAT32)
        )

    def hypergeometric(
        self, ngood: ArrayLike, nbad: ArrayLike, nsample: ArrayLike, size: ShapeLike | None = None
    ) -> RealArray:
        """The good items among `nsample` that are drawn without replacement."""
        draw = self._begin("hypergeometric", size, ngood, nbad, nsample)
        good, bad = draw.whole("ngood", ngood, URN), draw.whole("nbad", nbad, URN)
        sample = draw.require("nsample", _SAMPLE, draw.whole("nsample", nsample), good, bad)
        return hypergeometric_counts(draw, good, bad, sample)
