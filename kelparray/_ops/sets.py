"""Distinct elements and counting. A result's length is waited for."""

from __future__ import annotations

import math
import operator
from typing import Literal, NamedTuple, SupportsIndex, overload

from .._array import ArrayLike, RealArray, accepts_dim, fused, fused_reduce, needs_grad
from .._core import INT64, Sort, Symbol, as_axis, functions as fn, is_complex, is_whole
from .creation import arange, dtype_on, empty, full, operand, zeros
from .cumulative import cumsum
from .indexing import Picking, compact, gather, scatter, size_from
from .sorting import argsort, run_sort

__all__ = [
    "bincount", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip


class UniqueAllResult(NamedTuple):
    """What `unique_all` returns."""

    values: RealArray
    indices: RealArray
    inverse_indices: RealArray
    counts: RealArray


class UniqueCountsResult(NamedTuple):
    """What `unique_counts` returns."""

    values: RealArray
    counts: RealArray


class UniqueInverseResult(NamedTuple):
    """What `unique_inverse` returns."""

    values: RealArray
    inverse_indices: RealArray


@fused
def _starts_run(x: Symbol, *, equal_nan: bool) -> Symbol:
    previous = x.at(fn.position(0) - 1)
    differs = (x != previous) & ~(fn.isnan(x) & fn.isnan(previous)) if equal_nan else x != previous
    return differs | (fn.position(0) == 0)


@fused
def _run_lengths(starts: Symbol, last: Symbol, total: Symbol) -> Symbol:
    return fn.where(fn.position(0) == last, total, starts.at(fn.position(0) + 1)) - starts


def _rows(x: RealArray, index: RealArray) -> RealArray:
    return gather(x, [index], Picking(index.shape, unique=True), "unique")


def _sorted_rows(x: RealArray) -> tuple[RealArray, RealArray]:
    """The order that sorts `x` along its first axis as words sort, and where each run starts."""
    table = x.detach().reshape(len(x), math.prod(x.shape[1:]))
    order = arange(len(x), device=x.device)
    starts = order == 0
    for column in reversed(range(table.shape[1])):
        order = _rows(order, argsort(_rows(table[:, column], order)))
    table = _rows(table, order)
    starts[1:] = (table[1:] != table[:-1]).any(axis=1)
    return order, starts


def _unique(
    x: RealArray, index: bool, inverse: bool, counts: bool, equal_nan: bool
) -> list[RealArray]:
    """The distinct entries along the first axis, then whichever of the rest are asked for."""
    if x.ndim > 1:
        order, starts = _sorted_rows(x)
    else:
        ordering = index or inverse or bool(needs_grad(x))
        ordered, *positions = run_sort(x, 0, Sort(False, True, ordering))
        starts = _starts_run(ordered, equal_nan=equal_nan)
        if not ordering and not counts:
            return [compact(starts, ordered)]
        order = positions[0] if ordering else None  # type: ignore[assignment]
    places = compact(starts)
    if order is None:
        results = [_rows(ordered, places)]
    else:
        firsts = _rows(order, places)
        results = [_rows(x, firsts), firsts][: 1 + index]
    if inverse:
        results.append(empty(len(x), INT64, device=x.device))
        how = Picking(order.shape, unique=True)
        scatter(results[-1], [order], cumsum(starts) - 1, how, "set", "unique")
    if counts:
        results.append(_run_lengths(places, places.size - 1, len(x)))
    return results


@overload
def unique(
    ar: ArrayLike,
    return_index: Literal[False] = False,
    return_inverse: Literal[False] = False,
    return_counts: Literal[False] = False,
    axis: SupportsIndex | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    dim: SupportsIndex | None = None,
) -> RealArray: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: Literal[True],
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    dim: SupportsIndex | None = None,
) -> tuple[RealArray, ...]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    *,
    return_inverse: Literal[True],
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    equal_nan: bool = True,
    sorted: bool = True,
    dim: SupportsIndex | None = None,
) -> tuple[RealArray, ...]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    *,
    return_counts: Literal[True],
    axis: SupportsIndex | None = None,
    equal_nan: bool = True,
    sorted: bool = True,
    dim: SupportsIndex | None = None,
) -> tuple[RealArray, ...]: ...
@overload
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    dim: SupportsIndex | None = None,
) -> RealArray | tuple[RealArray, ...]: ...
@accepts_dim
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: SupportsIndex | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
    dim: SupportsIndex | None = None,
) -> RealArray | tuple[RealArray, ...]:
    """The distinct elements, or slices along `axis`, always in ascending order.

    >>> values, counts = ka.unique([3, 1, 3], return_counts=True)
    >>> values.tolist(), counts.tolist()
    ([1, 3], [1, 2])

    The options add, in a tuple: where each first occurs, the indices that rebuild `ar` from them,
    and how often each occurs.
    """
    x = operand(ar)
    if axis is None:
        entries = x.reshape(-1)
    else:
        axis = as_axis(axis, x.ndim)
        order = [axis, *(a for a in range(x.ndim) if a != axis)]
        entries = x.transpose(order)
    index, inverse, counts = bool(return_index), bool(return_inverse), bool(return_counts)
    results = _unique(entries, index, inverse, counts, bool(equal_nan))
    if axis is not None:
        results[0] = results[0].transpose([order.index(a) for a in range(x.ndim)])
    elif inverse:
        results[1 + index] = results[1 + index].reshape(x.shape)
    return tuple(results) if len(results) > 1 else results[0]


