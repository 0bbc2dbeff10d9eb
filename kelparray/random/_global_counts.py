"""Counts and vectors, drawn from the stream that `ka.manual_seed` seeds."""

from __future__ import annotations

from typing import Literal

from .._array import ArrayLike, RealArray
from .._core import DTypeLike, ShapeLike
from ..banks import DeviceLike
from ._global import on


def poisson(
    lam: ArrayLike = 1.0, size: ShapeLike | None = None, *, device: DeviceLike = None
) -> RealArray:
    """Counts from the Poisson distribution with mean `lam`."""
    return on(device).poisson(lam, size)


def binomial(
    n: ArrayLike, p: ArrayLike, size: ShapeLike | None = None, *, device: DeviceLike = None
) -> RealArray:
    """The successes in `n` trials that each succeed with probability `p`."""
    return on(device).binomial(n, p, size)


def negative_binomial(
    n: ArrayLike, p: ArrayLike, size: ShapeLike | None = None, *, device: DeviceLike = None
) -> RealArray:
    """The failures before the `n`th success. `n` need not be whole."""
    return on(device).negative_binomial(n, p, size)


def geometric(
    p: ArrayLike, size: ShapeLike | None = None, *, device: DeviceLike = None
) -> RealArray:
    """The trials up to and including the first success."""
    return on(device).geometric(p, size)


def logseries(
    p: ArrayLike, size: ShapeLike | None = None, *, device: DeviceLike = None
) -> RealArray:
    """Counts from 1 up, with probabilities in proportion to `p ** k / k`."""
    return on(device).logseries(p, size)


def zipf(a: ArrayLike, size: ShapeLike | None = None, *, device: DeviceLike = None) -> RealArray:
    """Counts from 1 up, with probabilities in proportion to `k ** -a`."""
    return on(device).zipf(a, size)


def hypergeometric(
    ngood: ArrayLike,
    nbad: ArrayLike,
    nsample: ArrayLike,
    size: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """The good items among `nsample` that are drawn without replacement."""
    return on(device).hypergeometric(ngood, nbad, nsample, size)


def dirichlet(
    alpha: ArrayLike,
    size: ShapeLike | None = None,
    *,
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Vectors that sum to 1, with means in proportion to the last axis of `alpha`."""
    return on(device).dirichlet(alpha, size, dtype=dtype)


def multinomial(
    n: ArrayLike, pvals: ArrayLike, size: ShapeLike | None = None, *, device: DeviceLike = None
) -> RealArray:
    """How often each outcome comes up in `n` trials. The last gets what `pvals` leave over."""
    return on(device).multinomial(n, pvals, size)


def multivariate_normal(
    mean: ArrayLike,
    cov: ArrayLike,
    size: ShapeLike | None = None,
    check_valid: Literal["warn", "raise", "ignore"] = "warn",
    tol: float = 1e-08,
    *,
    method: Literal["svd", "eigh", "cholesky"] = "svd",
    dtype: DTypeLike = None,
    device: DeviceLike = None,
) -> RealArray:
    """Normal vectors with this mean and covariance matrix."""
    return on(device).multivariate_normal(
        mean, cov, size, check_valid, tol, method=method, dtype=dtype
    )
