"""Max, average and adaptive average pooling. A result lies in memory as its input does."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, TypeAlias, overload

from .._array import ArrayLike, RealArray, fused, fused_reduce, needs_grad, record, record_linear
from .._core import Shape, Symbol, functions as fn
from .._ops import take_along_axis
from . import _pooling_kernels as kernels
from ._module import Module
from ._pooling_kernels import AnyWindow, Window
from ._shared import (
    Integer,
    Sizes,
    as_images,
    bare_reshaped,
    check_spatial,
    float_input,
    in_order,
    memory_order,
    per_axis,
    wide,
)

OutputSize: TypeAlias = Integer | Sequence[Integer | None]


@lru_cache(maxsize=1024)
def _slide(
    name: str, lengths: Shape, settings: tuple[Shape, ...], ceil_mode: bool, counts_padding: bool
) -> tuple[tuple[Window, ...], Shape]:
    """The windows of both axes, and the result's spatial shape."""
    windows, counts = [Window(1)], []
    for length, size, stride, padding, dilation in zip(lengths, *settings, strict=True):
        if padding > size // 2:
            raise ValueError(
                f"{name}: the padding, {padding}, must be at most half the kernel size, {size}."
            )
        window = Window(size, stride, padding, dilation, counts_padding=counts_padding)
        count = (length + 2 * padding - window.extent + (stride - 1) * ceil_mode) // stride + 1
        if ceil_mode and window.start(count - 1) >= length:  # It would hold only padding.
            count -= 1
        if count < 1:
            raise ValueError(
                f"{name}: a kernel of {settings[0]} does not fit an input of size {lengths} with "
                f"padding {settings[2]} and dilation {settings[3]}."
            )
        overhangs = padding > 0 or window.start(count - 1) + window.extent > length
        windows.append(window._replace(overhangs=overhangs))
        counts.append(count)
    return tuple(windows[-2:]), tuple(counts)


def _settings(
    name: str, axes: int, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes = 1
) -> tuple[Shape, ...]:
    size = per_axis(name, "kernel_size", size, axes)
    return (
        size,
        size if stride is None else per_axis(name, "stride", stride, axes),
        per_axis(name, "padding", padding, axes, 0),
        per_axis(name, "dilation", dilation, axes),
    )


def _checked_input(name: str, input: ArrayLike, axes: int) -> RealArray:
    x = float_input(name, input)
    check_spatial(name, x, axes)
    return x


