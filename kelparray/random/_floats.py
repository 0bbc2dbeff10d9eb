"""The Generator's continuous distributions, beyond the uniform and the normal."""

from __future__ import annotations

from typing import Literal

from .. import _ops as xp
from .._array import ArrayLike, RealArray
from .._core import DTypeLike, ShapeLike, computed_as
from . import _float_kernels as kernels
from ._counts import LARGEST_MEAN, poisson_counts
from ._draw import NOT_NEGATIVE, POSITIVE, Draw, Drawing, Rule, Value

_TRIANGLE = Rule(
    "must be in that order, with left below right",
    lambda left, mode, right: ~((left > mode) | (mode > right) | (left == right)),
)
_NONCENTRALITY = Rule(
    f"must be from 0 to {LARGEST_MEAN}", lambda x: ~((x < 0) | (x > LARGEST_MEAN))
)


def _noncentral_shape(draw: Draw, df: Value, nonc: ArrayLike) -> RealArray:
    nonc = draw.fixed("nonc", nonc, _NONCENTRALITY)
    count = poisson_counts(draw, nonc / 2)
    return kernels.noncentral_shape(draw.operand(df), draw.operand(nonc), count)


class Floats(Drawing):
    """Continuous distributions. Parameters pass gradients, except those read with `fixed`."""

    def standard_exponential(
        self,
        size: ShapeLike | None = None,
        dtype: DTypeLike = None,
        method: Literal["zig", "inv"] = "zig",
        out: RealArray | None = None,
    ) -> RealArray:
        """Exponential floats with mean 1. Either `method` gives the same ones."""
        draw = self._begin("standard_exponential", size, dtype=dtype, out=out)
        return draw.finish(kernels.exponential, draw.real("scale", 1))

    def exponential(
        self, scale: ArrayLike = 1.0, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Exponential floats with mean `scale`."""
        draw = self._begin("exponential", size, scale, dtype=dtype)
        return draw.finish(kernels.exponential, draw.real("scale", scale, NOT_NEGATIVE))

    def rayleigh(
        self, scale: ArrayLike = 1.0, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Lengths of vectors of two normals with deviation `scale`."""
        draw = self._begin("rayleigh", size, scale, dtype=dtype)
        return draw.finish(kernels.rayleigh, draw.real("scale", scale, NOT_NEGATIVE))

    def weibull(
        self, a: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Weibull floats: standard exponentials to the power `1 / a`."""
        draw = self._begin("weibull", size, a, dtype=dtype)
        return draw.finish(kernels.weibull, draw.real("a", a, NOT_NEGATIVE))

    def pareto(
        self, a: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Floats from 0 up with density `a / (1 + x) ** (a + 1)`: Pareto II, or Lomax."""
        draw = self._begin("pareto", size, a, dtype=dtype)
        return draw.finish(kernels.pareto, draw.real("a", a, POSITIVE))

    def power(
        self, a: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Floats in [0, 1] with density `a * x ** (a - 1)`."""
        draw = self._begin("power", size, a, dtype=dtype)
        return draw.finish(kernels.power, draw.real("a", a, POSITIVE))

    def gumbel(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats from the Gumbel distribution of maxima, with mode `loc`."""
        draw = self._begin("gumbel", size, loc, scale, dtype=dtype)
        return draw.finish(
            kernels.gumbel, draw.real("loc", loc), draw.real("scale", scale, NOT_NEGATIVE)
        )

    def laplace(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats whose distance from `loc`, either way, is exponential with mean `scale`."""
        draw = self._begin("laplace", size, loc, scale, dtype=dtype)
        return draw.finish(
            kernels.laplace, draw.real("loc", loc), draw.real("scale", scale, NOT_NEGATIVE)
        )

    def logistic(
        self,
        loc: ArrayLike = 0.0,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats from the logistic distribution with mean `loc`."""
        draw = self._begin("logistic", size, loc, scale, dtype=dtype)
        return draw.finish(
            kernels.logistic, draw.real("loc", loc), draw.real("scale", scale, NOT_NEGATIVE)
        )

    def standard_cauchy(
        self, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Floats from the Cauchy distribution with quartiles -1 and 1."""
        draw = self._begin("standard_cauchy", size, dtype=dtype)
        return draw.finish(kernels.standard_cauchy)

    def triangular(
        self,
        left: ArrayLike,
        mode: ArrayLike,
        right: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats whose density rises from `left` to `mode`, and falls to `right`."""
        draw = self._begin("triangular", size, left, mode, right, dtype=dtype)
        corners = draw.real("left", left), draw.real("mode", mode), draw.real("right", right)
        first = draw.require("left, mode and right", _TRIANGLE, *corners)
        return draw.finish(kernels.triangular, first, *corners[1:])

    def lognormal(
        self,
        mean: ArrayLike = 0.0,
        sigma: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats whose logarithms are normal, with this `mean` and deviation `sigma`."""
        draw = self._begin("lognormal", size, mean, sigma, dtype=dtype)
        return draw.finish(
            kernels.lognormal, draw.real("mean", mean), draw.real("sigma", sigma, NOT_NEGATIVE)
        )

    def wald(
        self,
        mean: ArrayLike,
        scale: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats from the inverse Gaussian distribution, with variance `mean ** 3 / scale`."""
        draw = self._begin("wald", size, mean, scale, dtype=dtype)
        return draw.finish(
            kernels.wald, draw.fixed("mean", mean, POSITIVE), draw.fixed("scale", scale, POSITIVE)
        )

    def standard_gamma(
        self,
        shape: ArrayLike,
        size: ShapeLike | None = None,
        dtype: DTypeLike = None,
        out: RealArray | None = None,
    ) -> RealArray:
        """Floats from the gamma distribution with scale 1."""
        draw = self._begin("standard_gamma", size, shape, dtype=dtype, out=out)
        shape = draw.fixed("shape", shape, NOT_NEGATIVE)
        return draw.finish(kernels.gamma, shape, draw.real("scale", 1))

    def gamma(
        self,
        shape: ArrayLike,
        scale: ArrayLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Floats from the gamma distribution, with mean `shape * scale`.

        >>> round(ka.random.default_rng(0).gamma(2, 3, size=10_000).mean().item())
        6
        """
        draw = self._begin("gamma", size, shape, scale, dtype=dtype)
        shape = draw.fixed("shape", shape, NOT_NEGATIVE)
        return draw.finish(kernels.gamma, shape, draw.real("scale", scale, NOT_NEGATIVE))

    def chisquare(
        self, df: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Sums of the squares of `df` standard normals. `df` need not be whole."""
        draw = self._begin("chisquare", size, df, dtype=dtype)
        return draw.finish(kernels.gamma, draw.fixed("df", df, POSITIVE) / 2, draw.real("scale", 2))

    def noncentral_chisquare(
        self,
        df: ArrayLike,
        nonc: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """`chisquare`, for normals whose squared means sum to `nonc`."""
        draw = self._begin("noncentral_chisquare", size, df, nonc, dtype=dtype)
        shape = _noncentral_shape(draw, draw.fixed("df", df, POSITIVE), nonc)
        return draw.finish(kernels.gamma, shape, draw.real("scale", 2))

    def beta(
        self, a: ArrayLike, b: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Floats in [0, 1] from the beta distribution, with mean `a / (a + b)`."""
        draw = self._begin("beta", size, a, b, dtype=dtype)
        a, b = draw.fixed("a", a, POSITIVE), draw.fixed("b", b, POSITIVE)
        parts = *draw.run(kernels.gamma_parts, a), *draw.run(kernels.gamma_parts, b)
        return draw.finish(kernels.beta, *parts)

    def f(
        self,
        dfnum: ArrayLike,
        dfden: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Ratios of two chi-squares, each over its degrees of freedom."""
        draw = self._begin("f", size, dfnum, dfden, dtype=dtype)
        top, bottom = draw.fixed("dfnum", dfnum, POSITIVE), draw.fixed("dfden", dfden, POSITIVE)
        parts = *draw.run(kernels.gamma_parts, top / 2), *draw.run(kernels.gamma_parts, bottom / 2)
        return draw.finish(kernels.f, top, bottom, *parts)

    def noncentral_f(
        self,
        dfnum: ArrayLike,
        dfden: ArrayLike,
        nonc: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """`f`, with a noncentral chi-square as the numerator."""
        draw = self._begin("noncentral_f", size, dfnum, dfden, nonc, dtype=dtype)
        top, bottom = draw.fixed("dfnum", dfnum, POSITIVE), draw.fixed("dfden", dfden, POSITIVE)
        shape = _noncentral_shape(draw, top, nonc)
        parts = *draw.run(kernels.gamma_parts, shape), *draw.run(kernels.gamma_parts, bottom / 2)
        return draw.finish(kernels.f, top, bottom, *parts)

    def standard_t(
        self, df: ArrayLike, size: ShapeLike | None = None, *, dtype: DTypeLike = None
    ) -> RealArray:
        """Floats from Student's t distribution with `df` degrees of freedom."""
        draw = self._begin("standard_t", size, df, dtype=dtype)
        df = draw.fixed("df", df, POSITIVE)
        return draw.finish(kernels.standard_t, df, *draw.run(kernels.gamma_parts, df / 2))

    def vonmises(
        self,
        mu: ArrayLike,
        kappa: ArrayLike,
        size: ShapeLike | None = None,
        *,
        dtype: DTypeLike = None,
    ) -> RealArray:
        """Angles in [-pi, pi], gathered round `mu` the more closely the larger `kappa` is."""
        draw = self._begin("vonmises", size, mu, kappa, dtype=dtype)
        mu, kappa = draw.real("mu", mu), draw.fixed("kappa", kappa, NOT_NEGATIVE)
        kappa = draw.operand(kappa)
        tangent = xp.zeros(draw.shape, computed_as(draw.dtype), device=draw.bank.device)
        for _ in range(kernels.VONMISES_LAUNCHES):
            tangent = draw.run(kernels.vonmises_attempts, tangent, kappa)
        return draw.finish(kernels.vonmises, mu, kappa, tangent)
