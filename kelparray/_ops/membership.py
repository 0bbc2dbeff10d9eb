"""Membership, and operations on two sets of elements."""

from __future__ import annotations

import functools
import operator
from typing import Literal, overload

import numpy as np

from .._array import NUMBER_TYPES, ArrayLike, RealArray, fused, fused_reduce
from .._core import BOOL, INT64, DType, Symbol, functions as fn, is_whole, state
from .._runtime import transfer
from .creation import dtype_on, full, operands, zeros
from .indexing import Picking, scatter
from .joining import concat
from .searching import typed
from .sets import unique
from .sorting import sort

__all__ = ["intersect1d", "isin", "setdiff1d", "setxor1d", "union1d"]

_COMPARED = (4, 16, 64)  # Up to so many test elements are each compared; a kernel for each size.
_FEWEST_FOR_TABLE = 2**18  # A search of fewer elements costs less than waiting for the range.
_PLACES_PER_ELEMENT = 6


@fused
def _is_number(x: Symbol, number: Symbol, *, invert: bool) -> Symbol:
    return x != number if invert else x == number


@fused
def _among_few(x: Symbol, tests: Symbol, last: Symbol, *, count: int, invert: bool) -> Symbol:
    found = functools.reduce(
        operator.or_, (x == tests.at(fn.minimum(last, i)) for i in range(count))
    )
    return ~found if invert else found


def last_not_above(ordered: Symbol, length: Symbol, x: Symbol, steps: int) -> Symbol:
    """The Symbol for the last place in `ordered` with at most `x`, or else zero.

    It knows no order for NaN and never leaves the vector, so it takes half the time of `bisect`.
    """
    # A zero that no compiler can see. It would make a plain choice a branch, and mispredict it.
    place = zero = length.astype(INT64) >> 62
    for _ in range(steps):
        stride = length >> 1
        place = place + ((zero - (ordered.at(place + stride) <= x).astype(INT64)) & stride)
        length = length - stride
    return place


def halvings(length: int) -> int:
    """Enough steps for `last_not_above`, rounded up so that many lengths share a kernel."""
    return -(-(length - 1).bit_length() // 2) * 2


@fused
def _among_sorted(
    x: Symbol, ordered: Symbol, length: Symbol, *, steps: int, invert: bool
) -> Symbol:
    found = ordered.at(last_not_above(ordered, length, x, steps)) == x
    return ~found if invert else found


@fused_reduce
def _span(x: Symbol) -> tuple[Symbol, Symbol]:
    return fn.over("min", x), fn.over("max", x)


@fused
def _offsets(x: Symbol, low: Symbol) -> Symbol:
    return x.astype(INT64) - low


@fused
def _in_table(x: Symbol, table: Symbol, low: Symbol, *, invert: bool) -> Symbol:
    found = table.at(x.astype(INT64) - low)
    return ~found if invert else found


def _table_range(x: RealArray, tests: RealArray) -> range | None:
    """The integers that a table would cover, if looking them up is better than a search."""
    if not is_whole(np.result_type(x.dtype, tests.dtype)) or x.size < _FEWEST_FOR_TABLE:
        return None
    if tests.dtype.itemsize <= 2:
        return range(-(2**15), 2**16)
    if state.listener.recording:  # A replay's range may be another.
        return None
    low, high = (int(transfer.read(end, size_word=True).item()) for end in _span(tests, axes=(0,)))
    fits = high - low < _PLACES_PER_ELEMENT * (x.size + tests.size) and high < 2**63
    return range(low, high + 1) if fits else None


def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Literal["sort", "table"] | None = None,
) -> RealArray:
    """Whether each of `element` equals one of `test_elements`; with `invert`, none.

    For 2**18 integers or more among over 64, it waits to learn whether these fit a table, unless
    `kind` is "sort" or the call is captured.
    """
    if kind not in (None, "sort", "table"):
        raise ValueError(f'isin: kind is None, "sort" or "table", not {kind!r}.')
    given, invert = (element, test_elements), bool(invert)
    x, tests = map(typed, given if NUMBER_TYPES & {*map(type, given)} else operands(*given))
    if kind == "table" and not (is_whole(x.dtype) and is_whole(tests.dtype)):
        raise ValueError(f'isin: kind="table" is for integers, not {x.dtype} and {tests.dtype}.')
    if not isinstance(tests, RealArray):
        return _is_number(x, tests, invert=invert)
    tests = tests.detach().reshape(-1)
    if not tests.size:
        return full(x.shape, invert, device=getattr(x, "_bank", tests._bank).device)
    if count := next((n for n in _COMPARED if tests.size <= n), 0):
        return _among_few(x, tests, tests.size - 1, count=count, invert=invert)
    if kind != "sort" and isinstance(x, RealArray) and (span := _table_range(x, tests)):
        table, true = zeros(len(span), BOOL, device=x.device), full((), True, device=x.device)
        scatter(table, [_offsets(tests, span.start)], true, Picking(tests.shape), "set", "isin")
        return _in_table(x, table, span.start, invert=invert)
    return _among_sorted(x, sort(tests), tests.size, steps=halvings(tests.size), invert=invert)


def _pair(ar1: ArrayLike, ar2: ArrayLike) -> list[RealArray]:
    """Both as vectors of their common dtype."""
    a, b = operands(ar1, ar2)
    dtype: DType = dtype_on(a._bank, None, np.result_type(a.dtype, b.dtype))
    return [x.astype(dtype, copy=False).reshape(-1) for x in (a, b)]


@overload
def intersect1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    return_indices: Literal[False] = False,
) -> RealArray: ...
@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, *, return_indices: Literal[True]
) -> tuple[RealArray, RealArray, RealArray]: ...
@overload
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> RealArray | tuple[RealArray, RealArray, RealArray]: ...
def intersect1d(
    ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False, return_indices: bool = False
) -> RealArray | tuple[RealArray, RealArray, RealArray]:
    """The distinct elements that are in both, ascending; and where each is first in either."""
    a, b = _pair(ar1, ar2)
    if not return_indices:
        a = unique(a)
        return a[isin(a, b)]
    (a, in_a), (b, in_b) = unique(a, True), unique(b, True)
    shared = isin(a, b)
    return a[shared], in_a[shared], in_b[isin(b, a)]


def union1d(ar1: ArrayLike, ar2: ArrayLike) -> RealArray:
    """The distinct elements that are in either, ascending."""
    return unique(concat(_pair(ar1, ar2)))


def setdiff1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> RealArray:
    """The distinct elements only in the first: ascending, or as given if assumed unique."""
    a, b = operands(ar1, ar2)
    a = a.reshape(-1) if assume_unique else unique(a)
    return a[isin(a, b, invert=True)]


def setxor1d(ar1: ArrayLike, ar2: ArrayLike, assume_unique: bool = False) -> RealArray:
    """The distinct elements that are in just one of the two, ascending."""
    a, b = _pair(ar1, ar2)
    return sort(concat([setdiff1d(a, b, assume_unique), setdiff1d(b, a, assume_unique)]))