def unique_all(x: ArrayLike) -> UniqueAllResult:
    """`unique_values`, where each first occurs, the indices that rebuild `x`, and the counts."""
    return UniqueAllResult(*unique(x, True, True, True, equal_nan=False))


def unique_counts(x: ArrayLike) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs."""
    return UniqueCountsResult(*unique(x, return_counts=True, equal_nan=False))


def unique_inverse(x: ArrayLike) -> UniqueInverseResult:
    """`unique_values`, and the indices that rebuild `x` from them."""
    return UniqueInverseResult(*unique(x, return_inverse=True, equal_nan=False))


def unique_values(x: ArrayLike) -> RealArray:
    """The distinct elements in ascending order. Every NaN is distinct."""
    return unique(x, equal_nan=False)


@fused_reduce
def _last_bin(x: Symbol) -> Symbol:
    """The largest element, or -1 if any is negative."""
    x = x.astype(INT64)
    return fn.where(fn.over("min", x) < 0, -1, fn.over("max", x))


def bincount(
    x: ArrayLike, /, weights: ArrayLike | None = None, minlength: SupportsIndex = 0
) -> RealArray:
    """How often each of 0, 1, 2, ... occurs in a vector, or the sum of its `weights`."""
    untyped, bins = isinstance(x, (list, tuple)), operator.index(minlength)
    x = operand(x, weights if isinstance(weights, RealArray) else None)
    if not is_whole(x.dtype) and (x.size or not untyped):
        raise TypeError(f"bincount counts integers, not {x.dtype}. Convert with astype() first.")
    if x.ndim != 1:
        raise ValueError(f"bincount counts a vector, but the shape is {x.shape}.")
    if bins < 0:
        raise ValueError(f"bincount: minlength must not be negative, but it is {bins}.")
    if weights is None:
        weights = full((), 1, INT64, device=x.device)
    else:
        weights = operand(weights, x)
        if weights.shape != x.shape:
            raise ValueError(f"bincount: the weights have shape {weights.shape}, not {x.shape}.")
        if is_complex(weights.dtype):
            raise TypeError(f"bincount: the weights must be real, not {weights.dtype}.")
        weights = weights.astype(dtype_on(x._bank, None), copy=False)
    if x.size:
        largest = size_from(_last_bin(x, axes=(0,)))
        if largest < 0:
            raise ValueError("bincount: the vector has a negative element.")
        bins = max(bins, largest + 1)
    result = zeros(bins, weights.dtype, device=x.device)
    scatter(result, [x], weights, Picking(x.shape), "add", "bincount")
    return result
