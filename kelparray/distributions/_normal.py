"""The normal distribution."""

from __future__ import annotations

import math
from typing import Self

from .._array import ArrayLike, RealArray, fused
from .._core import ShapeLike, Symbol, as_shape, functions as fn
from .._habits import randn
from ..special import ndtr
from ._distribution import Distribution, demand, observed, parameters, wide

_LOG_ROOT_TAU = 0.5 * math.log(2 * math.pi)


def _positive(scale: Symbol, check: bool) -> Symbol:
    return demand(scale, scale > 0, "Normal: scale must be above 0.", check)


@fused
def _shifted(noise: Symbol, loc: Symbol, scale: Symbol, *, check: bool) -> Symbol:
    return loc + noise * _positive(scale, check)


@fused
def _log_density(value: Symbol, loc: Symbol, scale: Symbol, *, check: bool) -> Symbol:
    dtype, scale = ((value - loc) / scale).dtype, wide(_positive(scale, check))
    z = (value - wide(loc)) / scale
    return (-0.5 * z * z - fn.log(scale) - _LOG_ROOT_TAU).astype(dtype)


@fused
def _standardised(value: Symbol, loc: Symbol, scale: Symbol, *, check: bool) -> Symbol:
    return (value - loc) / _positive(scale, check)


@fused
def _entropy(scale: Symbol, *, check: bool) -> Symbol:
    return fn.log(_positive(scale, check)) + (0.5 + _LOG_ROOT_TAU)


@fused
def _divergence(loc: Symbol, scale: Symbol, to: Symbol, unit: Symbol, *, check: bool) -> Symbol:
    dtype, unit = (loc + scale + to + unit).dtype, wide(_positive(unit, check))
    ratio, z = _positive(scale, check) / unit, (wide(loc) - to) / unit
    return (0.5 * (ratio * ratio + z * z - 1) - fn.log(ratio)).astype(dtype)


class Normal(Distribution):
    """Normal distributions with mean `loc` and standard deviation `scale`, which broadcast.

    >>> ka.distributions.Normal(ka.zeros(3), 2.0).rsample((5,)).shape
    (5, 3)
    """

    has_rsample = True

    def __init__(self, loc: ArrayLike, scale: ArrayLike, validate_args: bool | None = None) -> None:
        self.loc, self.scale = parameters("Normal", loc, scale)
        super().__init__(self.loc.shape, validate_args)

    @property
    def mean(self) -> RealArray:
        """`loc`."""
        return self.loc

    @property
    def mode(self) -> RealArray:
        """The likeliest value, `loc`."""
        return self.loc

    @property
    def stddev(self) -> RealArray:
        """`scale`."""
        return self.scale

    @property
    def variance(self) -> RealArray:
        """The square of `scale`."""
        return self.scale.square()

    def rsample(self, sample_shape: ShapeLike = ()) -> RealArray:
        """`loc + scale * noise`, through which gradients reach both."""
        shape = (*as_shape(sample_shape), *self.batch_shape)
        noise = randn(shape, dtype=self.loc.dtype, device=self.loc.device)
        return _shifted(noise, self.loc, self.scale, check=self._check)

    def log_prob(self, value: ArrayLike) -> RealArray:
        """The logarithm of the density at `value`."""
        return _log_density(observed(value, self.loc), self.loc, self.scale, check=self._check)

    def cdf(self, value: ArrayLike) -> RealArray:
        """The probability of a draw below `value`."""
        value = observed(value, self.loc)
        return ndtr(_standardised(value, self.loc, self.scale, check=self._check))

    def entropy(self) -> RealArray:
        """The entropy of each distribution, in nats."""
        return _entropy(self.scale, check=self._check)

    def _divergence(self, other: Self) -> RealArray:
        check = self._check and other._check
        return _divergence(self.loc, self.scale, other.loc, other.scale, check=check)
