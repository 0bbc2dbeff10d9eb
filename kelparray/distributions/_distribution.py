"""What all distributions share."""

from __future__ import annotations

from typing import Self

import numpy as np

from .. import _ops as xp
from .._array import NUMBER_TYPES, ArrayLike, RealArray, no_grad
from .._core import (
    FLOAT32,
    Failure,
    Shape,
    ShapeLike,
    Symbol,
    as_shape,
    broadcast_shape,
    computed_as,
    functions as fn,
    is_float,
    is_real,
)
from .._habits import as_tensor


class Distribution:
    """A batch of distributions, one for each place in `batch_shape`.

    Draws come from the stream that `manual_seed` seeds, and are new in each replay of a capture.
    Parameters and values are checked inside the kernels that use them, so on a device a bad one
    raises `ValueError` when a result is read. `validate_args=False` leaves those checks out, apart
    from the ones that drawing needs.
    """

    has_rsample = False
    event_shape: Shape = ()

    def __init__(self, batch_shape: ShapeLike = (), validate_args: bool | None = None) -> None:
        self.batch_shape = as_shape(batch_shape)
        self._check = validate_args is None or bool(validate_args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={self.batch_shape})"

    @property
    def mean(self) -> RealArray:
        """The expected value."""
        raise NotImplementedError(f"{type(self).__name__} has no mean.")

    @property
    def variance(self) -> RealArray:
        """The expected square of the distance from the mean."""
        raise NotImplementedError(f"{type(self).__name__} has no variance.")

    @property
    def stddev(self) -> RealArray:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: ShapeLike = ()) -> RealArray:
        """Draws of shape `sample_shape + batch_shape`, outside any graph."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: ShapeLike = ()) -> RealArray:
        """Draws through which gradients reach the parameters, if `has_rsample`."""
        raise NotImplementedError(
            f"{type(self).__name__} has no differentiable draws. Use sample(), and take the "
            "gradient of log_prob()."
        )

    def log_prob(self, value: ArrayLike) -> RealArray:
        """The logarithm of the probability, or of the density, at `value`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob.")

    def entropy(self) -> RealArray:
        """The entropy of each distribution, in nats."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy.")

    def _divergence(self, other: Self) -> RealArray:
        raise NotImplementedError(f"kl_divergence has no rule for {type(self).__name__}.")


def kl_divergence(p: Distribution, q: Distribution) -> RealArray:
    """The Kullback-Leibler divergence KL(p || q) of two distributions of one kind.

    >>> Normal = ka.distributions.Normal
    >>> ka.distributions.kl_divergence(Normal(2.0, 1.0), Normal(0.0, 1.0)).item()
    2.0
    """
    if not isinstance(p, Distribution) or not isinstance(q, Distribution):
        raise TypeError(
            f"kl_divergence takes distributions, not {type(p).__name__} and {type(q).__name__}."
        )
    if type(p)._divergence is not type(q)._divergence:
        raise NotImplementedError(
            f"kl_divergence needs two of one kind, not {type(p).__name__} and {type(q).__name__}."
        )
    return p._divergence(q)


def parameters(name: str, *values: ArrayLike) -> list[RealArray]:
    """Float arrays of one shape. Numbers take the first array's dtype and device, or float32."""
    found = [xp.operand(x) for x in values if isinstance(x, (RealArray, np.ndarray))]
    device = found[0].device if found else None
    dtype = next((x.dtype for x in found if is_float(x.dtype)), FLOAT32)
    arrays = []
    for x in values:
        if type(x) in NUMBER_TYPES:
            x = xp.full((), x, dtype, device=device)
        elif isinstance(x, (list, tuple)):
            x = as_tensor(x, dtype if found else None, device)
        if not is_real((x := xp.operand(x)).dtype):
            raise TypeError(f"{name}: the parameters must be real, not {x.dtype}.")
        arrays.append(x if is_float(x.dtype) else x.astype(dtype))
    shape = broadcast_shape([x.shape for x in arrays], name)
    return [x if x.shape == shape else xp.broadcast_to(x, shape) for x in arrays]


def one_of(name: str, probs: ArrayLike | None, logits: ArrayLike | None) -> RealArray:
    """Whichever parameter was given."""
    given = [x for x in (probs, logits) if x is not None]
    if len(given) != 1:
        raise ValueError(f"{name}: give either probs or logits.")
    return parameters(name, *given)[0]


def observed(value: ArrayLike, like: RealArray) -> ArrayLike:
    """A value for `log_prob`. Integers and lists take the parameters' dtype."""
    if isinstance(value, (int, float)):
        return float(value)
    if isinstance(value, (list, tuple)):
        return xp.asarray(value, like.dtype, device=like.device)
    x = xp.operand(value, like)
    return x if is_float(x.dtype) else x.astype(like.dtype)


def demand(x: Symbol, valid: Symbol, text: str, check: bool) -> Symbol:
    """`x`, which fails with `text` where it is not valid, if `check`."""
    return fn.checked(x, valid, Failure(ValueError, text)) if check else x


def wide(x: Symbol) -> Symbol:
    """`x` in the precision that its dtype is computed in."""
    return x.astype(computed_as(x.dtype))


def within(x: Symbol, low: float, high: float) -> Symbol:
    """`x` clipped, with all of its gradient at the bounds themselves."""
    return fn.where(x < low, low, fn.where(x > high, high, x))


def short_of_certain(p: Symbol) -> Symbol:
    """A probability kept one epsilon from 0 and 1, as PyTorch does before a logarithm."""
    eps = float(np.finfo(p.dtype).eps)
    return within(wide(p), eps, 1 - eps)
