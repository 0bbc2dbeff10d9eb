"""Losses that compare element by element. Each is one launch forward and one backward."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable

from .._array import ArrayLike, Fused, FusedReduce, RealArray, fused, needs_grad, record
from .._core import FLOAT32, Failure, Symbol, broadcast_shape, functions as fn
from .._ops import asarray, operand
from ._module import Module
from ._shared import bare, loss_input, optional, wide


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
        self,
        input: ArrayLike,
        target: ArrayLike,
        reduction: str,
        *rest: RealArray | float | None,
        divisor: int = 1,
    ) -> RealArray:
        name = self._name
        x, target = loss_input(name, input), operand(target)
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
        count = float(math.prod(shape)) if reduction == "mean" else float(divisor)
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


_LEAST_LOG, _LEAST_VARIANCE = -100, 1e-12  # PyTorch's limits for the loss and for its slope.
_NO_PROBABILITY = Failure(
    ValueError,
    "binary_cross_entropy: an input or a target is NaN or outside the range 0 to 1. Apply a "
    "sigmoid first, or use binary_cross_entropy_with_logits.",
)


def _limited_logs(x: Symbol) -> tuple[Symbol, Symbol]:
    """The logarithms of `x` and of `1 - x`."""
    first, second = fn.log(fn.where(x > 0, x, 1)), fn.log1p(-fn.where(x < 1, x, 0))
    return fn.where(x > 0, fn.at_least(first, _LEAST_LOG), _LEAST_LOG), fn.where(
        x < 1, second, _LEAST_LOG
    )


def _binary_element(x: Symbol, target: Symbol, weight: Symbol | None) -> Symbol:
    yes, no = _limited_logs(x)
    valid = (x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)
    loss = fn.checked((target - 1) * no - target * yes, valid, _NO_PROBABILITY)
    return loss if weight is None else loss * weight.astype(x.dtype)


@fused
def _binary_cross_entropy_backward(
    grad: Symbol, x: Symbol, target: Symbol, weight: Symbol | None, count: Symbol, *, of: int
) -> Symbol:
    """The gradient of argument `of`. The input's does not vanish where the loss is limited."""
    p = wide(x)
    target, (yes, no) = target.astype(p.dtype), _limited_logs(p)
    slope = (
        (p - target) / fn.at_least(p * (1 - p), _LEAST_VARIANCE),
        no - yes,
        (target - 1) * no - target * yes,
    )[of]
    slope = slope if weight is None or of == 2 else slope * weight.astype(p.dtype)
    return (wide(grad) / count * slope).astype(x.dtype)


def _kl_element(x: Symbol, target: Symbol) -> Symbol:
    return target * (fn.log(fn.where(target == 0, 1, target)) - x)


_mse = _Elementwise("mse_loss", lambda x, target: (x - target) * (x - target))
_l1 = _Elementwise("l1_loss", lambda x, target: abs(x - target))
_huber = _Elementwise("huber_loss", _huber_element)
_smooth_l1 = _Elementwise("smooth_l1_loss", lambda x, t, beta: _huber_element(x, t, beta) / beta)
_logits = _Elementwise("binary_cross_entropy_with_logits", _logits_element)
_binary = _Elementwise("binary_cross_entropy", _binary_element)
_kl = _Elementwise("kl_div", _kl_element)
_kl_of_logs = _Elementwise("kl_div", lambda x, target: fn.exp(target) * (target - x))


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


def _check_binary(name: str, x: RealArray, target: RealArray, *factors: object) -> None:
    if target.shape != x.shape:
        raise ValueError(
            f"{name}: the target must have the input's shape, {x.shape}, not {target.shape}."
        )
    for factor in factors:
        if (
            isinstance(factor, RealArray)
            and broadcast_shape([x.shape, factor.shape], name) != x.shape
        ):
            raise ValueError(f"{name}: weights of shape {factor.shape} do not fit shape {x.shape}.")


def binary_cross_entropy(
    input: ArrayLike, target: ArrayLike, weight: ArrayLike | None = None, *, reduction: str = "mean"
) -> RealArray:
    """The cross-entropy between probabilities. A logarithm counts as at least -100.

    `weight` scales each element's loss, and broadcasts. A value outside the range 0 to 1 is a
    ValueError, which on a device comes at the next read.
    """
    name = "binary_cross_entropy"
    x, target = loss_input(name, input), operand(target)
    weight = None if weight is None else operand(weight, x)
    _check_binary(name, x, target, weight)
    result = _binary(bare(x), bare(target), reduction, None if weight is None else bare(weight))
    if needs := needs_grad(x, target, weight):
        count = float(x.size) if reduction == "mean" else 1.0

        def backward(*given: RealArray | None) -> list[RealArray | None]:
            return [
                _binary_cross_entropy_backward(*given, count, of=k) if need else None
                for k, need in enumerate(needs)
            ]

        record(name, result, (x, target, weight), backward, (x, target, weight), True)
    return result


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
    factors = [f if isinstance(f, (int, float)) else optional(f) for f in (weight, pos_weight)]
    _check_binary(name, x, target, *factors)
    return _logits(x, target, reduction, *factors)


def _check_divergence(name: str, reduction: str) -> None:
    if reduction not in ("batchmean", "mean", "sum", "none"):
        raise ValueError(
            f'{name}: reduction is "batchmean", "mean", "sum" or "none", not {reduction!r}.'
        )


def kl_div(
    input: ArrayLike, target: ArrayLike, *, reduction: str = "mean", log_target: bool = False
) -> RealArray:
    """`target * (log(target) - input)`, for log-probabilities `input`.

    The reduction "batchmean" gives the Kullback-Leibler divergence of an average sample; "mean"
    divides by the number of classes as well. With `log_target`, the target holds logarithms too.
    """
    _check_divergence("kl_div", reduction)
    x, loss = operand(input), _kl_of_logs if log_target else _kl
    if reduction == "batchmean":
        return loss(x, target, "sum", divisor=len(x) if x.ndim else 1)
    return loss(x, target, reduction)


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


class KLDivLoss(Module):
    """`functional.kl_div` as a module."""

    _shown = ("reduction", "log_target")

    def __init__(self, *, reduction: str = "mean", log_target: bool = False) -> None:
        _check_divergence("KLDivLoss", reduction)
        self.reduction, self.log_target = reduction, log_target

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return kl_div(input, target, reduction=self.reduction, log_target=self.log_target)


class BCELoss(Loss):
    """`functional.binary_cross_entropy` as a module."""

    weight: RealArray | None

    def __init__(self, weight: ArrayLike | None = None, *, reduction: str = "mean") -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return binary_cross_entropy(input, target, self.weight, reduction=self.reduction)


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
