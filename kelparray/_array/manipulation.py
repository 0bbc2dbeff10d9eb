"""Rearranging arrays. Whatever can be a view is one."""

import math
from typing import Any

from .._core.layout import as_axes, as_axis, as_ints, as_shape, reshaped
from ._aliases import accepts_dim
from ._fused import fused
from ._realarray import RealArray
from .creation import operand

__all__ = [
    *("broadcast_to", "copy", "expand_dims", "matrix_transpose", "permute_dims", "reshape"),
    *("squeeze", "swapaxes", "transpose"),
]


@fused
def _copy(x: Any) -> Any:
    return x


def copy(x: Any, /, order: str = "K") -> RealArray:
    """A copy on the same device, laid out in "C" or "F" order, or ("K") as `x` is."""
    x = operand(x)
    axes = tuple(range(x.ndim))
    orders = {"K": None, "C": axes, "F": axes[::-1]}
    if order not in orders:
        raise ValueError(f'copy: the order is "C", "F" or "K", not {order!r}.')
    return _copy(x, order=orders[order])


def reshape(x: Any, /, shape: Any, *, copy: bool | None = None) -> RealArray:
    """The same elements in C order under another shape. One length may be -1."""
    x, asked = operand(x), as_ints(shape)
    shape = asked
    if asked.count(-1) == 1 and (known := -math.prod(asked)) > 0:
        shape = tuple(x.size // known if length == -1 else length for length in asked)
    if math.prod(shape) != x.size or min(shape, default=0) < 0:
        raise ValueError(f"Cannot reshape an array of shape {x.shape} into shape {asked}.")
    layout = None if copy else reshaped(x._layout, shape)
    if layout is not None:
        return x._view(layout)
    if copy is False:
        raise ValueError(f"reshape: copy=False, but shape {shape} needs a copy of this view.")
    return reshape(x.copy("C"), shape)


def permute_dims(x: Any, /, axes: Any) -> RealArray:
    """A view with the axes in the given order."""
    x = operand(x)
    order = as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(f"Axes {axes} do not match an array of shape {x.shape}.")
    return x._view(x._layout.permuted(order))


def transpose(x: Any, /, axes: Any = None) -> RealArray:
    """A view with the axes reversed, or in the given order."""
    x = operand(x)
    return (
        x._view(x._layout.permuted(range(x.ndim)[::-1])) if axes is None else permute_dims(x, axes)
    )


def swapaxes(x: Any, axis1: int, axis2: int, /) -> RealArray:
    """A view with two axes exchanged."""
    x = operand(x)
    order = list(range(x.ndim))
    a, b = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    order[a], order[b] = b, a
    return x._view(x._layout.permuted(order))


def matrix_transpose(x: Any, /) -> RealArray:
    """A view with the last two axes exchanged."""
    x = operand(x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose needs two axes or more, but the shape is {x.shape}.")
    return swapaxes(x, -1, -2)


def broadcast_to(x: Any, /, shape: Any) -> RealArray:
    """A read-only view that repeats `x` to fill `shape`."""
    x, shape = operand(x), as_shape(shape)
    return x._view(x._layout.with_axes(shape, x._layout.strides_in(shape)))


@accepts_dim
def expand_dims(x: Any, /, axis: Any = 0) -> RealArray:
    """A view with new axes of length one at these positions."""
    x, axes = operand(x), as_ints(axis)
    return x._view(x._layout.with_new_axes(as_axes(axes, x.ndim + len(axes))))


@accepts_dim
def squeeze(x: Any, /, axis: Any = None) -> RealArray:
    """A view without the given axes of length one, or without all of them."""
    x = operand(x)
    axes = [a for a in as_axes(axis, x.ndim) if axis is not None or x.shape[a] == 1]
    if any(x.shape[a] != 1 for a in axes):
        raise ValueError(f"squeeze: axis {axis} of shape {x.shape} does not have length one.")
    return x._view(x._layout.permuted([a for a in range(x.ndim) if a not in axes]))
