"""Losses."""

from typing import Literal, TypeAlias

import kelparray as ka

from ..._array import RealArray
from ...nn import functional as F
from .._table import Fixed, operator
from .shared import like, wide

Reduction: TypeAlias = Literal["none", "sum", "mean"]


@operator("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    x: RealArray,
    target: RealArray,
    weight: Fixed | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> RealArray:
    """Minus the log-probability of each target class."""
    counted = target == target if ignore_index is None else target != ignore_index
    classes = ka.where(counted, target, 0)
    picked = wide(ka.take_along_axis(x, classes[:, None], 1)[:, 0])
    shares = like(counted, picked) if weight is None else ka.where(counted, weight[classes], 0)
    losses = ka.where(counted, -picked * shares, 0)
    if reduction == "none":
        return like(losses, x)
    return like(losses.sum() if reduction == "sum" else losses.sum() / wide(shares).sum(), x)


@operator("SoftmaxCrossEntropyLoss", gives=2)
def cross_entropy(
    scores: RealArray,
    target: RealArray,
    weight: Fixed | None = None,
    *,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> tuple[RealArray, RealArray]:
    """The same loss from scores, and the log-probabilities."""
    logs = F.log_softmax(wide(scores), 1)
    loss = negative_log_likelihood(
        logs, target, weight, ignore_index=ignore_index, reduction=reduction
    )
    return like(loss, scores), like(logs, scores)
