"""Rearranging arrays. Whatever can be a view is one."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Literal, SupportsIndex, overload

import numpy as np

from .._array import ArrayLike, Fused, RealArray, accepts_dim, fused, identity
from .._core import (
    AxisLike,
    DTypeLike,
    Order,
    Shape,
    ShapeLike,
    Symbol,
    as_axes,
    as_axis,
    as_ints,
    as_shape,
    axis_order,
    broadcast_shape,
    functions as fn,
    reshaped,
)
from .creation import as_order, asarray, axes_in, operand, operands
from .reducing import reduced_axes

__all__ = [
    "ascontiguousarray",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "copy",
    "expand_dims",
    "flip",
    "fliplr",
    "flipud",
    "matrix_transpose",
    "meshgrid",
    "moveaxis",
    "permute_dims",
    "ravel",
    "reshape",
    "rot90",
    "squeeze",
    "swapaxes",
    "transpose",
    "tril",
    "triu",
]


_copy = Fused(identity, "copy")


def copy(a: ArrayLike, order: Order | None = "K", subok: bool = False) -> RealArray:
    """A copy on the same device, laid out in "C" or "F" order, or ("K") as `a` is."""
    x = operand(a)
    letter = order if order in ("K", "C") else as_order(order, "copy", "K", x._layout)
    return _copy(x, order=axes_in(letter, x.ndim))


def ascontiguousarray(
    a: ArrayLike, dtype: DTypeLike = None, *, like: RealArray | np.ndarray | None = None
) -> RealArray:
    """`a` if it lies in C order without gaps, and otherwise a copy that does."""
    x = atleast_1d(a if like is None else asarray(a, dtype, like=like))
    x = x if dtype is None else x.astype(dtype, copy=False)
    return x if x._layout.contiguous else copy(x, "C")


def reshape(
    x: ArrayLike, /, shape: ShapeLike, order: Order = "C", *, copy: bool | None = None
) -> RealArray:
    """The same elements, read in "C" or "F" order, under another shape. One length may be -1.

    >>> ka.reshape(ka.arange(6), (2, -1)).tolist()
    [[0, 1, 2], [3, 4, 5]]
    """
    x, asked = operand(x), as_ints(shape)
    shape = asked
    if asked.count(-1) == 1 and (known := -math.prod(asked)) > 0:
        shape = tuple(x.size // known if length == -1 else length for length in asked)
    if math.prod(shape) != x.size or min(shape, default=0) < 0:
        raise ValueError(f"Cannot reshape an array of shape {x.shape} into shape {asked}.")
    if order != "C" and as_order(order, "reshape", "C", x._layout, allowed="CFA") == "F":
        return reshape(x.T, shape[::-1], copy=copy).T
    layout = None if copy else reshaped(x._layout, shape)
    if layout is not None:
        return x._view(layout)
    if copy is False:
        raise ValueError(f"reshape: copy=False, but shape {shape} needs a copy of this view.")
    return reshape(x.copy("C"), shape)


def ravel(a: ArrayLike, order: Order = "C") -> RealArray:
    """The elements along one axis: a view if they lie in that order without gaps."""
    x = operand(a)
    if order != "C":
        axes = axes_in(as_order(order, "ravel", "C", x._layout), x.ndim)
        x = permute_dims(x, axes or axis_order(x.shape, [x._layout.strides_in(x.shape)]))
    return reshape(x, x.size, copy=None if x._layout.contiguous else True)


def permute_dims(a: ArrayLike, axes: AxisLike = None) -> RealArray:
    """A view with the axes in the given order, or reversed."""
    x = operand(a)
    order = range(x.ndim)[::-1] if axes is None else as_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(
            f"Axes {axes} do not match an array of shape {x.shape}. Give the order of all its "
            "axes, or exchange two with swapaxes()."
        )
    return x._view(x._layout.permuted(order))


def transpose(a: ArrayLike, axes: AxisLike = None) -> RealArray:
    """A view with the axes reversed, or in the given order."""
    x = operand(a)
    return (
        x._view(x._layout.permuted(range(x.ndim)[::-1])) if axes is None else permute_dims(x, axes)
    )


def swapaxes(a: ArrayLike, axis1: SupportsIndex, axis2: SupportsIndex) -> RealArray:
    """A view with two axes exchanged."""
    x = operand(a)
    order = list(range(x.ndim))
    i, j = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    order[i], order[j] = j, i
    return x._view(x._layout.permuted(order))


def matrix_transpose(x: ArrayLike, /) -> RealArray:
    """A view with the last two axes exchanged."""
    x = operand(x)
    if x.ndim < 2:
        raise ValueError(f"matrix_transpose needs two axes or more, but the shape is {x.shape}.")
    return swapaxes(x, -1, -2)


def broadcast_to(array: ArrayLike, shape: ShapeLike, subok: bool = False) -> RealArray:
    """A read-only view that repeats `array` to fill `shape`."""
    x, shape = operand(array), as_shape(shape)
    return x._view(x._layout.with_axes(shape, x._layout.strides_in(shape)))


@accepts_dim
def expand_dims(a: ArrayLike, axis: ShapeLike = 0, *, dim: ShapeLike | None = None) -> RealArray:
    """A view with new axes of length one at these positions."""
    x, axes = operand(a), as_ints(axis)
    return x._view(x._layout.with_new_axes(as_axes(axes, x.ndim + len(axes))))


@accepts_dim
def squeeze(a: ArrayLike, axis: AxisLike = None, *, dim: AxisLike = None) -> RealArray:
    """A view without the given axes of length one, or without all of them."""
    x = operand(a)
    axes = [i for i in reduced_axes(axis, x.ndim) if axis is not None or x.shape[i] == 1]
    if any(x.shape[a] != 1 for a in axes):
        raise ValueError(f"squeeze: axis {axis} of shape {x.shape} does not have length one.")
    return x._view(x._layout.permuted([a for a in range(x.ndim) if a not in axes]))


def moveaxis(a: ArrayLike, source: ShapeLike, destination: ShapeLike) -> RealArray:
    """A view with some axes at new positions, and the others in their old order."""
    x = operand(a)
    old, new = as_axes(as_ints(source), x.ndim), as_axes(as_ints(destination), x.ndim)
    if len(old) != len(new):
        raise ValueError(f"moveaxis: {source} and {destination} name different numbers of axes.")
    order = [axis for axis in range(x.ndim) if axis not in old]
    for position, axis in sorted(zip(new, old, strict=True)):
        order.insert(position, axis)
    return x._view(x._layout.permuted(order))


def along(x: RealArray, axis: int, start: int | None, stop: int | None) -> RealArray:
    """The view `start:stop` along one axis, which is counted from the front."""
    return x[(slice(None),) * axis + (slice(start, stop),)]


@accepts_dim
def flip(m: ArrayLike, axis: AxisLike = None, *, dim: AxisLike = None) -> RealArray:
    """A view with the given axes, or all, running backwards."""
    x = operand(m)
    strides, offset = list(x._layout.strides), x._offset
    for a in as_axes(axis, x.ndim):
        if x.size and x.shape[a] > 1:
            offset += strides[a] * (x.shape[a] - 1)
            strides[a] = -strides[a]
    return x._view(x._layout.with_axes(x.shape, strides), offset)


def flipud(m: ArrayLike) -> RealArray:
    """A view with the first axis running backwards."""
    return flip(m, 0)


def fliplr(m: ArrayLike) -> RealArray:
    """A view with the second axis running backwards."""
    return flip(m, 1)


def rot90(m: ArrayLike, k: SupportsIndex = 1, axes: Sequence[SupportsIndex] = (0, 1)) -> RealArray:
    """A view turned by `k` right angles, from the first of `axes` towards the second."""
    x = operand(m)
    if len(axes) != 2:
        raise ValueError(f"rot90 turns in the plane of two axes, not {axes}.")
    first, second = as_axes(axes, x.ndim)
    turns = operator.index(k) % 4
    flipped = flip(x, ((), second, (first, second), first)[turns])
    return swapaxes(flipped, first, second) if turns % 2 else flipped


def _at_least(
    arrays: tuple[ArrayLike, ...], new_axes: tuple[Shape, ...]
) -> RealArray | tuple[RealArray, ...]:
    """`new_axes[n]` lists the axes to add to an array that has n."""
    found = map(operand, arrays)
    views = [expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in found]
    return views[0] if len(views) == 1 else tuple(views)


@overload
def atleast_1d(x: ArrayLike, /) -> RealArray: ...
@overload
def atleast_1d(x1: ArrayLike, x2: ArrayLike, /, *arrays: ArrayLike) -> tuple[RealArray, ...]: ...
def atleast_1d(*arrays: ArrayLike) -> RealArray | tuple[RealArray, ...]:
    """Each array with one axis or more. Several arrays give a tuple."""
    return _at_least(arrays, ((0,),))


@overload
def atleast_2d(x: ArrayLike, /) -> RealArray: ...
@overload
def atleast_2d(x1: ArrayLike, x2: ArrayLike, /, *arrays: ArrayLike) -> tuple[RealArray, ...]: ...
def atleast_2d(*arrays: ArrayLike) -> RealArray | tuple[RealArray, ...]:
    """Each array with two axes or more; a vector becomes a row. Several arrays give a tuple."""
    return _at_least(arrays, ((0, 1), (0,)))


@overload
def atleast_3d(x: ArrayLike, /) -> RealArray: ...
@overload
def atleast_3d(x1: ArrayLike, x2: ArrayLike, /, *arrays: ArrayLike) -> tuple[RealArray, ...]: ...
def atleast_3d(*arrays: ArrayLike) -> RealArray | tuple[RealArray, ...]:
    """Each array with three axes or more, the new ones placed as in NumPy."""
    return _at_least(arrays, ((0, 1, 2), (0, 2), (2,)))


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that all of these broadcast to."""
    return broadcast_shape([as_shape(shape) for shape in shapes], "broadcast_shapes")


