"""Reading and writing by indices, and finding them."""

from typing import Literal, TypeAlias

import kelparray as ka

from ..._array import RealArray
from ..._core import as_axis, is_float
from .._table import Flag, Index, operator
from .shared import like, lined_up, part, positions, wide

Reduction: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]

_COMBINED = {"add": ka.add, "mul": ka.multiply, "max": ka.maximum, "min": ka.minimum}


@operator("Gather")
def gather(x: RealArray, indices: Index, *, axis: int = 0) -> RealArray:
    """Slices of `x` along an axis."""
    return part(x, axis, indices) if isinstance(indices, int) else ka.take(x, indices, axis)


@operator("GatherElements")
def gather_elements(x: RealArray, indices: RealArray, *, axis: int = 0) -> RealArray:
    """An element of `x` for each index, from the same lane along an axis."""
    axis = as_axis(axis, x.ndim)
    lanes = tuple(slice(None if a == axis else n) for a, n in enumerate(indices.shape))
    return ka.take_along_axis(x[lanes], indices, axis)


def _coordinates(indices: RealArray) -> list[RealArray]:
    return [part(indices, -1, k) for k in range(indices.shape[-1])]


@operator("GatherND")
def gather_nd(x: RealArray, indices: RealArray, *, batch_dims: int = 0) -> RealArray:
    """The slices of `x` at the coordinates in the last axis of `indices`."""
    batch = [positions(indices.shape[a], a, indices.ndim - 1) for a in range(batch_dims)]
    return _own(x[(*batch, *_coordinates(indices))], indices)


def _own(picked: RealArray, indices: RealArray) -> RealArray:
    """What 0-d indices pick warns when it is written to, as NumPy's would have been a view."""
    return picked.copy() if indices.ndim == 1 else picked


def _scattered(
    x: RealArray, key: list[RealArray], updates: RealArray, reduction: Reduction
) -> RealArray:
    if reduction == "mean":
        values = wide(x) if is_float(x.dtype) else x.astype(ka.int64)
        totals = _scattered(values, key, like(updates, values), "add")
        counts = _scattered(ka.ones_like(values), key, ka.ones((), values.dtype), "add")
        return like(totals / counts if is_float(x.dtype) else totals // counts, x)
    result = x.copy()
    if reduction == "none":
        result[tuple(key)] = updates
    else:
        _COMBINED[reduction].at(result, tuple(key), updates)
    return result


@operator("Scatter", "ScatterElements")
def scatter_elements(
    x: RealArray,
    indices: RealArray,
    updates: RealArray,
    *,
    axis: int = 0,
    reduction: Reduction = "none",
) -> RealArray:
    """`x` with the elements that GatherElements would read updated."""
    axis = as_axis(axis, x.ndim)
    key = [indices if a == axis else positions(n, a, x.ndim) for a, n in enumerate(indices.shape)]
    return _scattered(x, key, updates, reduction)


@operator("ScatterND")
def scatter_nd(
    x: RealArray, indices: RealArray, updates: RealArray, *, reduction: Reduction = "none"
) -> RealArray:
    """`x` with the slices that GatherND would read updated."""
    if not indices.shape[-1]:  # No coordinates name the whole array.
        return _scattered(x[None], [ka.zeros(indices.shape[:-1], ka.int64)], updates, reduction)[0]
    return _scattered(x, _coordinates(indices), updates, reduction)


@operator("TensorScatter")
def tensor_scatter(
    cache: RealArray,
    update: RealArray,
    starts: RealArray | None = None,
    *,
    axis: int = -2,
    mode: Literal["linear", "circular"] = "linear",
) -> RealArray:
    """A cache with each sample's new steps written from its own start."""
    steps = positions(update.shape[axis], axis, cache.ndim)
    steps = steps if starts is None else steps + lined_up(starts, 0, cache.ndim)
    steps = steps % cache.shape[axis] if mode == "circular" else steps
    return scatter_elements(cache, ka.broadcast_to(steps, update.shape), update, axis=axis)


@operator("Compress", counts=True)
def compress(x: RealArray, condition: RealArray, *, axis: int | None = None) -> RealArray:
    """The slices, or the elements, for which a condition holds."""
    return ka.compress(condition, x, axis)


@operator("NonZero", counts=True)
def nonzero(x: RealArray) -> RealArray:
    """The coordinates of the elements that are not zero, in a row for each axis."""
    return ka.stack(ka.nonzero(ka.atleast_1d(x)))


@operator("Unique", gives=4, counts=True)
def unique(x: RealArray, *, axis: int | None = None, sorted: Flag = 1) -> tuple[RealArray, ...]:
    """The distinct elements or slices, where each first is, which each one is, and their counts."""
    _, first, which, counts = ka.unique(x.detach(), True, True, True, axis)
    which = which.reshape(-1)
    if not sorted:
        order = ka.argsort(first)
        first, which, counts = first[order], ka.argsort(order)[which], counts[order]
    return ka.take(x, first, axis), first, which, counts


@operator("TopK", gives=2)
def top(
    x: RealArray, k: int, *, axis: int = -1, largest: Flag = 1, sorted: Flag = 1
) -> tuple[RealArray, ...]:
    """The `k` largest or smallest along an axis, and their indices."""
    return tuple(ka.topk(x, k, axis, bool(largest)))
