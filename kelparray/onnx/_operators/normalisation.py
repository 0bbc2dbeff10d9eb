"""Normalisation."""

from typing import Literal

import kelparray as ka

from ..._array import RealArray
from ..._core import Shape, as_axes, as_axis, is_float
from ...nn import functional as F
from .._dtypes import FLOAT, dtype_of
from .._table import Fixed, Flag, operator
from .shared import like, lined_up, wide


def _moments(x: RealArray, axes: Shape) -> tuple[RealArray, RealArray]:
    x = wide(x)
    return x.mean(axes, keepdims=True), x.var(axes, keepdims=True)


def _affine(x: RealArray, weight: RealArray | None, bias: RealArray | None) -> RealArray:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _suit(x: RealArray, shape: Shape, *vectors: RealArray | None) -> bool:
    return all(v is None or (v.shape, v.dtype) == (shape, x.dtype) for v in vectors)


@operator("BatchNormalization")
@operator("BatchNormalization", since=14, gives=3)
def batch_norm(
    x: RealArray,
    weight: RealArray,
    bias: RealArray,
    mean: Fixed,
    variance: Fixed,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    spatial: Literal[1] = 1,
    training_mode: Flag = 0,
) -> tuple[RealArray, ...]:
    """Each channel normalised by given statistics, or by the batch's, which then update those."""
    images = x.reshape(-1, 1) if x.ndim == 1 else x
    vectors = [mean.detach(), variance.detach(), weight, bias]
    if not _suit(x, weight.shape, *vectors):
        images = wide(images)
        vectors = [like(v, images) for v in vectors]
    if not training_mode:
        result = like(
            F.batch_norm(images, vectors[0], vectors[1], vectors[2], vectors[3], eps=epsilon), x
        )
        return (result.reshape(-1) if x.ndim == 1 else result,)
    seen = _moments(images, (0, *range(2, images.ndim)))
    unit = (images - seen[0]) / ka.sqrt(seen[1] + epsilon)
    result = _affine(unit, *(lined_up(v, 1, images.ndim) for v in (weight, bias)))
    updated = (
        like(old * momentum + new.detach().reshape(-1) * (1 - momentum), old)
        for old, new in zip((mean, variance), seen, strict=True)
    )
    return like(result, x).reshape(x.shape), *updated


@operator("_RootMeanSquare")
def root_mean_square(x: RealArray, *, axes: list[int], epsilon: float) -> RealArray:
    """The divisor of an RMS norm. It fits in float16 where the squares would not."""
    return like(ka.sqrt(ka.square(wide(x)).mean(tuple(axes), keepdims=True) + epsilon), x)


@operator("_Standardised")
def standardised(
    x: RealArray,
    weight: RealArray | None = None,
    bias: RealArray | None = None,
    *,
    axes: list[int],
    epsilon: float,
) -> RealArray:
    """`x` at mean zero and variance one over some axes, then scaled and shifted."""
    chosen = tuple(sorted(as_axes(tuple(axes), x.ndim)))
    if chosen == tuple(range(chosen[0], x.ndim)) and x.size and is_float(x.dtype):
        last = x.shape[chosen[0] :]
        if _suit(x, last, weight, bias):
            return F.layer_norm(x, last, weight, bias, epsilon)
        unit = F.layer_norm(wide(x), last, eps=epsilon)
    else:
        mean, variance = _moments(x, chosen)
        unit = (x - mean) / ka.sqrt(variance + epsilon)
    return like(_affine(unit, weight, bias), x)


@operator("LayerNormalization", gives=3)
def layer_norm(
    x: RealArray,
    weight: RealArray,
    bias: RealArray | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
    outputs: int,
) -> tuple[RealArray, ...]:
    """`x` normalised over its last axes; the means; the inverse deviations."""
    axes = list(range(as_axis(axis, x.ndim), x.ndim))
    result = standardised(x, weight, bias, axes=axes, epsilon=epsilon)
    if outputs == 1:
        return (result,)
    mean, variance = _moments(x, tuple(axes))
    return result, *(y.astype(dtype_of(stash_type)) for y in (mean, ka.rsqrt(variance + epsilon)))


@operator("RMSNormalization", "SimplifiedLayerNormalization")
def rms_norm(
    x: RealArray,
    weight: RealArray,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> RealArray:
    """`x` over its root mean square along its last axes, scaled."""
    last = x.shape[as_axis(axis, x.ndim) :]
    if _suit(x, last, weight):
        return F.rms_norm(x, last, weight, epsilon)
    return like(F.rms_norm(wide(x), last, eps=epsilon) * weight, weight)


@operator("InstanceNormalization")
def instance_norm(
    x: RealArray, weight: RealArray, bias: RealArray, *, epsilon: float = 1e-5
) -> RealArray:
    """Each channel of each sample normalised."""
    return group_norm(x, weight, bias, num_groups=x.shape[1], epsilon=epsilon)


@operator("GroupNormalization")
def group_norm(
    x: RealArray,
    weight: RealArray,
    bias: RealArray,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = FLOAT,
) -> RealArray:
    """Groups of channels normalised. Opset 18 has a weight for each group, not each channel."""
    if weight.size != x.shape[1]:
        weight, bias = (ka.repeat(v, x.shape[1] // num_groups) for v in (weight, bias))
    if x.size == len(x) * num_groups:  # PyTorch's rule, which the library has, refuses this.
        return x - x + lined_up(like(bias, x), 1, x.ndim)
    return F.group_norm(x, num_groups, like(weight, x), like(bias, x), epsilon)


@operator("LRN")
def local_response_norm(
    x: RealArray, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> RealArray:
    """Each element over the energy of its neighbouring channels."""
    if size % 2:
        return F.local_response_norm(x, size, alpha, beta, bias)
    # An even window has its odd channel on the other side than PyTorch's.
    return ka.flip(F.local_response_norm(ka.flip(x, 1), size, alpha, beta, bias), 1)


@operator("LpNormalization")
def lp_normalise(x: RealArray, *, axis: int = -1, p: Literal[1, 2] = 2) -> RealArray:
    """`x` over its norm along an axis, or zero where that is."""
    total = (abs(wide(x)) if p == 1 else ka.square(wide(x))).sum(axis, keepdims=True)
    total = ka.where(total == 0, 1, total)
    return like(x / (total if p == 1 else ka.sqrt(total)), x)


@operator("MeanVarianceNormalization")
def mean_variance_norm(
    x: RealArray, *, axes: list[int] | None = None, epsilon: float = 1e-9
) -> RealArray:
    """`x` at mean zero and variance one."""
    mean, variance = _moments(x, (0, 2, 3) if axes is None else tuple(axes or range(x.ndim)))
    return like((x - mean) / (ka.sqrt(variance) + epsilon), x)