def _max_pool(
    axes: int,
    input: ArrayLike,
    given: tuple[Sizes, Sizes | None, Sizes, Sizes],
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    name = f"max_pool{axes}d"
    x = _checked_input(name, input, axes)
    settings = _settings(name, axes, *given)
    windows, size = _slide(name, x.shape[-axes:], settings, bool(ceil_mode), True)
    if return_indices or not _is_separated(windows):
        return _maximum(name, x, windows, size, return_indices)
    across = _maximum(name, x, (Window(1), windows[1]), (x.shape[-2], size[1]), False)
    return _maximum(name, across, (windows[0], Window(1)), size, False)


def _is_separated(windows: tuple[Window, ...]) -> bool:
    """Whether to pool across and then down: big windows that overlap share most of that work."""
    return windows[0].size * windows[1].size > 16 and min(w.overlap for w in windows) > 1


def _maximum(
    name: str, x: RealArray, windows: Sequence[Window], size: Shape, return_indices: bool
) -> Any:
    axes = len(size)
    images = as_images(x, axes)
    whole, given, order = images.shape, x.shape, memory_order(images._layout)
    shape, final = (*whole[:2], *(1, *size)[-2:]), (*given[:-axes], *size)
    needs = needs_grad(x)
    if not (needs or return_indices):
        return bare_reshaped(kernels.maxima(images, windows, shape, order, False), final)
    result, winners = kernels.maxima(images, windows, shape, order, True)
    result = bare_reshaped(result, final)
    if needs:

        def pick(v: RealArray, winners: RealArray) -> RealArray:
            places = kernels.winner_positions(winners, whole[3], windows=windows)
            planes = v.reshape(*whole[:2], whole[2] * whole[3])
            places = places.reshape(*whole[:2], math.prod(size))
            return take_along_axis(planes, places, -1).reshape(final)

        def backward(grad: RealArray, winners: RealArray) -> RealArray:
            grad = in_order(as_images(grad, axes), order)
            found = kernels.maxima_backward(grad, winners, windows, whole, order)
            return bare_reshaped(found, given)

        record_linear(name, result, x, pick, backward, (winners,))
    if not return_indices:
        return result
    return result, bare_reshaped(
        kernels.winner_positions(winners, whole[3], windows=windows), final
    )


def _average(
    name: str, x: RealArray, windows: Sequence[AnyWindow], size: Shape, divisor: float | None
) -> RealArray:
    axes = len(size)
    images = as_images(x, axes)
    whole, given, order = images.shape, x.shape, memory_order(images._layout)
    shape = (*whole[:2], *(1, *size)[-2:])
    result = kernels.averages(images, windows, divisor, shape, order)
    result = bare_reshaped(result, (*given[:-axes], *size))
    if needs_grad(x):

        def backward(grad: RealArray) -> RealArray:
            grad = in_order(as_images(grad, axes), order)
            found = kernels.averages_backward(grad, windows, divisor, whole, order)
            return bare_reshaped(found, given)

        record_linear(
            name, result, x, lambda v: _average(name, v, windows, size, divisor), backward
        )
    return result


def _avg_pool(
    axes: int,
    input: ArrayLike,
    given: tuple[Sizes, Sizes | None, Sizes],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> RealArray:
    name = f"avg_pool{axes}d"
    x = _checked_input(name, input, axes)
    if divisor == 0:
        raise ValueError(f"{name}: divisor_override must not be zero.")
    settings = _settings(name, axes, *given)
    windows, size = _slide(name, x.shape[-axes:], settings, bool(ceil_mode), bool(counts_padding))
    if divisor is not None or not _is_separated(windows):
        return _average(name, x, windows, size, None if divisor is None else float(divisor))
    across = _average(name, x, (Window(1), windows[1]), (x.shape[-2], size[1]), None)
    return _average(name, across, (windows[0], Window(1)), size, None)


@fused_reduce
def _global_average(x: Symbol, count: Symbol) -> Symbol:
    return (fn.over("sum", wide(x)) / count).astype(x.dtype)


@fused
def _global_average_backward(grad: Symbol, count: Symbol) -> Symbol:
    return (wide(grad) / count).astype(grad.dtype)


def _adaptive_avg_pool(axes: int, input: ArrayLike, size: OutputSize) -> RealArray:
    name = f"adaptive_avg_pool{axes}d"
    x = _checked_input(name, input, axes)
    shape, lengths = x.shape, x.shape[-axes:]
    if isinstance(size, (tuple, list)) and len(size) == axes:
        size = [length if n is None else n for n, length in zip(size, lengths, strict=True)]
    size = per_axis(name, "output_size", size, axes)
    if max(size) > 1:
        windows = (Window(1), *map(kernels.adaptive_window, lengths, size))[-2:]
        return _average(name, x, windows, size, None)
    count, order = float(math.prod(lengths)), memory_order(x._layout)
    result = _global_average.raw(x, count, axes=tuple(range(x.ndim)[-axes:]), keepdims=True)
    if needs_grad(x):
        record(
            name,
            result,
            (x,),
            lambda grad: (_global_average_backward(grad, count, shape=shape, order=order),),
            second=True,
        )
    return result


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
    return _max_pool(1, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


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
    return _max_pool(2, input, (kernel_size, stride, padding, dilation), ceil_mode, return_indices)


def avg_pool1d(
    input: ArrayLike,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> RealArray:
    """The mean of each window along the last axis."""
    return _avg_pool(1, input, (kernel_size, stride, padding), ceil_mode, count_include_pad, None)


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
    return _avg_pool(2, input, settings, ceil_mode, count_include_pad, divisor_override)


def adaptive_avg_pool1d(input: ArrayLike, output_size: OutputSize) -> RealArray:
    """Means over as many windows as `output_size` asks for, whatever the input's length."""
    return _adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: ArrayLike, output_size: OutputSize) -> RealArray:
    """Means over a grid of `output_size` windows. None keeps an axis as it is."""
    return _adaptive_avg_pool(2, input, output_size)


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
        _settings(type(self).__name__, self._axes, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: RealArray) -> Any:  # A pair with `return_indices`.
        settings = self.kernel_size, self.stride, self.padding, self.dilation
        return _max_pool(self._axes, input, settings, self.ceil_mode, self.return_indices)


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
        _settings(type(self).__name__, self._axes, kernel_size, stride, padding)
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.ceil_mode = padding, ceil_mode
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: RealArray) -> RealArray:
        settings = self.kernel_size, self.stride, self.padding
        counting = self.count_include_pad, self.divisor_override
        return _avg_pool(self._axes, input, settings, self.ceil_mode, *counting)


class _AdaptiveAvgPool(Module):
    _shown = ("output_size",)
    _axes: int

    def __init__(self, output_size: OutputSize) -> None:
        self.output_size = output_size

    def forward(self, input: RealArray) -> RealArray:
        return _adaptive_avg_pool(self._axes, input, self.output_size)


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
