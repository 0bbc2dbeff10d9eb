"""Copies with elements taken out or put in."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from ..._array import ArrayLike, RealArray, fused, fused_reduce
from ..._core import (
    BOOL,
    INT64,
    AxisLike,
    ShapeLike,
    Symbol,
    as_axes,
    as_shape,
    functions as fn,
    is_bool,
)
from ..._runtime import transfer
from ...banks import Device
from ..creation import arange, ones, operand
from ..cumulative import cumulative_sum
from ..indexing import beside, index_for, take
from ..joining import concat, stack
from ..manipulation import along, broadcast_to, moveaxis
from ..searching import flatnonzero
from ..sorting import argsort
from .arguments import check_whole, cycled, index_array, lanes, values_for, with_length
from .positions import true_positions

__all__ = ["delete", "insert", "resize", "trim_zeros"]


def _from_front(index: np.ndarray, length: int, last: int, name: str) -> np.ndarray:
    """Indices that the host has, checked and counted from the front."""
    for extreme in (int(index.min()), int(index.max())) if index.size else ():
        if not -length <= extreme <= last:
            raise IndexError(f"{name}: index {extreme} is out of bounds for length {length}.")
    index = index.astype(INT64)
    return np.where(index < 0, index + length, index)


def _checked(index: Symbol, length: Symbol, last: Symbol, name: str) -> Symbol:
    """The same on a device. One that is reported is still brought into range."""
    index = index.astype(INT64)
    inside = (index >= -length) & (index <= last)
    index = fn.checked(index, inside, f"{name}: an index is out of bounds for its axis.")
    return fn.minimum(fn.maximum(fn.where(index < 0, index + length, index), 0), last)


@fused
def _skipping_one(index: Symbol, length: Symbol) -> Symbol:
    return fn.position() + (fn.position() >= _checked(index, length, length - 1, "delete"))


@fused
def _skipping_range(start: Symbol, gap: Symbol, count: Symbol) -> Symbol:
    place = fn.position()
    return place + fn.where(place < start, 0, fn.minimum((place - start) // gap + 1, count))


def _all_but(index: RealArray | np.ndarray, length: int, device: Device) -> RealArray:
    kept = ones(length, BOOL, device=device)
    kept[index] = False
    return kept


def _without_range(x: RealArray, gone: range, axis: int) -> RealArray:
    gone = gone if gone.step > 0 else gone[::-1]
    if len(gone) < 2 or gone.step == 1:
        start, stop = (gone[0], gone[-1] + 1) if gone else (0, 0)
        return concat([along(x, axis, 0, start), along(x, axis, stop, None)], axis)
    shape = (x.shape[axis] - len(gone),)
    kept = _skipping_range(gone.start, gone.step - 1, len(gone), shape=shape, bank=x._bank)
    return take(x, kept, axis)


def delete(arr: ArrayLike, obj: slice | ArrayLike, axis: SupportsIndex | None = None) -> RealArray:
    """A copy without the positions along `axis` that an index, slice or mask names.

    >>> ka.delete(ka.arange(6), [0, -1]).tolist()
    [1, 2, 3, 4]

    A mask or several indices on the device are waited for, because they decide the shape.
    """
    x, axis = lanes(operand(arr), axis)
    length = x.shape[axis]
    if isinstance(obj, slice):
        return _without_range(x, range(length)[obj], axis)
    index = index_array(index_for(x, obj))
    check_whole(index.dtype, "delete", IndexError)
    masked = is_bool(index.dtype)
    if masked and index.shape != (length,):
        raise ValueError(f"delete: a mask must have shape {(length,)}, not {index.shape}.")
    if isinstance(index, np.ndarray):
        gone = np.flatnonzero(index) if masked else _from_front(index, length, length - 1, "delete")
        gone = np.unique(gone)
        if not gone.size or gone[-1] - gone[0] < gone.size:
            return _without_range(x, range(gone[0], gone[-1] + 1) if gone.size else range(0), axis)
        kept = _all_but(gone, length, x.device)
        return take(x, true_positions(kept, length - gone.size), axis)
    index = beside(x, index, "delete")
    if masked:
        return take(x, flatnonzero(~index), axis)
    if index.size == 1 and length > 1:
        return take(x, _skipping_one(index.reshape(()), length, shape=(length - 1,)), axis)
    return take(x, flatnonzero(_all_but(index, length, x.device)), axis)


@fused
def _gap(index: Symbol, length: Symbol) -> Symbol:
    return _checked(index, length, length, "insert")


@fused
def _landing(gaps: Symbol, order: Symbol) -> Symbol:
    """Where the new elements end up, from first to last."""
    return gaps.at(order) + fn.position()


@fused
def _merged(is_old: Symbol, old: Symbol, order: Symbol, length: Symbol) -> Symbol:
    """Each result's position among the old elements followed by the new. `old` counts the old."""
    return fn.where(is_old, old - 1, length + order.at(fn.position() - old))


