"""Losses over classes: cross-entropy and negative log-likelihood."""

from __future__ import annotations

import math
from typing import Any

from .._array import ArrayLike, RealArray, fused, fused_reduce, fused_rows, needs_grad, record
from .._core import (
    FLOAT32,
    INT64,
    DType,
    ResidencyError,
    Symbol,
    functions as fn,
    is_float,
    is_integer,
)
from .._ops import autocast_dtype, moveaxis, operand, where
from ._losses import Loss, check_reduction
from ._shared import (
    bare_permuted,
    bare_reshaped,
    check_matching,
    check_shape,
    float_input,
    loss_input,
    optional,
    probability,
    wide,
)
from ._softmax import log_softmax, plain_backward


def _wanted(
    label: Symbol,
    ignored: Symbol,
    weight: Symbol | None,
    share: Symbol,
    keep: Symbol | None,
    spread: Symbol | None,
) -> Symbol:
    """The weighted, smoothed target for one class. `share` is the weight of the row's label."""
    hit = fn.where(fn.position(-1) == label, share, 0)
    if spread is None:
        return hit
    return keep * hit + fn.where(label == ignored, 0, spread if weight is None else spread * weight)


@fused_rows
def _row_losses(
    x: Symbol,
    label: Symbol,
    weight: Symbol | None,
    classes: Symbol,
    ignored: Symbol,
    keep: Symbol | None,
    spread: Symbol | None,
    *,
    name: str,
) -> tuple[Symbol, ...]:
    """Each row's loss and weight; for logits, also what rebuilds the softmax in backward."""
    x, label = wide(x), label.astype(INT64)
    counted = label != ignored
    label = fn.checked(
        label,
        ~counted | ((label >= 0) & (label < classes)),
        f"{name}: a label is out of range. Each must be ignore_index, or at least 0 and less "
        "than the number of classes.",
    )
    hit = fn.position(-1) == label
    share = 1 if weight is None else fn.over("sum", fn.where(hit, wide(weight), 0))
    share = fn.where(counted, share, 0).astype(x.dtype)
    if name == "nll_loss":
        return fn.where(counted, -share * fn.over("sum", fn.where(hit, x, 0)), 0), share
    top = fn.over("max", x)
    total = fn.over("sum", fn.exp(x - top))
    if spread is None:
        mass, matched = share, share * fn.over("sum", fn.where(hit, x - top, 0))
    else:
        wanted = _wanted(label, ignored, weight, share, keep, spread)
        mass, matched = fn.over("sum", wanted), fn.over("sum", wanted * (x - top))
    return fn.where(counted, mass * fn.log(total) - matched, 0), share, top, mass / total


@fused_reduce
def _total(losses: Symbol, shares: Symbol, *, mean: bool, dtype: DType) -> tuple[Symbol, Symbol]:
    total, count = fn.over("sum", losses), fn.over("sum", shares)
    return (total / count if mean else total).astype(dtype), count


@fused
def _rows_backward(
    grad: Symbol,
    count: Symbol | None,
    x: Symbol | None,
    label: Symbol,
    weight: Symbol | None,
    share: Symbol,
    top: Symbol | None,
    scale: Symbol | None,
    ignored: Symbol,
    keep: Symbol | None,
    spread: Symbol | None,
    *,
    dtype: DType,
) -> Symbol:
    label = label.astype(INT64)
    slope = -_wanted(label, ignored, weight, share, keep, spread)
    if x is not None:
        slope = slope + fn.exp(x - top) * scale
    factor = grad if count is None else grad / count
    return fn.where(label == ignored, 0, slope * factor).astype(dtype)


def _class_axis(name: str, x: RealArray, target: RealArray, weight: RealArray | None) -> int:
    axis = min(x.ndim - 1, 1)
    if not x.ndim or not x.shape[axis]:
        raise ValueError(
            f"{name}: the input must have shape (classes,) or (batch, classes, ...), not {x.shape}."
        )
    if target._bank is not x._bank:
        raise ResidencyError(
            f"{name}: the input is on {x.device} and the target on {target.device}. "
            "Move one with .to_gpu() or .to_cpu()."
        )
    if weight is not None:
        check_shape(name, "weight", weight, (x.shape[axis],))
        check_matching(name, x, weight)
    return axis


def _with_trained_weights(
    name: str,
    x: RealArray,
    target: RealArray,
    weight: RealArray,
    ignored: int,
    reduction: str,
    smoothing: float,
) -> RealArray:
    """The loss in plain steps, which give the classes' weights a gradient too."""
    counted = target != ignored
    shares = where(counted, weight[where(counted, target, 0).astype(INT64)], 0)
    losses = shares * _from_labels(name, x, target, None, ignored, "none", 0.0)
    if smoothing:
        spread = moveaxis(log_softmax(x, min(x.ndim - 1, 1)), min(x.ndim - 1, 1), -1) @ weight
        losses = (1 - smoothing) * losses - smoothing / len(weight) * where(counted, spread, 0)
    if reduction == "none":
        return losses
    return losses.sum() / shares.sum() if reduction == "mean" else losses.sum()


