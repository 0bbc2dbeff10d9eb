"""Max, average and adaptive average pooling of `(batch, channels, depth, height, width)`."""

from __future__ import annotations

from typing import Any, Literal, overload

from .._array import ArrayLike, RealArray
from ._pooling import _AdaptiveAvgPool, _AvgPool, _MaxPool
from ._pooling_rules import OutputSize, adaptive_avg_pool, avg_pool, max_pool
from ._shared import Sizes


@overload
def max_pool3d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> RealArray: ...
@overload
def max_pool3d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    *,
    return_indices: Literal[True],
) -> tuple[RealArray, RealArray]: ...
@overload
def max_pool3d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any: ...
def max_pool3d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> RealArray | tuple[RealArray, RealArray]:
    """The maximum of each box, and with `return_indices` its flat position in its volume.

    >>> F.max_pool3d(ka.arange(16.0).reshape(1, 2, 2, 4), 2).tolist()
    [[[[13.0, 15.0]]]]
    """
    return max_pool(3, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


def avg_pool3d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> RealArray:
    """The mean of each box. The stride defaults to the kernel size."""
    settings = kernel_size, stride, padding
    return avg_pool(3, input, settings, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool3d(input: ArrayLike, output_size: OutputSize) -> RealArray:
    """Means over a grid of `output_size` boxes. None keeps an axis as it is."""
    return adaptive_avg_pool(3, input, output_size)


class MaxPool3d(_MaxPool):
    """The maximum of each window of `(batch, channels, depth, height, width)`."""

    _axes = 3


class AvgPool3d(_AvgPool):
    """The mean of each window of `(batch, channels, depth, height, width)`."""

    _axes = 3


class AdaptiveAvgPool3d(_AdaptiveAvgPool):
    """Means that give volumes of `output_size`, whatever the input's size."""

    _axes = 3
