"""The distribution of one trial."""

from __future__ import annotations

import math
from typing import NamedTuple, Self

import numpy as np

from .._array import ArrayLike, RealArray, fused
from .._core import ShapeLike, Symbol, as_shape, functions as fn
from .._habits import bernoulli
from ._distribution import Distribution, demand, observed, one_of, short_of_certain, wide, within


class _Form(NamedTuple):
    """How to read the one parameter, inside a kernel."""

    is_logit: bool
    check: bool

    def _checked(self, x: Symbol) -> Symbol:
        if self.is_logit:
            return demand(x, ~fn.isnan(x), "Bernoulli: a logit is NaN.", self.check)
        return demand(x, (x >= 0) & (x <= 1), "Bernoulli: probs must be in [0, 1].", self.check)

    def chance(self, x: Symbol) -> Symbol:
        x = wide(self._checked(x))
        return fn.logistic(x) if self.is_logit else x

    def logit(self, x: Symbol) -> Symbol:
        if self.is_logit:  # Finite, so that an outcome that cannot happen adds nothing.
            most = float(np.finfo(x.dtype).max)
            return within(wide(self._checked(x)), -most, most)
        p = short_of_certain(self._checked(x))
        return fn.log(p) - fn.log1p(-p)

    def is_always(self, x: Symbol, outcome: int) -> Symbol:
        return x == ((-math.inf, math.inf)[outcome] if self.is_logit else outcome)


def _surprise(share: Symbol, logit: Symbol) -> Symbol:
    """The cross-entropy from ones at this share to the distribution with this logit."""
    return share * fn.logaddexp(0, -logit) + (1 - share) * fn.logaddexp(0, logit)


@fused
def _logits(p: Symbol, *, form: _Form) -> Symbol:
    return form.logit(p).astype(p.dtype)


@fused
def _log_chance(value: Symbol, x: Symbol, *, form: _Form) -> Symbol:
    dtype, valid = (value * x).dtype, (value == 0) | (value == 1)
    value = demand(value.astype(dtype), valid, "Bernoulli: a value is not 0 or 1.", form.check)
    return (-_surprise(value, form.logit(x))).astype(dtype)


@fused
def _entropy(x: Symbol, *, form: _Form) -> Symbol:
    return _surprise(form.chance(x), form.logit(x)).astype(x.dtype)


@fused
def _divergence(x: Symbol, y: Symbol, *, p: _Form, q: _Form) -> Symbol:
    finite = _surprise(p.chance(x), q.logit(y)) - _surprise(p.chance(x), p.logit(x))
    never, always = (q.is_always(y, k) & ~p.is_always(x, k) for k in (0, 1))
    return fn.where(never | always, math.inf, finite).astype((x * y).dtype)


class Bernoulli(Distribution):
    """Ones with probabilities `probs`, or `sigmoid(logits)`, and otherwise zeros.

    >>> ka.distributions.Bernoulli(ka.asarray([0.0, 1.0])).sample().tolist()
    [0.0, 1.0]
    """

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._given = one_of("Bernoulli", probs, logits)
        super().__init__(self._given.shape, validate_args)
        self._form = _Form(probs is None, self._check)

    @property
    def probs(self) -> RealArray:
        """The probability of a one."""
        return self._given.sigmoid() if self._form.is_logit else self._given

    @property
    def logits(self) -> RealArray:
        """The logarithm of the odds of a one."""
        return self._given if self._form.is_logit else _logits(self._given, form=self._form)

    @property
    def mean(self) -> RealArray:
        """`probs`."""
        return self.probs

    @property
    def variance(self) -> RealArray:
        """`probs * (1 - probs)`."""
        probs = self.probs
        return probs * (1 - probs)

    def sample(self, sample_shape: ShapeLike = ()) -> RealArray:
        """Zeros and ones of shape `sample_shape + batch_shape`, in the parameter's dtype."""
        return bernoulli(self.probs.detach().expand((*as_shape(sample_shape), *self.batch_shape)))

    def log_prob(self, value: ArrayLike) -> RealArray:
        """The logarithm of the probability of each zero or one in `value`."""
        return _log_chance(observed(value, self._given), self._given, form=self._form)

    def entropy(self) -> RealArray:
        """The entropy of each distribution, in nats."""
        return _entropy(self._given, form=self._form)

    def _divergence(self, other: Self) -> RealArray:
        return _divergence(self._given, other._given, p=self._form, q=other._form)