def broadcast_arrays(*arrays: ArrayLike, subok: bool = False) -> tuple[RealArray, ...]:
    """Views of the arrays, all of the shape that they broadcast to."""
    found = operands(*arrays)
    shape = broadcast_shape([x.shape for x in found], "broadcast_arrays")
    return tuple(x if x.shape == shape else broadcast_to(x, shape) for x in found)


def meshgrid(
    *arrays: ArrayLike,
    indexing: Literal["xy", "ij"] = "xy",
    sparse: bool = False,
    copy: bool = True,
) -> tuple[RealArray, ...]:
    """A grid of coordinates for each vector. With "xy" the first two axes are exchanged.

    `sparse` grids keep length one along the other axes, ready to broadcast.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f'meshgrid: the indexing is "xy" or "ij", not {indexing!r}.')
    axes = list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    grids = tuple(
        reshape(x, [x.size if other == axis else 1 for other in range(len(axes))])
        for x, axis in zip(operands(*arrays), axes, strict=True)
    )
    grids = grids if sparse else broadcast_arrays(*grids)
    return tuple(grid.copy("C") for grid in grids) if copy else grids


@fused
def _triangle(x: Symbol, k: Symbol, *, lower: bool) -> Symbol:
    diagonal = fn.position(-1) - fn.position(-2)
    return fn.where(diagonal <= k if lower else diagonal >= k, x, x.dtype.type(0))


def _keep_triangle(name: str, x: RealArray, k: SupportsIndex) -> RealArray:
    if not x.ndim:
        raise ValueError(f"{name} needs one axis or more, but the array is 0-d.")
    if x.ndim == 1:
        x = broadcast_to(x, x.shape * 2)
    k = max(-x.shape[-2], min(operator.index(k), x.shape[-1]))
    return _triangle(x, k, lower=name == "tril")


def tril(m: ArrayLike, k: SupportsIndex = 0) -> RealArray:
    """A copy of each matrix with zeros above the diagonal `k` places above the main one."""
    return _keep_triangle("tril", operand(m), k)


def triu(m: ArrayLike, k: SupportsIndex = 0) -> RealArray:
    """A copy of each matrix with zeros below the diagonal `k` places above the main one."""
    return _keep_triangle("triu", operand(m), k)
