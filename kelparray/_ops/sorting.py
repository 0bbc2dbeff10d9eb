"""Sorting."""

from __future__ import annotations

import operator
from typing import Literal, NamedTuple, SupportsIndex

import numpy as np

from .._array import ArrayLike, RealArray, accepts_dim, flat_as_vector, fused, needs_grad, new_array
from .._core import (
    COMPLEX128,
    INT64,
    Failure,
    ShapeLike,
    Sort,
    Symbol,
    as_axis,
    dense_layout,
    functions as fn,
    is_bool,
    is_complex,
    is_integer,
)
from .._runtime import dispatch
from .creation import dtype_on, full, operand, operands
from .indexing import record_along, take_along_axis
from .manipulation import along
from .searching import argmax

__all__ = ["argpartition", "argsort", "lexsort", "partition", "sort", "sort_complex", "topk"]

SortKind = Literal["quicksort", "mergesort", "heapsort", "stable"]


def run_sort(x: RealArray, axis: int, op: Sort) -> list[RealArray]:
    """The outputs of `op` along `axis`. The sorted values have no gradient."""
    order = (*(a for a in range(x.ndim) if a != axis), axis)
    dtypes = [x.dtype] * op.values + [INT64] * op.positions
    results = [new_array(x._bank, dense_layout(dtype, x.shape, order)) for dtype in dtypes]
    source, *outputs = (
        RealArray(a._storage, a._layout.permuted(order), a._offset) for a in (x, *results)
    )
    dispatch(op, (source,), outputs, (), "sort" if op.values else "argsort")
    return results


def _lanes(
    x: ArrayLike, axis: SupportsIndex | None, kind: SortKind | None, order: None, name: str
) -> tuple[RealArray, int]:
    if order is not None:
        raise ValueError(f"{name}: order names fields, which arrays here lack. Use lexsort.")
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable"):
        raise ValueError(f"{name}: {kind!r} is not one of NumPy's kinds of sort. Leave it out.")
    x = operand(x)
    return (x.reshape(-1), 0) if axis is None else (x, as_axis(axis, x.ndim))


@accepts_dim
def sort(
    a: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: SortKind | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """A copy sorted along `axis`, or flattened if that is None. NaN counts as the largest value.

    >>> ka.sort([3, 1, 2], descending=True).tolist()
    [3, 2, 1]

    Every sort is stable, whatever `kind` and `stable` say.
    """
    x, axis = _lanes(a, axis, kind, order, "sort")
    result, *positions = run_sort(x, axis, Sort(bool(descending), True, bool(needs_grad(x))))
    if positions:
        record_along("sort", result, x, positions[0], axis, unique=True)
    return result


@accepts_dim
def argsort(
    a: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: SortKind | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The positions that sort `a` along `axis`. Equal elements keep their order."""
    x = operand(a)
    x, axis = _lanes(x if x.ndim else x.reshape(1), axis, kind, order, "argsort")
    return run_sort(x, axis, Sort(bool(descending), False, True))[0]


class TopK(NamedTuple):
    """What `topk` gives."""

    values: RealArray
    indices: RealArray


def topk(
    input: ArrayLike, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> TopK:
    """The `k` largest or smallest elements along `dim`, and their positions, as in PyTorch.

    >>> values, indices = ka.topk(ka.asarray([3, 9, 1, 9]), 3)
    >>> values.tolist(), indices.tolist()
    ([9, 9, 3], [1, 3, 0])

    They are in order whatever `sorted` says, with ties by position. NaN counts as the largest.
    """
    x, k = operand(input), operator.index(k)
    if is_complex(x.dtype):
        raise TypeError(f"topk needs real numbers, not {x.dtype}.")
    axis = as_axis(dim, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(
            f"topk: k is {k}, but axis {dim} of shape {x.shape} allows 0 to {x.shape[axis]}."
        )
    if k == 1 and largest:
        indices = argmax(x, axis, keepdims=True)
        return TopK(take_along_axis(x, indices, axis), indices)
    ordered = run_sort(x, axis, Sort(bool(largest), True, True))
    values, indices = (along(whole, axis, 0, k).copy() for whole in ordered)
    record_along("topk", values, x, indices, axis, unique=True)
    return TopK(values, indices)


def _check_ranks(
    name: str, x: RealArray, kth: ShapeLike | RealArray, axis: SupportsIndex | None, kind: str
) -> None:
    if kind != "introselect":
        raise ValueError(f'{name}: the only kind is "introselect", not {kind!r}.')
    length = x.size if axis is None else x.shape[as_axis(axis, x.ndim)]
    kth = flat_as_vector(kth)
    ranks = kth if isinstance(kth, RealArray) else np.asarray(kth)
    if not is_integer(ranks.dtype) or ranks.ndim > 1:
        raise (ValueError if ranks.ndim > 1 or is_bool(ranks.dtype) else TypeError)(
            f"{name}: kth is an integer or a vector of them, not {ranks.dtype} of shape "
            f"{ranks.shape}."
        )
    if x.size and isinstance(ranks, RealArray):
        _valid_rank(ranks, length)
    elif x.size and not all(-length <= k < length for k in ranks.reshape(-1).tolist()):
        raise ValueError(f"{name}: kth={kth} is out of bounds for an axis of length {length}.")


@fused
def _valid_rank(kth: Symbol, length: Symbol) -> Symbol:
    inside = (kth.astype(INT64) >= -length) & (kth.astype(INT64) < length)
    return fn.checked(kth, inside, Failure(ValueError, "partition: kth is out of bounds."))


@accepts_dim
def partition(
    a: ArrayLike,
    kth: ShapeLike | RealArray,
    axis: SupportsIndex | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: None = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """A copy with nothing larger before place `kth`, and nothing smaller after. It sorts fully."""
    x = operand(a)
    _check_ranks("partition", x, kth, axis, kind)
    return sort(x, axis, order=order)


@accepts_dim
def argpartition(
    a: ArrayLike,
    kth: ShapeLike | RealArray,
    axis: SupportsIndex | None = -1,
    kind: Literal["introselect"] = "introselect",
    order: None = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The positions that `partition` would take the elements from."""
    x = operand(a)
    _check_ranks("argpartition", x if x.ndim else x.reshape(1), kth, axis, kind)
    return argsort(x, axis, order=order)


@accepts_dim
def lexsort(
    keys: ArrayLike,
    axis: SupportsIndex = -1,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The positions that sort by the last of `keys`, and where that ties by the one before.

    >>> ka.lexsort([[2, 1, 0], [5, 5, 9]]).tolist()
    [1, 0, 2]
    """
    columns = operands(*(keys if isinstance(keys, (list, tuple)) else operand(keys)))
    if not columns:
        raise TypeError("lexsort needs at least one key.")
    if len(shapes := {key.shape for key in columns}) > 1:
        raise ValueError(f"lexsort: the keys must have one shape, not {sorted(shapes)}.")
    if not columns[0].ndim:
        return full((), 0, INT64, device=columns[0].device)
    order = argsort(columns[0], axis)
    for key in columns[1:]:
        order = take_along_axis(
            order, argsort(take_along_axis(key.detach(), order, axis), axis), axis
        )
    return order


def sort_complex(a: ArrayLike) -> RealArray:
    """A complex copy, sorted along the last axis by real part and then by imaginary part."""
    x = operand(a)
    short = is_integer(x.dtype) and x.dtype.itemsize <= 2
    dtype = x.dtype if is_complex(x.dtype) else np.dtype("complex64") if short else COMPLEX128
    return sort(x).astype(dtype_on(x._bank, None, dtype), copy=False)
