"""Max, average and adaptive average pooling in one and two dimensions, and the modules' bases."""

from __future__ import annotations

from typing import Any, Literal, overload

from .._array import ArrayLike, RealArray
from ._module import Module
from ._pooling_rules import OutputSize, adaptive_avg_pool, avg_pool, max_pool, window_settings
from ._shared import Sizes


@overload
def max_pool1d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> RealArray: ...
@overload
def max_pool1d(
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
def max_pool1d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any: ...
def max_pool1d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> RealArray | tuple[RealArray, RealArray]:
    """The maximum of each window along the last axis, and with `return_indices` its position."""
    return max_pool(1, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


@overload
def max_pool2d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> RealArray: ...
@overload
def max_pool2d(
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
def max_pool2d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any: ...
def max_pool2d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> RealArray | tuple[RealArray, RealArray]:
    """The maximum of each window, and with `return_indices` its flat position in its plane.

    The stride defaults to the kernel size. The first of equal maxima gets the gradient.

    >>> F.max_pool2d(ka.arange(16.0).reshape(1, 4, 4), 2).tolist()
    [[[5.0, 7.0], [13.0, 15.0]]]
    """
    return max_pool(2, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


def avg_pool1d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> RealArray:
    """The mean of each window along the last axis."""
    return avg_pool(1, input, (kernel_size, stride, padding), ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> RealArray:
    """The mean of each window. The stride defaults to the kernel size."""
    settings = kernel_size, stride, padding
    return avg_pool(2, input, settings, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: ArrayLike, output_size: OutputSize) -> RealArray:
    """Means over as many windows as `output_size` asks for, whatever the input's length."""
    return adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: OutputSize) -> RealArray:
    """Means over a grid of `output_size` windows. None keeps an axis as it is."""
    return adaptive_avg_pool(2, input, output_size)


class _MaxPool(Module):
    _shown = ("kernel_size", "stride", "padding", "dilation", "ceil_mode")
    _axes: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        window_settings(type(self).__name__, self._axes, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: RealArray) -> Any:  # A pair with `return_indices`.
        settings = self.kernel_size, self.stride, self.padding, self.dilation
        return max_pool(self._axes, input, settings, self.ceil_mode, self.return_indices)


class _AvgPool(Module):
    _shown = ("kernel_size", "stride", "padding")
    _axes: int

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        window_settings(type(self).__name__, self._axes, kernel_size, stride, padding)
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: RealArray) -> RealArray:
        settings = self.kernel_size, self.stride, self.padding
        counting = self.count_include_pad, self.divisor_override
        return avg_pool(self._axes, input, settings, self.ceil_mode, *counting)


class _AdaptiveAvgPool(Module):
    _shown = ("output_size",)
    _axes: int

    def __init__(self, output_size: OutputSize) -> None:
        self.output_size = output_size

    def forward(self, input: RealArray) -> RealArray:
        return adaptive_avg_pool(self._axes, input, self.output_size)


class MaxPool1d(_MaxPool):
    """The maximum of each window of `(batch, channels, length)`."""

    _axes = 1


class MaxPool2d(_MaxPool):
    """The maximum of each window of `(batch, channels, height, width)`."""

    _axes = 2


class AvgPool1d(_AvgPool):
    """The mean of each window of `(batch, channels, length)`."""

    _axes = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of `(batch, channels, height, width)`."""

    _axes = 2


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Means that give `output_size` elements, whatever the input's length."""

    _axes = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Means that give planes of `output_size`, whatever the input's size."""

    _axes = 2
