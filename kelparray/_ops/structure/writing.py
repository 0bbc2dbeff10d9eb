"""Writing values into an array, in place."""

from __future__ import annotations

import numpy as np

from ..._array import NUMBER_TYPES, ArrayLike, RealArray, fused, needs_grad
from ..._core import BOOL, INT64, Symbol, functions as fn, is_bool, tree
from ..creation import arange, asarray, operand
from ..cumulative import cumulative_sum
from ..data_types import Casting
from ..indexing import size_from, take
from ..manipulation import broadcast_to
from .arguments import Mode, check_mode, check_whole, cycled, index_array, values_for

__all__ = ["copyto", "fill_diagonal", "place", "put", "putmask"]


def _target(a: object, values: ArrayLike, name: str) -> RealArray:
    if isinstance(a, RealArray):
        return a
    if not isinstance(a, np.ndarray):
        raise TypeError(f"{name} writes into an array, not {type(a).__name__}.")
    if needs_grad(*tree.found(RealArray, values)):
        raise TypeError(
            f"{name}: a NumPy array cannot carry the values' gradient. "
            "Write into a RealArray, or detach() the values."
        )
    return asarray(a, device="cpu", copy=False)


@fused
def _set_where(x: Symbol, mask: Symbol, value: Symbol) -> Symbol:
    return fn.where(mask, value.astype(x.dtype), x)


def copyto(
    dst: RealArray | np.ndarray,
    src: ArrayLike,
    casting: Casting = "same_kind",
    where: ArrayLike = True,
) -> None:
    """Copy `src` into `dst` where the mask `where` holds. Both broadcast to `dst`."""
    x = _target(dst, src, "copyto")
    if type(src) in NUMBER_TYPES:
        value = np.empty((), x.dtype)
        np.copyto(value, src, casting)  # type: ignore[arg-type]  # A number has rules of its own.
        src = value[()]
    else:
        src = operand(src, x)
        if not np.can_cast(src.dtype, x.dtype, casting):
            raise TypeError(
                f"copyto: cannot cast {src.dtype} to {x.dtype} by the rule {casting!r}."
            )
        while src.ndim > x.ndim and len(src) == 1:
            src = src.squeeze(0)
    if where is True:
        x[...] = src
        return
    mask = operand(where, x)
    if hasattr(where, "dtype") and not is_bool(mask.dtype):
        raise TypeError(f"copyto: where must be a bool mask, not {mask.dtype}.")
    _set_where(x, mask, src, out=x)


def _spread(values: RealArray, shape: tuple[int, ...]) -> RealArray:
    """`cycled`, with no copy of a single value."""
    return broadcast_to(values.reshape(()), shape) if values.size == 1 else cycled(values, shape)


def put(a: RealArray | np.ndarray, ind: ArrayLike, v: ArrayLike, mode: Mode = "raise") -> None:
    """Set the elements at the flat positions `ind` to `v`, repeated if it is too short.

    An index that is out of range is an error, unless `mode` is "wrap" or "clip".
    """
    check_mode(mode, "put")
    x, index = _target(a, v, "put"), index_array(ind)
    check_whole(index.dtype, "put")
    index, values = index.reshape(-1).astype(INT64, copy=False), values_for(x, v)
    if index.size and not x.size:
        raise IndexError(f"put: an array of shape {x.shape} has no element to set.")
    if not (index.size and values.size):
        return
    if mode != "raise":
        index = index % x.size if mode == "wrap" else index.clip(0, x.size - 1)
    flat = x.reshape(-1)
    flat[index] = _spread(values, index.shape)
    if flat._storage is not x._storage:  # Flattening made a copy.
        x[...] = flat.reshape(x.shape)


def _masked(
    a: object, mask: ArrayLike, values: ArrayLike, name: str
) -> tuple[RealArray, RealArray, RealArray]:
    x = _target(a, values, name)
    mask = operand(mask, x)
    if mask.size != x.size:
        raise ValueError(f"{name}: the mask has shape {mask.shape}, but the array {x.shape}.")
    # A 0-d array of ours stands where NumPy has a number.
    own = getattr(values, "dtype", x.dtype) if getattr(values, "ndim", 0) else x.dtype
    if not np.can_cast(own, x.dtype):
        raise TypeError(f"{name}: {own} values do not all fit {x.dtype}. Convert with astype().")
    return x, mask.reshape(x.shape), values_for(x, values)


def putmask(a: RealArray | np.ndarray, /, mask: ArrayLike, values: ArrayLike) -> None:
    """Where `mask` holds, set `a` to the value at the same flat position, repeating `values`."""
    x, mask, values = _masked(a, mask, values, "putmask")
    if values.size:
        _set_where(x, mask, _spread(values, x.shape), out=x)


def place(arr: RealArray | np.ndarray, mask: ArrayLike, vals: ArrayLike) -> None:
    """Where `mask` holds, set `arr` to each of `vals` in turn, starting again at their end."""
    x, mask, values = _masked(arr, mask, vals, "place")
    if not values.size:
        if size_from(mask.any()):
            raise ValueError("place: the mask selects elements, but there are no values.")
        return
    if values.size > 1:
        turns = cumulative_sum(mask.astype(BOOL, copy=False).reshape(-1)) - 1
        values = take(values, turns, mode="wrap")
    _set_where(x, mask, _spread(values, x.shape), out=x)


def fill_diagonal(a: RealArray | np.ndarray, val: ArrayLike, wrap: bool = False) -> None:
    """Set the main diagonal to `val`, repeated if it is too short.

    With `wrap`, the diagonal of a tall matrix starts again one row after it ends.
    """
    x = _target(a, val, "fill_diagonal")
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(
            f"fill_diagonal takes a matrix, or more axes of one length, but the shape is {x.shape}."
        )
    if wrap and x.shape[0] > x.shape[1]:
        return put(x, arange(0, x.size, x.shape[1] + 1, device=x.device), val)
    diagonal = x._view(x._layout.with_axes([min(x.shape)], [sum(x._layout.strides)]))
    if type(val) in NUMBER_TYPES:
        diagonal[...] = val
    elif (values := values_for(x, val)).size:
        diagonal[...] = _spread(values, diagonal.shape)
    return None
