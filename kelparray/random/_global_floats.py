"""The continuous distributions, drawn from the stream that `ka.manual_seed` seeds."""

from __future__ import annotations

from .._array import ArrayLike, RealArray
from .._core import DTypeLike, ShapeLike
from ..banks import DeviceLike
from ._global import on


def standard_exponential(
    size: ShapeLike | None = None, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> RealArray:
    """Exponential floats with mean 1."""
    return on(device).standard_exponential(size, dtype=dtype)


def exponential(
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Exponential floats with mean `scale`."""
    return on(device).exponential(scale, size, dtype=dtype)


def rayleigh(
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Lengths of vectors of two normals with deviation `scale`."""
    return on(device).rayleigh(scale, size, dtype=dtype)


def weibull(
    a: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Weibull floats: standard exponentials to the power `1 / a`."""
    return on(device).weibull(a, size, dtype=dtype)


def pareto(
    a: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from 0 up with density `a / (1 + x) ** (a + 1)`: Pareto II, or Lomax."""
    return on(device).pareto(a, size, dtype=dtype)


def power(
    a: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats in [0, 1] with density `a * x ** (a - 1)`."""
    return on(device).power(a, size, dtype=dtype)


def gumbel(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from the Gumbel distribution of maxima, with mode `loc`."""
    return on(device).gumbel(loc, scale, size, dtype=dtype)


def laplace(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats whose distance from `loc`, either way, is exponential with mean `scale`."""
    return on(device).laplace(loc, scale, size, dtype=dtype)


def logistic(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from the logistic distribution with mean `loc`."""
    return on(device).logistic(loc, scale, size, dtype=dtype)


def standard_cauchy(
    size: ShapeLike | None = None, *, dtype: DTypeLike = None, device: DeviceLike = None
) -> RealArray:
    """Floats from the Cauchy distribution with quartiles -1 and 1."""
    return on(device).standard_cauchy(size, dtype=dtype)


def triangular(
    left: ArrayLike,
    mode: ArrayLike,
    right: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats whose density rises from `left` to `mode`, and falls to `right`."""
    return on(device).triangular(left, mode, right, size, dtype=dtype)


def lognormal(
    mean: ArrayLike = 0.0,
    sigma: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats whose logarithms are normal, with this `mean` and deviation `sigma`."""
    return on(device).lognormal(mean, sigma, size, dtype=dtype)


def wald(
    mean: ArrayLike,
    scale: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from the inverse Gaussian distribution, with variance `mean ** 3 / scale`."""
    return on(device).wald(mean, scale, size, dtype=dtype)


def standard_gamma(
    shape: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from the gamma distribution with scale 1."""
    return on(device).standard_gamma(shape, size, dtype=dtype)


def gamma(
    shape: ArrayLike,
    scale: ArrayLike = 1.0,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from the gamma distribution, with mean `shape * scale`."""
    return on(device).gamma(shape, scale, size, dtype=dtype)


def chisquare(
    df: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Sums of the squares of `df` standard normals. `df` need not be whole."""
    return on(device).chisquare(df, size, dtype=dtype)


def noncentral_chisquare(
    df: ArrayLike,
    nonc: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """`chisquare`, for normals whose squared means sum to `nonc`."""
    return on(device).noncentral_chisquare(df, nonc, size, dtype=dtype)


def beta(
    a: ArrayLike,
    b: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats in [0, 1] from the beta distribution, with mean `a / (a + b)`."""
    return on(device).beta(a, b, size, dtype=dtype)


def f(
    dfnum: ArrayLike,
    dfden: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Ratios of two chi-squares, each over its degrees of freedom."""
    return on(device).f(dfnum, dfden, size, dtype=dtype)


def noncentral_f(
    dfnum: ArrayLike,
    dfden: ArrayLike,
    nonc: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """`f`, with a noncentral chi-square as the numerator."""
    return on(device).noncentral_f(dfnum, dfden, nonc, size, dtype=dtype)


def standard_t(
    df: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Floats from Student's t distribution with `df` degrees of freedom."""
    return on(device).standard_t(df, size, dtype=dtype)


def vonmises(
    mu: ArrayLike,
    kappa: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Angles in [-pi, pi], gathered round `mu` the more closely the larger `kappa` is."""
    return on(device).vonmises(mu, kappa, size, dtype=dtype)