def _gaps_named(obj: slice | ArrayLike, x: RealArray, length: int) -> RealArray | np.ndarray:
    if isinstance(obj, slice):
        chosen = range(length)[obj]
        return arange(chosen.start, chosen.stop, chosen.step, device=x.device)
    index = index_array(index_for(x, obj))
    check_whole(index.dtype, "insert", TypeError if index.size == 1 else IndexError)
    if index.ndim > 1 or (is_bool(index.dtype) and not index.ndim):
        raise ValueError(
            f"insert takes an integer or a vector, not {index.dtype} of shape {index.shape}."
        )
    if isinstance(index, RealArray):
        return flatnonzero(index) if is_bool(index.dtype) else index
    index = np.flatnonzero(index) if is_bool(index.dtype) else index
    return _from_front(index, length, length, "insert")


def insert(
    arr: ArrayLike, obj: slice | ArrayLike, values: ArrayLike, axis: SupportsIndex | None = None
) -> RealArray:
    """A copy with `values` put before the positions along `axis` that `obj` names.

    >>> ka.insert(ka.arange(4), [1, 3], -1).tolist()
    [0, -1, 1, 2, -1, 3]
    """
    x, axis = lanes(operand(arr), axis)
    length = x.shape[axis]
    index, new = _gaps_named(obj, x, length), values_for(x, values)
    new = new.reshape((1,) * (x.ndim - new.ndim) + new.shape)
    new = new if index.ndim else moveaxis(new, 0, axis)
    count = new.shape[axis] if index.size == 1 else index.size
    while new.ndim > x.ndim and len(new) == 1:
        new = new.squeeze(0)
    new = broadcast_to(new, with_length(x.shape, axis, count))
    if isinstance(index, np.ndarray) and index.size == 1:
        gap = index.item()
        return concat([along(x, axis, 0, gap), new, along(x, axis, gap, None)], axis)
    gaps = _gap(beside(x, index, "insert"), length, shape=(count,))
    order = argsort(gaps)
    is_old = _all_but(_landing(gaps, order), length + count, x.device)
    sources = _merged(is_old, cumulative_sum(is_old), order, length)
    return take(concat([x, new], axis), sources, axis)


def resize(a: ArrayLike, new_shape: ShapeLike) -> RealArray:
    """A new array filled with the elements of `a` over and over, or with zeros if it has none."""
    x = operand(a)
    result = cycled(x, as_shape(new_shape))
    return result.copy() if result._storage is x._storage else result


@fused_reduce
def _extent(x: Symbol, length: Symbol, *, axis: int) -> tuple[Symbol, Symbol]:
    place, filled = fn.position(axis), x.astype(BOOL)
    first, end = fn.where(filled, place, length), fn.where(filled, place + 1, 0)
    return fn.over("min", first), fn.over("max", end)


def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: AxisLike = None) -> RealArray:
    """A view without the zeros at the front ("f"), the back ("b") or both, of the given axes.

    It waits to learn where they end.
    """
    x, sides = operand(filt), trim.lower()
    if sides not in ("f", "b", "fb", "bf"):
        raise ValueError(f'trim_zeros: trim is "f", "b" or "fb", not {trim!r}.')
    axes, every = as_axes(axis, x.ndim), tuple(range(x.ndim))
    ends = [(x.shape[a], 0) for a in axes]
    if x.size and axes:
        found = [end for a in axes for end in _extent.raw(x, x.shape[a], axis=a, axes=every)]
        ends = transfer.read(stack(found), size_word=True).reshape(-1, 2).tolist()
    for a, (first, end) in zip(axes, ends, strict=True):
        x = along(x, a, first if "f" in sides else 0, end if "b" in sides else None)
    return x
