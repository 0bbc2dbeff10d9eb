"""Losses that compare element by element. Each is one launch forward and one backward."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

from .._array import ArrayLike, Fused, FusedReduce, RealArray
from .._core import FLOAT32, Symbol, broadcast_shape, functions as fn
from .._ops import asarray, operand
from ._module import Module
from ._shared import float_input, optional, wide


def check_reduction(name: str, reduction: str) -> None:
    """Raise unless `reduction` is one of the three."""
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f'{name}: reduction is "mean", "sum" or "none", not {reduction!r}.')


class _Elementwise:
    """A loss from the expression for one element. Its result has the input's dtype."""

    def __init__(self, name: str, body: Callable[..., Symbol]) -> None:
        def each(x: Symbol, target: Symbol, *rest: Symbol | None) -> Symbol:
            return body(wide(x), target.astype(wide(x).dtype), *rest)

        self._name = name
        self._each = Fused(lambda x, *rest: each(x, *rest).astype(x.dtype), name)
        self._total = FusedReduce(
            lambda count, x, *rest: (fn.over("sum", each(x, *rest)) / count).astype(x.dtype), name
        )

    def __call__(
        self, input: ArrayLike, target: ArrayLike, reduction: str, *rest: RealArray | float | None
    ) -> RealArray:
        name = self._name
        x, target = float_input(name, input), operand(target)
        check_reduction(name, reduction)
        shape = x.shape
        if target.shape != shape:
            shape = broadcast_shape([shape, target.shape], name)
            warnings.warn(
                f"{name}: the input has shape {x.shape} and the target {target.shape}, so they "
                f"are broadcast to {shape}. If that is not meant, reshape one of them.",
                stacklevel=3,
            )
        if reduction == "none":
            return self._each(x, target, *rest)
        count = float(math.prod(shape)) if reduction == "mean" else 1.0
        return self._total(count, x, target, *rest, axes=tuple(range(len(shape))))


def _huber_element(x: Symbol, target: Symbol, delta: Symbol) -> Symbol:
    error = x - target
    return fn.where(abs(error) < delta, 0.5 * error * error, delta * (abs(error) - 0.5 * delta))


def _logits_element(
    x: Symbol, target: Symbol, weight: Symbol | None, pos_weight: Symbol | None
) -> Symbol:
    # Picking a side with where(), and not with abs(), keeps the slope right at zero.
    below = x < 0
    tail = fn.log1p(fn.exp(fn.where(below, x, -x)))
    positive = target if pos_weight is None else target * pos_weight.astype(x.dtype)
    loss = positive * (tail - fn.where(below, x, 0)) + (1 - target) * (tail + fn.where(below, 0, x))
    return loss if weight is None else loss * weight.astype(x.dtype)


_mse = _Elementwise("mse_loss", lambda x, target: (x - target) * (x - target))
_l1 = _Elementwise("l1_loss", lambda x, target: abs(x - target))
_huber = _Elementwise("huber_loss", _huber_element)
_smooth_l1 = _Elementwise("smooth_l1_loss", lambda x, t, beta: _huber_element(x, t, beta) / beta)
_logits = _Elementwise("binary_cross_entropy_with_logits", _logits_element)


def mse_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> RealArray:
    """The squared error.

    >>> F.mse_loss(ka.asarray([1.0, 3.0]), ka.zeros(2)).item()
    5.0
    """
    return _mse(input, target, reduction)


def l1_loss(input: ArrayLike, target: ArrayLike, *, reduction: str = "mean") -> RealArray:
    """The absolute error."""
    return _l1(input, target, reduction)


def huber_loss(
    input: ArrayLike, target: ArrayLike, reduction: str = "mean", delta: float = 1.0
) -> RealArray:
    """Half the squared error up to `delta`, and linear beyond."""
    if not delta > 0:
        raise ValueError(f"huber_loss: delta must be positive, not {delta}.")
    return _huber(input, target, reduction, float(delta))


def smooth_l1_loss(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", beta: float = 1.0
) -> RealArray:
    """The Huber loss divided by its `beta`."""
    if not beta >= 0:
        raise ValueError(f"smooth_l1_loss: beta must not be negative, but it is {beta}.")
    if beta == 0:
        return _l1(input, target, reduction)
    return _smooth_l1(input, target, reduction, float(beta))


def binary_cross_entropy_with_logits(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    reduction: str = "mean",
    pos_weight: ArrayLike | None = None,
) -> RealArray:
    """The cross-entropy between `sigmoid(input)` and targets from 0 to 1, without overflow.

    `weight` scales each element's loss, and `pos_weight` its positive part. Both broadcast.
    """
    name = "binary_cross_entropy_with_logits"
    x, target = operand(input), operand(target)
    if target.shape != x.shape:
        raise ValueError(
            f"{name}: the target must have the input's shape, {x.shape}, not {target.shape}."
        )
    factors = [f if isinstance(f, (int, float)) else optional(f) for f in (weight, pos_weight)]
    for factor in factors:
        if (
            isinstance(factor, RealArray)
            and broadcast_shape([x.shape, factor.shape], name) != x.shape
        ):
            raise ValueError(f"{name}: weights of shape {factor.shape} do not fit shape {x.shape}.")
    return _logits(x, target, reduction, *factors)


class Loss(Module):
    """A loss with a `reduction`: "mean", "sum" or "none"."""

    def __init__(self, *, reduction: str = "mean") -> None:
        check_reduction(type(self).__name__, reduction)
        self.reduction = reduction

    def _keep(self, name: str, weights: ArrayLike | None) -> None:
        """Make weights a buffer, so that they move with the module. A list becomes float32."""
        if weights is not None:
            weights = asarray(weights, None if hasattr(weights, "dtype") else FLOAT32)
        self.register_buffer(name, weights)


class MSELoss(Loss):
    """The squared error."""

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return mse_loss(input, target, reduction=self.reduction)


class L1Loss(Loss):
    """The absolute error."""

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return l1_loss(input, target, reduction=self.reduction)


class HuberLoss(Loss):
    """Half the squared error up to `delta`, and linear beyond."""

    def __init__(self, reduction: str = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.delta = delta

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return huber_loss(input, target, self.reduction, self.delta)


class SmoothL1Loss(Loss):
    """The Huber loss divided by its `beta`."""

    def __init__(self, *, reduction: str = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction=reduction)
        self.beta = beta

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return smooth_l1_loss(input, target, reduction=self.reduction, beta=self.beta)


class BCEWithLogitsLoss(Loss):
    """`functional.binary_cross_entropy_with_logits` as a module."""

    weight: RealArray | None
    pos_weight: RealArray | None

    def __init__(
        self,
        weight: ArrayLike | None = None,
        *,
        reduction: str = "mean",
        pos_weight: ArrayLike | None = None,
    ) -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)
        self._keep("pos_weight", pos_weight)

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )
