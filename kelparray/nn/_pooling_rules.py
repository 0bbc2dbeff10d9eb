"""Pooling over any number of axes: its checks and gradients. A result lies as its input does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

from .._array import ArrayLike, RealArray, fused, fused_reduce, needs_grad, record, record_linear
from .._core import Shape, Symbol, functions as fn
from .._ops import take_along_axis
from . import _pooling_kernels as kernels
from ._pooling_kernels import AnyWindow, Window
from ._shared import (
    Integer,
    Sizes,
    as_images,
    bare_reshaped,
    check_spatial,
    float_input,
    image_size,
    in_order,
    memory_order,
    per_axis,
    wide,
)

OutputSize: TypeAlias = Integer | Sequence[Integer | None]

_MOST_TOGETHER = {2: 16, 3: 27}  # Taps in a window that is pooled in one pass, by its axes.


@lru_cache(maxsize=1024)
def _slide(
    name: str, lengths: Shape, settings: tuple[Shape, ...], ceil_mode: bool, counts_padding: bool
) -> tuple[tuple[Window, ...], Shape]:
    """The windows of each axis that `as_images` gives, and the result's spatial shape."""
    windows, counts = [Window(1)] * (len(lengths) == 1), []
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
    return tuple(windows), tuple(counts)


def window_settings(
    name: str, axes: int, size: Sizes, stride: Sizes | None, padding: Sizes, dilation: Sizes = 1
) -> tuple[Shape, ...]:
    """The size, stride, padding and dilation along each axis, checked."""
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


def max_pool(
    axes: int,
    input: ArrayLike,
    given: tuple[Sizes, Sizes | None, Sizes, Sizes],
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    """The maxima, for a `given` size, stride, padding and dilation, and perhaps their positions."""
    name = f"max_pool{axes}d"
    x = _checked_input(name, input, axes)
    settings = window_settings(name, axes, *given)
    windows, size = _slide(name, x.shape[-axes:], settings, bool(ceil_mode), True)
    if return_indices or not _is_separated(windows):
        return _maximum(name, x, windows, size, return_indices)
    for part in _separately(windows, x.shape[-axes:], size):
        x = _maximum(name, x, *part, False)
    return x


@lru_cache(maxsize=1024)
def _is_separated(windows: tuple[Window, ...]) -> bool:
    """Whether to pool one axis at a time: big windows that overlap share most of that work."""
    big = math.prod(w.size for w in windows) > _MOST_TOGETHER[len(windows)]
    return big and sum(w.overlap > 1 for w in windows) > 1


def _separately(
    windows: tuple[Window, ...], lengths: Shape, size: Shape
) -> Iterator[tuple[tuple[Window, ...], Shape]]:
    """The windows and the size of each pass. The last axis goes first, so ties fall as in one."""
    for axis in reversed(range(len(windows))):
        if windows[axis] != Window(1):
            only = tuple(w if a == axis else Window(1) for a, w in enumerate(windows))
            yield only, (*lengths[:axis], *size[axis:])


def _maximum(
    name: str, x: RealArray, windows: Sequence[AnyWindow], size: Shape, return_indices: bool
) -> Any:
    axes = len(size)
    images = as_images(x, axes)
    whole, given, order = images.shape, x.shape, memory_order(images._layout)
    shape, final = (*whole[:2], *image_size(size)), (*given[:-axes], *size)
    needs = needs_grad(x)
    if not (needs or return_indices):
        return bare_reshaped(kernels.maxima(images, windows, shape, order, False), final)
    result, winners = kernels.maxima(images, windows, shape, order, True)
    result = bare_reshaped(result, final)
    if needs:

        def pick(v: RealArray, winners: RealArray) -> RealArray:
            places = kernels.winner_positions(winners, windows, whole)
            planes = v.reshape(*whole[:2], math.prod(whole[2:]))
            places = places.reshape(*whole[:2], math.prod(size))
            return take_along_axis(planes, places, -1).reshape(final)

        def backward(grad: RealArray, winners: RealArray) -> RealArray:
            grad = in_order(as_images(grad, axes), order)
            found = kernels.maxima_backward(grad, winners, windows, whole, order)
            return bare_reshaped(found, given)

        record_linear(name, result, x, pick, backward, (winners,))
    if not return_indices:
        return result
    return result, bare_reshaped(kernels.winner_positions(winners, windows, whole), final)


def _average(
    name: str, x: RealArray, windows: Sequence[AnyWindow], size: Shape, divisor: float | None
) -> RealArray:
    axes = len(size)
    images = as_images(x, axes)
    whole, given, order = images.shape, x.shape, memory_order(images._layout)
    shape = (*whole[:2], *image_size(size))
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


def avg_pool(
    axes: int,
    input: ArrayLike,
    given: tuple[Sizes, Sizes | None, Sizes],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> RealArray:
    """The means, for a `given` size, stride and padding."""
    name = f"avg_pool{axes}d"
    x = _checked_input(name, input, axes)
    if divisor == 0:
        raise ValueError(f"{name}: divisor_override must not be zero.")
    settings = window_settings(name, axes, *given)
    windows, size = _slide(name, x.shape[-axes:], settings, bool(ceil_mode), bool(counts_padding))
    if divisor is not None or not _is_separated(windows):
        return _average(name, x, windows, size, None if divisor is None else float(divisor))
    for part in _separately(windows, x.shape[-axes:], size):
        x = _average(name, x, *part, None)
    return x


@fused_reduce
def _global_average(x: Symbol, count: Symbol) -> Symbol:
    return (fn.over("sum", wide(x)) / count).astype(x.dtype)


@fused
def _global_average_backward(grad: Symbol, count: Symbol) -> Symbol:
    return (wide(grad) / count).astype(grad.dtype)


def _output_size(name: str, lengths: Shape, size: OutputSize) -> Shape:
    if isinstance(size, (tuple, list)) and len(size) == len(lengths):
        size = [length if n is None else n for n, length in zip(size, lengths, strict=True)]
    return per_axis(name, "output_size", size, len(lengths))


def _adaptive_windows(lengths: Shape, size: Shape) -> tuple[AnyWindow, ...]:
    return tuple(map(kernels.adaptive_window, image_size(lengths), image_size(size)))


def adaptive_max_pool(axes: int, input: ArrayLike, size: OutputSize, return_indices: bool) -> Any:
    """The maxima of a grid of `size` windows, and perhaps their positions."""
    name = f"adaptive_max_pool{axes}d"
    x = _checked_input(name, input, axes)
    size = _output_size(name, lengths := x.shape[-axes:], size)
    return _maximum(name, x, _adaptive_windows(lengths, size), size, return_indices)


def adaptive_avg_pool(axes: int, input: ArrayLike, size: OutputSize) -> RealArray:
    """The means of a grid of `size` windows."""
    name = f"adaptive_avg_pool{axes}d"
    x = _checked_input(name, input, axes)
    shape, lengths = x.shape, x.shape[-axes:]
    size = _output_size(name, lengths, size)
    if max(size) > 1:
        return _average(name, x, _adaptive_windows(lengths, size), size, None)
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
