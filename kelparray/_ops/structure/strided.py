"""Views whose elements may overlap.

They are read-only, because a kernel's writes to them would race. A view's gradient is written
through the same geometry, so for an array that needs one the result is a copy with a rule of its
own.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from ..._array import ArrayLike, RealArray, fused, fused_reduce, needs_grad, record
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
from ..indexing import take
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


def _frozen(x: RealArray) -> RealArray:
    """A copy that stands for a view refuses writes too, which would be lost."""
    x._storage.buffer.readonly = True
    return x


@fused_reduce
def _overlap_sum(grad: Symbol, *, axis: int, ndim: int) -> Symbol:
    """Each element's total over the windows that hold it. Those run along the last axis."""
    places = [fn.position(a) for a in range(ndim)]
    places[axis] = places[axis] - places[-1]
    return fn.over("sum", grad.at(*places))


def _without_windows(grad: RealArray, axes: Shape) -> RealArray:
    for axis in reversed(axes):
        shape = with_length(grad.shape, axis, grad.shape[axis] + grad.shape[-1] - 1)
        grad = _overlap_sum(grad, axis=axis, ndim=grad.ndim, axes=(grad.ndim - 1,), shape=shape)
    return grad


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
    `writeable`. If `x` needs a gradient, the windows are a copy.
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
    if not needs_grad(x):
        return x._view(_read_only(layout))
    result = x.detach()._view(layout).copy("C")
    record("sliding_window_view", result, (x,), lambda grad: (_without_windows(grad, axes),))
    return _frozen(result)


@fused
def _address(first: Symbol, *strides: Symbol) -> Symbol:
    for axis, stride in enumerate(strides):
        first = first + fn.position(axis) * stride
    return first


def as_strided(
    x: ArrayLike,
    shape: ShapeLike | None = None,
    strides: ShapeLike | None = None,
    subok: bool = False,
    writeable: bool = True,
) -> RealArray:
    """A view that starts where `x` does, with any shape and any strides in bytes.

    It must stay between the lowest and highest addresses of `x`. It is read-only if its elements
    may overlap, and a read-only result is a copy if `x` needs a gradient.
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
    if not needs_grad(x):
        return x._view(_read_only(layout))
    memory = x._view(own.with_axes([own.high - own.low], [1]), x._offset + own.low)
    return _frozen(take(memory, _address(-own.low, *steps, shape=shape, bank=x._bank)))
