"""Reading and writing through indices and masks, with PyTorch's arguments."""

from __future__ import annotations

import numpy as np

from .. import _ops as xp
from .._array import NUMBER_TYPES, ArrayLike, RealArray, fused
from .._core import Shape, Symbol, as_axis, functions as fn, is_bool, is_integer

__all__ = ["gather", "index_select", "masked_fill", "scatter", "scatter_add"]


def _corner(x: RealArray, shape: Shape, name: str, free: int | None = None) -> RealArray:
    """The start of `x` that an index of `shape` covers, with all of axis `free`.

    PyTorch cuts an array down to its index, where NumPy would broadcast the index.
    """
    wanted = tuple(x.shape[a] if a == free else n for a, n in enumerate(shape))
    if wanted == x.shape:
        return x
    if len(shape) != x.ndim or any(n > own for n, own in zip(wanted, x.shape, strict=True)):
        raise ValueError(
            f"{name}: an index of shape {shape} does not fit an array of shape {x.shape}. It needs "
            f"as many axes, and none longer{'' if free is None else f' but axis {free}'}."
        )
    return x[tuple(map(slice, wanted))]


def _index(index: ArrayLike, x: RealArray, name: str) -> RealArray:
    index = xp.operand(index, x)
    if not is_integer(index.dtype):
        raise TypeError(f"{name}: the index must be integers, not {index.dtype}. Use .long().")
    return index


def gather(input: ArrayLike, dim: int, index: ArrayLike) -> RealArray:
    """For each place in `index`, the element there with its position along `dim` replaced.

    >>> ka.gather(ka.asarray([[1, 2], [3, 4]]), 1, [[1], [0]]).tolist()
    [[2], [3]]
    """
    x = xp.operand(input)
    index, axis = _index(index, x, "gather"), as_axis(dim, x.ndim)
    return xp.take_along_axis(_corner(x, index.shape, "gather", axis), index, axis)


def index_select(input: ArrayLike, dim: int, index: ArrayLike) -> RealArray:
    """`take`: the slices along `dim` that a vector of positions names."""
    x = xp.operand(input)
    index = _index(index, x, "index_select")
    if index.ndim > 1:
        raise ValueError(f"index_select: the index is a vector, not of shape {index.shape}.")
    return xp.take(x, index.reshape(index.size), dim)


def add_slices(
    x: RealArray, axis: int, index: ArrayLike, source: ArrayLike, alpha: float
) -> RealArray:
    """The body of `index_add_`."""
    index, values = _index(index, x, "index_add_"), xp.operand(source, x)
    if index.ndim > 1 or values.shape != (*x.shape[:axis], index.size, *x.shape[axis + 1 :]):
        raise ValueError(
            f"index_add_: it takes a vector of positions along axis {axis} of shape {x.shape}, and "
            f"a slice for each, but got an index of {index.shape} and a source of {values.shape}."
        )
    key: tuple[slice | RealArray, ...] = (*[slice(None)] * axis, index.reshape(index.size))
    xp.add_at(x, key, values if alpha == 1 else values * alpha)
    return x


def scatter_into(
    x: RealArray, dim: int, index: ArrayLike, src: ArrayLike | None, value: ArrayLike | None,
    add: bool = False,
) -> RealArray:  # fmt: skip
    """Set, or add to, the elements of `x` that `gather` would read."""
    name = "scatter_add" if add else "scatter"
    values = value if src is None else src
    if values is None or (src is not None and value is not None):
        raise TypeError(f"{name}: give one of src and value.")
    index, axis = _index(index, x, name), as_axis(dim, x.ndim)
    target = _corner(x, index.shape, name, axis)
    if type(values) not in NUMBER_TYPES:
        values = xp.operand(values, x)
        values = _corner(values, index.shape, name) if values.ndim else values
    if add:
        lanes = [
            index
            if a == axis
            else xp.arange(n, device=x.device).reshape(n, *[1] * (x.ndim - a - 1))
            for a, n in enumerate(index.shape)
        ]
        xp.add_at(target, tuple(lanes), values)
    else:
        xp.put_along_axis(target, index, values, axis)
    return x


def scatter(
    input: ArrayLike,
    dim: int,
    index: ArrayLike,
    src: ArrayLike | None = None,
    *,
    value: ArrayLike | None = None,
) -> RealArray:
    """A copy with `src`, an array or a number, in the places that `gather` would read.

    >>> ka.scatter(ka.zeros((2, 3), ka.int64), 1, [[2], [0]], 1).tolist()
    [[0, 0, 1], [1, 0, 0]]
    """
    return scatter_into(xp.copy(input), dim, index, src, value)


def scatter_add(input: ArrayLike, dim: int, index: ArrayLike, src: ArrayLike) -> RealArray:
    """`scatter` that adds. A place that is named several times gets each of its values."""
    return scatter_into(xp.copy(input), dim, index, src, None, add=True)


@fused
def _masked_fill(x: Symbol, mask: Symbol, value: Symbol) -> Symbol:
    return fn.where(mask, value.astype(x.dtype), x)


def fill_under(x: RealArray, mask: ArrayLike, value: ArrayLike, out: RealArray | None) -> RealArray:
    """`masked_fill`, into `out` if there is one."""
    mask = xp.operand(mask, x)
    if not is_bool(mask.dtype):
        raise TypeError(f"masked_fill: the mask must be bool, not {mask.dtype}. Use .bool().")
    if type(value) in NUMBER_TYPES:
        value = np.asarray(value, x.dtype)[()]  # It raises for what the dtype cannot hold.
    return _masked_fill(x, mask, value, out=out)


def masked_fill(input: ArrayLike, mask: ArrayLike, value: ArrayLike) -> RealArray:
    """A copy, of the same dtype, with `value` wherever `mask` is true.

    >>> ka.masked_fill(ka.ones(2), [False, True], -ka.inf).tolist()
    [1.0, -inf]
    """
    return fill_under(xp.operand(input), mask, value, None)
