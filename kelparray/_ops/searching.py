"""Finding and choosing elements."""

from __future__ import annotations

from typing import Literal, overload

import numpy as np

from .._array import (
    NUMBER_TYPES,
    ArrayLike,
    Fused,
    Out,
    RealArray,
    accepts_dim,
    fused,
    fused_reduce,
)
from .._core import (
    BOOL,
    INT64,
    AxisLike,
    ResidencyError,
    Symbol,
    as_dtype,
    common_dtype,
    functions as fn,
    is_float,
    kind_of,
)
from .creation import empty, operand, placed
from .indexing import compact, count_true, take, unravel
from .reducing import reduced_axes

__all__ = [
    "argmax", "argmin", "argwhere", "count_nonzero", "flatnonzero", "nonzero", "searchsorted",
    "where",
]  # fmt: skip

_where = Fused(fn.where)


@fused_reduce
def _argmax(x: Symbol) -> Symbol:
    return fn.over("argmax", x)


@fused_reduce
def _argmin(x: Symbol) -> Symbol:
    return fn.over("argmin", x)


@accepts_dim
def argmax(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The position of the first largest element or NaN; over several axes, the flat position.

    >>> ka.argmax([[1, 9, 9], [7, 2, 3]], axis=1).tolist()
    [1, 0]
    """
    x = operand(a)
    return _argmax(x, axes=reduced_axes(axis, x.ndim), keepdims=keepdims, out=out)


@accepts_dim
def argmin(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The position of the first smallest element or NaN; over several axes, the flat position."""
    x = operand(a)
    return _argmin(x, axes=reduced_axes(axis, x.ndim), keepdims=keepdims, out=out)


@overload
def where(condition: ArrayLike, x1: None = None, x2: None = None, /) -> tuple[RealArray, ...]: ...
@overload
def where(condition: ArrayLike, x1: ArrayLike, x2: ArrayLike, /) -> RealArray: ...
def where(
    condition: ArrayLike, x1: ArrayLike | None = None, x2: ArrayLike | None = None, /
) -> RealArray | tuple[RealArray, ...]:
    """`x1` where the condition holds, and `x2` elsewhere. With neither, `nonzero(condition)`.

    >>> x = ka.asarray([-1, 2, -3])
    >>> ka.where(x > 0, x, 0).tolist()
    [0, 2, 0]

    A 0-d array on the host counts as a number, and so goes with a condition on any device.
    """
    if x1 is None and x2 is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise ValueError("where: give both of the values to choose between, or neither.")
    try:
        return _where(condition, x1, x2)
    except ResidencyError:
        first, second = _as_number(x1), _as_number(x2)
        if first is x1 and second is x2:
            raise
    return _where(condition, first, second)


def _as_number(value: ArrayLike) -> ArrayLike:
    """A 0-d array on the host as a kernel's argument. Clients make one of each fill value."""
    if type(value) is not RealArray or value.ndim or value.is_gpu or value.requires_grad:
        return value
    return value.dtype.type(value.numpy())


@accepts_dim
def count_nonzero(
    a: ArrayLike,
    axis: AxisLike = None,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """How many elements are not zero, over the given axes or over all."""
    x = operand(a)
    return count_true(x, axes=reduced_axes(axis, x.ndim), keepdims=keepdims)


def flatnonzero(a: ArrayLike) -> RealArray:
    """The flat positions of the elements that are not zero. It waits to learn how many."""
    return compact(operand(a).astype(BOOL, copy=False))


def nonzero(a: ArrayLike) -> tuple[RealArray, ...]:
    """The coordinates of the elements that are not zero, an array for each axis."""
    x = operand(a)
    if not x.ndim:
        raise ValueError("nonzero: a 0-d array has no coordinates. Use x.reshape(1).")
    return unravel(flatnonzero(x), x.shape)


def argwhere(a: ArrayLike) -> RealArray:
    """The coordinates of the elements that are not zero, a row for each element."""
    x = operand(a)
    flat = flatnonzero(x)
    result = empty((flat.size, x.ndim), INT64, device=x.device)
    for axis, coordinates in enumerate(unravel(flat, x.shape) if x.ndim else ()):
        result[:, axis] = coordinates
    return result


def _sorts_before(a: Symbol, b: Symbol) -> Symbol:
    """The order that `sort` gives, for Symbols."""
    dtype = common_dtype(a, b)
    if "c" not in (kind_of(a.dtype), kind_of(b.dtype)):
        return (a < b) | (fn.isnan(b) & ~fn.isnan(a)) if is_float(dtype) else a < b
    # Complex numbers go by which of their parts are NaN, then by real part, then by imaginary.
    keys = []
    for value in (a.astype(dtype), b.astype(dtype)):
        real, imag = fn.real(value), fn.imag(value)
        keys.append((imag, real, fn.isnan(imag), fn.isnan(real)))
    before = fn.symbol(np.False_)
    for own, other in zip(*keys, strict=True):
        before = _sorts_before(own, other) | (~_sorts_before(other, own) & before)
    return before


def bisect(ordered: Symbol, length: Symbol, value: Symbol, side: str, steps: int) -> Symbol:
    """The Symbol for where `value` belongs among the first `length` of `ordered`."""
    found = fn.symbol(np.int64(0))
    for step in reversed(range(steps)):
        last = found + (2**step - 1)
        element = ordered.at(last)
        passed = _sorts_before(element, value) if side == "left" else ~_sorts_before(value, element)
        found = fn.where(passed & (last < length), last + 1, found)
    return found


def bisection_steps(length: int) -> int:
    """Enough steps for `bisect`, rounded up so that many lengths share a kernel."""
    return max(1, -(-length.bit_length() // 6)) * 6


def typed(value: ArrayLike) -> RealArray | np.number:
    """An array, or a number with the dtype that it has as an array. That can go to any device."""
    if type(value) not in NUMBER_TYPES:
        return operand(value)
    return as_dtype(np.asarray(value).dtype).type(value)


@fused
def _searchsorted(
    ordered: Symbol, length: Symbol, value: Symbol, *, side: str, steps: int
) -> Symbol:
    return bisect(ordered, length, value, side, steps)


def searchsorted(
    a: ArrayLike,
    v: ArrayLike,
    side: Literal["left", "right"] = "left",
    sorter: ArrayLike | None = None,
) -> RealArray:
    """Where to insert each of `v` to keep the vector `a`, or `a[sorter]`, in order.

    `side` says whether that is to the "left" or the "right" of equal elements.
    """
    x1, x2 = placed((a, v))
    x1 = operand(x1)
    if side not in ("left", "right"):
        raise ValueError(f'searchsorted: the side is "left" or "right", not {side!r}.')
    if x1.ndim != 1:
        raise ValueError(f"searchsorted searches a vector, but the shape is {x1.shape}.")
    if sorter is not None:
        ordered = take(x1.detach(), sorter)
        if ordered.shape != x1.shape:
            raise ValueError(f"searchsorted: sorter has shape {ordered.shape}, not {x1.shape}.")
        x1 = ordered
    return _searchsorted(x1, x1.size, typed(x2), side=side, steps=bisection_steps(x1.size))
