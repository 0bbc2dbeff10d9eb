"""Convolution in NumPy: one matrix product per tap, so the workspace is one image batch."""

import itertools
import math

import numpy as np

from ..._core import AnyConvolution, Shape, computed_as


def convolve(op: AnyConvolution, first: np.ndarray, second: np.ndarray, shape: Shape) -> np.ndarray:
    """The result, of `shape`, of one direction of a convolution."""
    dtype = computed_as(first.dtype)
    result = np.zeros(shape, dtype)
    images, weights, features = {
        "forward": (first, second, result),
        "input": (result, second, first),
        "weight": (first, result, second),
    }[op.direction]
    batch, groups = len(images), op.groups
    channels, filters = weights.shape[1], len(weights) // groups
    weights = weights.reshape(groups, filters, channels, *weights.shape[2:])
    for tap in itertools.product(*map(range, weights.shape[3:])):
        read, fed = zip(
            *(
                _overlap(op, a, t, images.shape[2 + a], features.shape[2 + a])
                for a, t in enumerate(tap)
            ),
            strict=True,
        )
        pixels, outputs = images[(..., *read)], features[(..., *fed)]
        area, matrix = math.prod(outputs.shape[2:]), weights[(slice(None),) * 3 + tap]
        if op.direction == "forward":
            product = matrix.astype(dtype) @ pixels.reshape(batch, groups, channels, area)
            outputs += product.reshape(outputs.shape)
            continue
        columns = outputs.reshape(batch, groups, filters, area).astype(dtype, copy=False)
        if op.direction == "input":
            pixels += (matrix.mT.astype(dtype) @ columns).reshape(pixels.shape)
        else:
            matrix += np.einsum(
                "ngfp,ngcp->gfc",
                columns,
                pixels.reshape(batch, groups, channels, area).astype(dtype, copy=False),
                optimize=True,
            )
    return result.astype(first.dtype, copy=False)


def _overlap(
    op: AnyConvolution, axis: int, tap: int, size: int, outputs: int
) -> tuple[slice, slice]:
    """The image positions that a tap reads along one axis, and the outputs that they feed."""
    stride, shift = op.stride[axis], tap * op.dilation[axis] - op.padding[axis]
    start, stop = max(0, -(shift // stride)), min(outputs, (size - 1 - shift) // stride + 1)
    if stop <= start:
        return slice(0), slice(0)
    return slice(start * stride + shift, (stop - 1) * stride + shift + 1, stride), slice(
        start, stop
    )