def _from_labels(
    name: str,
    x: RealArray,
    target: RealArray,
    weight: RealArray | None,
    ignored: int,
    reduction: str,
    smoothing: float,
) -> RealArray:
    axis, dtype = _class_axis(name, x, target, weight), x.dtype
    classes, places = x.shape[axis], x.shape[:axis] + x.shape[axis + 1 :]
    if not is_integer(target.dtype):
        raise TypeError(
            f"{name}: class labels must be integers, but the target is {target.dtype} with shape "
            f"{target.shape}. Convert it with .astype(ka.int64)."
        )
    if target.shape != places:
        raise ValueError(
            f"{name}: an input of shape {x.shape}, whose classes are axis {axis}, needs labels "
            f"of shape {places}, not {target.shape}."
        )
    if weight is not None and needs_grad(weight):
        return _with_trained_weights(name, x, target, weight, ignored, reduction, smoothing)
    order = (*range(axis), *range(axis + 1, x.ndim), axis)
    rows, labels = bare_permuted(x, order), bare_reshaped(target, (*places, 1))
    numbers = (ignored, 1 - smoothing, smoothing / classes) if smoothing else (ignored, None, None)
    of_loss = dtype if autocast_dtype(x) is None else FLOAT32
    losses, shares, *softmax = _row_losses.raw(rows, labels, weight, classes, *numbers, name=name)
    count = None
    if reduction == "none":
        result = bare_reshaped(losses.astype(of_loss, copy=False), places)
    else:
        mean = reduction == "mean"
        result, total = _total.raw(
            losses, shares, mean=mean, dtype=of_loss, axes=tuple(range(x.ndim))
        )
        count = total if mean else None
    if needs_grad(x):
        shape, back = rows.shape, tuple(map(order.index, range(x.ndim)))

        def backward(grad: RealArray, *saved: RealArray | None) -> tuple[RealArray]:
            if reduction == "none":
                grad = bare_reshaped(grad, (*places, 1))
            slopes = _rows_backward.raw(grad, *saved[:-1], *numbers, dtype=dtype, shape=shape)
            return (bare_permuted(slopes, back),)

        def second(grad: RealArray, count: RealArray | None, *saved: Any) -> tuple[RealArray]:
            _, labels, weight, shares, _, _, x = saved
            # Without the logits, the kernel gives the gradient of their log-softmax.
            grad = grad.reshape(*places, 1) if reduction == "none" else grad
            given = grad, count, None, labels, weight, shares, None, None, *numbers
            slopes = _rows_backward(*given, dtype=dtype, shape=shape).transpose(back)
            return (
                (slopes,) if x is None else plain_backward(axis, True, slopes, log_softmax(x, axis))
            )

        saved = (count, rows if softmax else None, labels, weight if smoothing else None, shares)
        rest = (*softmax, x) if softmax else (None, None, None)
        record(name, result, (x,), backward, (*saved, *rest), second)
    return result


@fused_reduce
def _against_probabilities(
    log_p: Symbol,
    target: Symbol,
    weight: Symbol | None,
    keep: Symbol,
    spread: Symbol,
    count: Symbol,
) -> Symbol:
    wanted = keep * wide(target) + spread
    total = fn.over("sum", -log_p * (wanted if weight is None else wanted * weight))
    return (total / count).astype(log_p.dtype)


def cross_entropy(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> RealArray:
    """The cross-entropy between logits, with classes on axis 1, and labels or probabilities.

    `weight` has a factor for each class. A label that is out of range raises IndexError, on a
    device by the first read that depends on it.

    >>> round(F.cross_entropy(ka.zeros((2, 4)), ka.asarray([0, 3])).item(), 4)  # log(4)
    1.3863
    """
    name = "cross_entropy"
    x, target, weight = float_input(name, input), operand(target), optional(weight)
    check_reduction(name, reduction)
    smoothing = probability(name, "label_smoothing", label_smoothing)
    if not is_float(target.dtype) or target.shape != x.shape:
        return _from_labels(name, x, target, weight, int(ignore_index), reduction, smoothing)
    axis = _class_axis(name, x, target, weight)
    if ignore_index >= 0:
        raise ValueError(f"{name}: ignore_index applies to labels, not to probabilities.")
    if weight is not None:
        weight = weight.reshape(-1, *[1] * (x.ndim - axis - 1))
    classes = x.shape[axis]
    count = float(math.prod(x.shape) // classes) if reduction == "mean" else 1.0
    return _against_probabilities(
        *(
            log_softmax(loss_input(name, x), axis),
            target,
            weight,
            1 - smoothing,
            smoothing / classes,
            count,
        ),
        axes=(axis,) if reduction == "none" else tuple(range(x.ndim)),
    )


def nll_loss(
    input: ArrayLike,
    target: ArrayLike,
    weight: ArrayLike | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> RealArray:
    """Minus the log-probability of each label, with classes on axis 1 of `input`."""
    name = "nll_loss"
    x, target, weight = float_input(name, input), operand(target), optional(weight)
    check_reduction(name, reduction)
    return _from_labels(name, x, target, weight, int(ignore_index), reduction, 0.0)


class _ClassLoss(Loss):
    weight: RealArray | None

    def __init__(
        self, weight: ArrayLike | None = None, *, ignore_index: int = -100, reduction: str = "mean"
    ) -> None:
        super().__init__(reduction=reduction)
        self._keep("weight", weight)
        self.ignore_index = ignore_index


class NLLLoss(_ClassLoss):
    """`functional.nll_loss` as a module."""

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class CrossEntropyLoss(_ClassLoss):
    """`functional.cross_entropy` as a module."""

    def __init__(
        self,
        weight: ArrayLike | None = None,
        *,
        ignore_index: int = -100,
        reduction: str = "mean",
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, ignore_index=ignore_index, reduction=reduction)
        self.label_smoothing = probability("CrossEntropyLoss", "label_smoothing", label_smoothing)

    def forward(self, input: RealArray, target: RealArray) -> RealArray:
        return cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )
