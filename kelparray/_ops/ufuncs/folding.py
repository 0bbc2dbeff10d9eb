"""`reduce`, `accumulate` and `reduceat`.

A ufunc with a reduction or scan of its own uses that. Another that may be reordered combines pairs,
in a number of launches that grows with the logarithm of the length. The rest go step by step.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, SupportsIndex

import numpy as np

from ..._array import ArrayLike, Fused, Out, RealArray, fused, needs_grad, ops
from ..._core import (
    BOOL,
    INT64,
    UINT8,
    AxisLike,
    DType,
    DTypeLike,
    Symbol,
    as_axis,
    as_dtype,
    computed_as,
    functions as fn,
    is_complex,
    is_inexact,
    is_integer,
)
from ..creation import dtype_on, empty_like, full
from ..cumulative import running
from ..indexing import Picking, beside, gather, index_for
from ..manipulation import moveaxis, permute_dims
from ..reducing import (
    as_initial,
    deliver,
    dtype_for_out,
    mask_for,
    masked,
    reduced_axes,
    reduced_shape,
)
from .rules import REORDERABLE, Rule, TooManySteps, check_steps

_SCANS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}
# What these come to for bool.
_OF_TRUTHS = {
    **dict.fromkeys(("logical_and", "bitwise_and", "minimum", "fmin", "multiply"), "min"),
    **dict.fromkeys(("logical_or", "bitwise_or", "maximum", "fmax", "add"), "max"),
    **dict.fromkeys(("logical_xor", "bitwise_xor", "not_equal"), "sum"),
}


def _is_odd(count: Symbol) -> Symbol:
    return (count & 1).astype(BOOL)


_parity = Fused(_is_odd, "logical_xor")


def _dtype_of(method: Callable[..., Any], x: RealArray, dtype: DTypeLike, **options: Any) -> DType:
    """The result's dtype, or NumPy's error, from an array with at most one element."""
    asked = None if dtype is None else dtype_on(x._bank, dtype)
    probe = np.ones([min(length, 1) for length in x.shape], x.dtype)
    with np.errstate(all="ignore"):
        return dtype_on(x._bank, None, as_dtype(method(probe, dtype=asked, **options).dtype))


def _asked(rule: Rule, x: RealArray, dtype: DTypeLike, out: Out) -> DTypeLike:
    """`dtype`, or the one that `out` calls for if the ufunc can stay in that."""
    if dtype is not None or (wide := dtype_for_out(x, None, out)) is None:
        return dtype
    letter = as_dtype(wide).char
    return wide if f"{letter}{letter}->{letter}" in rule.model.types else None


def _widened(x: RealArray, dtype: DType) -> RealArray:
    return x.astype(dtype, copy=False).astype(computed_as(dtype), copy=False)


def _finished(result: RealArray, x: RealArray, dtype: DType, out: Out, name: str) -> RealArray:
    return deliver(result.astype(dtype, copy=result._storage is x._storage), out, name)


def reduce(
    rule: Rule,
    x: RealArray,
    axis: AxisLike,
    dtype: DTypeLike,
    out: Out,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike,
) -> RealArray:
    """The body of `ufunc.reduce`."""
    name, axes = f"{rule.name}.reduce", reduced_axes(axis, x.ndim)
    if rule.name in ("add", "multiply"):
        native = ops.sum if rule.name == "add" else ops.prod
        return native(x, axes, dtype, out, keepdims, initial, where)
    given = {} if initial is None else {"initial": 1}
    dtype = _dtype_of(rule.model.reduce, x, _asked(rule, x, dtype, out), axis=axes, **given)
    if where is not True and initial is None and rule.model.identity is None:
        raise ValueError(f"{name} has no identity, so where= needs initial= too.")
    start = None if initial is None else as_initial(initial, dtype, name)
    neutral: Any = start if rule.model.identity is None else rule.model.reduce(np.empty(0, dtype))
    shape = reduced_shape(x.shape, axes, keepdims)
    if not x.size:
        value = next((value for value in (start, neutral) if value is not None), 0)
        return deliver(full(shape, value, dtype, device=x.device), out, name)
    values = x.astype(dtype, copy=False)
    if rule.name not in REORDERABLE and (rule.name, where is True) != ("subtract", True):
        mask = None if where is True else _as_rows(mask_for(x, where, name), axes)
        result = _in_steps(rule, name, _as_rows(values, axes), start, mask)
        return _finished(result.reshape(shape), x, dtype, out, name)
    if rule.name == "subtract":
        rows = _as_rows(values, axes)
        first, rest = (rows[0, ...], rows[1:]) if start is None else (start, rows)
        result = ops.subtract(first, rest.sum(0, computed_as(dtype)))
        return _finished(result.reshape(shape), x, dtype, out, name)
    result = _all_at_once(rule, masked(values, where, neutral, name), axes)
    if start is not None or (neutral is not None and result._storage is x._storage):
        result = rule.function(neutral if start is None else start, result, out=None)
    return _finished(result.reshape(shape), x, dtype, out, name)


def _as_rows(x: RealArray, axes: tuple[int, ...]) -> RealArray:
    """`x` with `axes` merged into a first one."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    count = math.prod(x.shape[axis] for axis in axes)
    return permute_dims(x, [*axes, *kept]).reshape(count, *(x.shape[axis] for axis in kept))


def _all_at_once(rule: Rule, x: RealArray, axes: tuple[int, ...]) -> RealArray:
    kind = _OF_TRUTHS.get(rule.name) if x.dtype == BOOL else _SCANS.get(rule.name)
    if kind is not None:
        return _parity(x.sum(axes)) if kind == "sum" else getattr(ops, kind)(x, axes)
    if rule.name in ("fmax", "fmin") and not is_complex(x.dtype):
        return getattr(ops, f"nan{rule.name[1:]}")(x, axes)
    rows, spare = _widened(_as_rows(x, axes), x.dtype), None
    if len(rows) == 1 and rule.model.identity is not None:  # It takes the sign off, in `gcd`.
        spare = rule.model.reduce(np.empty(0, rows.dtype))
    while (half := len(rows) // 2) > 0:
        if len(rows) % 2:
            last = rows[-1, ...]
            spare = last if spare is None else rule.function(spare, last, out=None)
        rows = rule.function(rows[:half], rows[half : 2 * half], out=None)
    return rows[0, ...] if spare is None else rule.function(rows[0, ...], spare, out=None)


def _in_steps(
    rule: Rule, name: str, rows: RealArray, start: ArrayLike | None, mask: RealArray | None
) -> RealArray:
    check_steps(name, len(rows))
    total = rows[0, ...] if start is None else full(rows.shape[1:], start, like=rows)
    for i in range(start is None, len(rows)):
        row = rows[i, ...]
        if mask is None:
            total = rule.function(total, row, out=None)
        else:
            total = rule.general(total, row, mask[i, ...], total, loop=None, finals=(None,))
    return total


def accumulate(
    rule: Rule, x: RealArray, axis: SupportsIndex, dtype: DTypeLike, out: Out
) -> RealArray:
    """The body of `ufunc.accumulate`."""
    name = f"{rule.name}.accumulate"
    dtype = _dtype_of(rule.model.accumulate, x, _asked(rule, x, dtype, out), axis=axis)
    axis = as_axis(0 if axis is None else axis, x.ndim)
    kind = _OF_TRUTHS.get(rule.name) if dtype == BOOL else _SCANS.get(rule.name)
    if kind in ("sum", "prod") and dtype != BOOL:
        return deliver((ops.cumsum if kind == "sum" else ops.cumprod)(x, axis, dtype), out, name)
    values = x.astype(dtype, copy=False)
    if not x.size:
        result = values
    elif kind is not None and dtype == BOOL:
        result = _parity(running(kind, values, axis, UINT8))
    elif kind is not None and not needs_grad(values) and not is_complex(dtype):
        result = running(kind, values, axis, dtype)
    elif rule.name == "subtract":
        terms = -values
        moveaxis(terms, axis, 0)[0] = moveaxis(values, axis, 0)[0]
        result = ops.cumsum(terms, axis, dtype)
    elif rule.name in REORDERABLE:
        result = moveaxis(_running_pairs(rule, _widened(moveaxis(values, axis, 0), dtype)), 0, axis)
    else:
        rows = moveaxis(values, axis, 0)
        check_steps(name, len(rows))
        totals = [rows[0, ...]]
        for i in range(1, len(rows)):
            totals.append(rule.function(totals[-1], rows[i, ...], out=None))
        result = ops.stack(totals, axis)
    return _finished(result, x, dtype, out, name)


def _running_pairs(rule: Rule, rows: RealArray) -> RealArray:
    """The running totals of neighbouring pairs are those of the odd rows."""
    if len(rows) < 2:
        return rows
    odd = _running_pairs(rule, rule.function(rows[:-1:2], rows[1::2], out=None))
    result = empty_like(rows)
    result[:1], result[1::2] = rows[:1], odd
    rule.function(odd[: (len(rows) - 1) // 2], rows[2::2], out=result[2::2])
    return result


@fused
def _checked_starts(index: Symbol, length: Symbol) -> Symbol:
    index = index.astype(INT64)
    inside = (index >= 0) & (index < length)
    return fn.where(inside, fn.checked(index, inside, "reduceat: an index is out of bounds."), 0)


@fused
def _loose_ends(starts: Symbol, last: Symbol, length: Symbol, level: Symbol) -> Symbol:
    """The blocks of 2**level at a segment's two ends that no larger block in it covers, or -1."""
    segment = fn.position(1)
    stop = fn.where(segment == last, length, starts.at(segment + 1)) >> level
    start = (starts.at(segment) >> level) + 1  # Its first element is taken separately.
    end = fn.where(fn.position(0) == 0, start, stop)
    return fn.where((start < stop) & _is_odd(end), end - fn.position(0), -1)


def reduceat(
    rule: Rule, x: RealArray, indices: ArrayLike, axis: SupportsIndex, dtype: DTypeLike, out: Out
) -> RealArray:
    """The body of `ufunc.reduceat`. Segments may overlap, and their ends are never read back."""
    name = f"{rule.name}.reduceat"
    dtype = _dtype_of(rule.model.accumulate, x, _asked(rule, x, dtype, out), axis=axis)
    if rule.name not in REORDERABLE and rule.name != "subtract":
        raise TooManySteps(
            f"{name} is not supported: each step needs the one before. Use {rule.name}.reduce on "
            "each slice, or call NumPy's on x.numpy()."
        )
    rows = _widened(moveaxis(x, axis, 0), dtype)
    starts, longest = _segments(name, rows, indices)
    count, length = len(starts), len(rows)
    totals = gather(rows, [starts], Picking((count,)), name)
    pair = ops.add if rule.name == "subtract" else rule.function
    for level in range(max(longest - 1, 0).bit_length() if count else 0):
        if level:
            rows = pair(rows[: len(rows) - 1 : 2], rows[1::2], out=None)
        ends = _loose_ends(starts, count - 1, length, level, shape=(2, count))
        blocks = gather(rows, [ends], Picking((2, count)), name)
        ends = ends.reshape(2, count, *(1,) * (x.ndim - 1))
        totals = _with_blocks(totals, *blocks, *ends, combine=rule.function)
    return _finished(moveaxis(totals, 0, axis), x, dtype, out, name)


@fused
def _with_blocks(total: Symbol, *args: Symbol, combine: Callable[..., Symbol]) -> Symbol:
    """`args` is two blocks' totals, and then their positions."""
    for block, end in zip(args[:2], args[2:], strict=True):
        block = fn.where(end >= 0, block, 1) if is_inexact(block.dtype) else block
        total = fn.where(end >= 0, combine(total, block, out=None), total)
    return total


def _segments(name: str, rows: RealArray, indices: ArrayLike) -> tuple[RealArray, int]:
    """The segments' starts, beside `rows`, and a length that none exceeds."""
    indices = index_for(rows, indices)
    index, length = indices if isinstance(indices, RealArray) else np.asarray(indices), len(rows)
    if index.ndim != 1:
        raise ValueError(f"{name}: the indices are a vector, but their shape is {index.shape}.")
    if index.size and not is_integer(index.dtype):
        raise TypeError(f"{name}: the indices must be integers, not {index.dtype}.")
    if isinstance(index, RealArray):
        if index.size and not length:
            raise IndexError(f"{name}: no index is in bounds for an axis of length 0.")
        return _checked_starts(beside(rows, index, name), length), length
    index = index.astype(INT64)
    for bad in index[(index < 0) | (index >= length)][:1]:
        raise IndexError(f"{name}: index {bad} is out of bounds for an axis of length {length}.")
    return beside(rows, index, name), int(np.diff(index, append=length).max(initial=0))
