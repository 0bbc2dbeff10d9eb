"""Views whose elements may overlap. They are read-only, because a kernel's writes would race."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from ..._array import ArrayLike, RealArray, fused
from ..._core import (
    AxisLike,
    DType,
    Layout,
    Shape,
    ShapeLike,
    Symbol,
    as_axis,
    as_ints,
    as_shape,
    dense_layout,
    functions as fn,
)
from ..creation import operand
from ..indexing import add_at
from .arguments import with_length

__all__ = ["sliding_window_view"]


class _ReadOnly(Layout):
    """A layout that counts as repeating its elements, as does every one derived from it."""

    __slots__ = ()

    def __init__(self, dtype: DType, shape: Shape, strides: Shape, aligned: bool) -> None:
        super().__init__(dtype, shape, strides, aligned)
        self.repeats = True

    def with_axes(self, shape: Iterable[int], strides: Iterable[int]) -> Layout:
        return _read_only(super().with_axes(shape, strides))

    def at(self, offset: int) -> Layout:
        return _read_only(super().at(offset))


@lru_cache(maxsize=4096)
def _read_only(layout: Layout) -> Layout:
    if type(layout) is _ReadOnly:
        return layout
    return _ReadOnly(layout.dtype, layout.shape, layout.strides, layout.aligned)


def _is_apart(layout: Layout) -> bool:
    """Whether each stride clears all the smaller ones, so that no two elements can coincide."""
    span = 1
    for stride, length in sorted(zip(map(abs, layout.strides), layout.shape, strict=True)):
        if length > 1 and stride < span and layout.size:
            return False
        span += stride * (length - 1)
    return True


@fused
def _address(first: Symbol, *strides: Symbol) -> Symbol:
    for axis, stride in enumerate(strides):
        first = first + fn.position(axis) * stride
    return first


def add_overlapping(x: RealArray, values: RealArray) -> None:
    """`x += values`, where an element that `x` holds several times gets each of its values."""
    own, start = x._layout, x._offset + x._layout.low
    memory = x._view(dense_layout(x.dtype, (own.high - own.low,)), start)
    add_at(memory, _address(-own.low, *own.strides, shape=x.shape, bank=x._bank), values)


def sliding_window_view(
    x: ArrayLike,
    window_shape: ShapeLike,
    axis: AxisLike = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> RealArray:
    """A read-only view of every window of `x`, with the windows' own axes last.

    >>> ka.sliding_window_view(ka.arange(4), 3).tolist()
    [[0, 1, 2], [1, 2, 3]]

    There is a length for each of `axis`, by default all. Windows that overlap cannot be
    `writeable`.
    """
    x, window = operand(x), as_shape(window_shape)
    axes = tuple(range(x.ndim) if axis is None else (as_axis(a, x.ndim) for a in as_ints(axis)))
    if len(window) != len(axes):
        raise ValueError(f"sliding_window_view: window {window} needs a length for axes {axes}.")
    shape, strides = x.shape, x._layout.strides
    for a, length in zip(axes, window, strict=True):
        if length > shape[a]:
            raise ValueError(f"sliding_window_view: window {window} does not fit in {x.shape}.")
        shape = with_length(shape, a, shape[a] - length + 1)
    layout = x._layout.with_axes(shape + window, strides + tuple(strides[a] for a in axes))
    if writeable:
        if not _is_apart(layout):
            raise ValueError(
                "sliding_window_view: these windows overlap, so writes to them would race. "
                "Write to slices of the array, or use add_at()."
            )
        return x._view(layout)
    return x._view(_read_only(layout))


def as_strided(
    x: ArrayLike,
    shape: ShapeLike | None = None,
    strides: ShapeLike | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> RealArray:
    """A view that starts where `x` does, with any shape and any strides in bytes.

    It must stay between the lowest and highest addresses of `x`. It is read-only if its elements
    may overlap.
    """
    x = operand(x)
    own, shape = x._layout, x.shape if shape is None else as_shape(shape)
    if strides is None:  # As in NumPy, a contiguous array stays so under another shape.
        steps = dense_layout(x.dtype, shape).strides if own.contiguous else own.strides
    elif any(stride % x.itemsize for stride in as_ints(strides)):
        raise ValueError(
            f"as_strided: strides {strides} must be in bytes, and multiples of {x.itemsize}."
        )
    else:
        steps = tuple(stride // x.itemsize for stride in as_ints(strides))
    if len(steps) != len(shape):
        raise ValueError(f"as_strided: shape {shape} needs {len(shape)} strides, not {len(steps)}.")
    layout = own.with_axes(shape, steps)
    if layout.size and (layout.low < own.low or layout.high > own.high):
        raise ValueError(
            f"as_strided: shape {shape} with strides {strides} reaches elements {layout.low} to "
            f"{layout.high - 1}, but the array spans only {own.low} to {own.high - 1}."
        )
    if writeable and _is_apart(layout):
        return x._view(layout)
    return x._view(_read_only(layout))
