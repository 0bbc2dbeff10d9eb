"""The distribution of one choice among several."""

from __future__ import annotations

import math
from typing import Self

from .. import _ops as xp
from .._array import ArrayLike, RealArray, fused, fused_reduce
from .._core import INT64, ShapeLike, Symbol, as_shape, broadcast_shape, functions as fn, is_float
from .._habits import multinomial
from ._distribution import Distribution, demand, one_of, short_of_certain


@fused
def _shares(weight: Symbol, total: Symbol, *, check: bool) -> Symbol:
    valid = (weight >= 0) & (total > 0) & (total < math.inf)
    text = "Categorical: probs must be finite, not negative, and not all 0."
    return demand(weight, valid, text, check) / total


@fused
def _log(p: Symbol) -> Symbol:
    return fn.log(short_of_certain(p)).astype(p.dtype)


@fused
def _category(value: Symbol, count: Symbol, *, check: bool) -> Symbol:
    index = value.astype(INT64)
    valid = (index >= 0) & (index < count)
    if is_float(value.dtype):
        valid = valid & (value == fn.floor(value))
    text = "Categorical: a value is not the number of a category."
    return demand(fn.where(valid, index, 0) if check else index, valid, text, check)


def _finite(logit: Symbol) -> Symbol:
    """A category that is ruled out adds nothing to a sum, or to its gradient."""
    return fn.where(logit == -math.inf, 0, logit)


@fused_reduce
def _entropy(p: Symbol, logit: Symbol) -> Symbol:
    return fn.over("sum", -p * _finite(logit))


@fused_reduce
def _divergence(p: Symbol, logit: Symbol, q: Symbol, other: Symbol, *, never: float) -> Symbol:
    term = p * (_finite(logit) - _finite(other))
    return fn.over("sum", fn.where(p == 0, 0, fn.where(q == never, math.inf, term)))


class Categorical(Distribution):
    """A choice of one position along the last axis of `probs` or `logits`, which it normalises.

    >>> choice = ka.distributions.Categorical(ka.asarray([[0.0, 3.0], [2.0, 0.0]]))
    >>> choice.sample().tolist()
    [1, 0]
    """

    def __init__(
        self,
        probs: ArrayLike | None = None,
        logits: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        x = one_of("Categorical", probs, logits)
        if not x.ndim or not x.shape[-1]:
            raise ValueError(f"Categorical: shape {x.shape} has no last axis of categories.")
        super().__init__(x.shape[:-1], validate_args)
        self._is_logit = probs is None
        if self._is_logit:
            self._given = x.log_softmax(-1)
        else:
            self._given = _shares(x, x.sum(-1, keepdims=True), check=self._check)

    @property
    def probs(self) -> RealArray:
        """The probability of each category."""
        return self._given.exp() if self._is_logit else self._given

    @property
    def logits(self) -> RealArray:
        """The logarithm of `probs`."""
        return self._given if self._is_logit else _log(self._given)

    @property
    def mean(self) -> RealArray:
        """NaN, as in PyTorch: categories are not quantities."""
        return self._given.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> RealArray:
        """NaN, as the mean is."""
        return self.mean

    @property
    def mode(self) -> RealArray:
        """The likeliest category."""
        return self._given.argmax(-1)

    def sample(self, sample_shape: ShapeLike = ()) -> RealArray:
        """Categories as int64, of shape `sample_shape + batch_shape`."""
        shape = (*as_shape(sample_shape), *self.batch_shape)
        if not (count := math.prod(as_shape(sample_shape))):
            return self._given.new_empty(shape, dtype=INT64)
        drawn = multinomial(self.probs, count, replacement=True)
        return xp.moveaxis(drawn, -1, 0).reshape(shape).contiguous()

    def log_prob(self, value: ArrayLike) -> RealArray:
        """The logarithm of the probability of each category in `value`."""
        table = self._given
        if isinstance(value, int):
            value = table.new_full((), value, dtype=INT64)
        index = _category(xp.operand(value, table), table.shape[-1], check=self._check)
        shape = broadcast_shape([index.shape, self.batch_shape], "Categorical.log_prob")
        table = table.reshape((1,) * (len(shape) + 1 - table.ndim) + table.shape)
        found = xp.take_along_axis(table, index.expand(shape)[..., None], -1).squeeze(-1)
        return found if self._is_logit else _log(found)

    def entropy(self) -> RealArray:
        """The entropy of each distribution, in nats."""
        return _entropy(self.probs, self.logits, axes=(len(self.batch_shape),))

    def _divergence(self, other: Self) -> RealArray:
        counts = self._given.shape[-1], other._given.shape[-1]
        if counts[0] != counts[1]:
            raise ValueError(f"kl_divergence: p has {counts[0]} categories, and q {counts[1]}.")
        last = max(len(self.batch_shape), len(other.batch_shape))
        never = -math.inf if other._is_logit else 0.0
        sides = self.probs, self.logits, other._given, other.logits
        return _divergence(*sides, never=never, axes=(last,))
