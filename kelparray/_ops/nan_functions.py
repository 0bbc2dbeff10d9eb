"""Reductions that leave NaN out. A NaN element's gradient is zero."""

from __future__ import annotations

from typing import SupportsIndex

import numpy as np

from .._array import (
    NUMBER_TYPES,
    ArrayLike,
    FusedReduce,
    Out,
    RealArray,
    accepts_dim,
    fused,
    fused_reduce,
    needs_grad,
    record,
)
from .._core import (
    FLOAT64,
    INT64,
    AxisLike,
    DType,
    DTypeLike,
    Failure,
    Number,
    RealNumber,
    Shape,
    Symbol,
    as_axes,
    computed_as,
    functions as fn,
    is_bool,
    is_complex,
    is_inexact,
)
from . import searching, statistical
from .creation import dtype_on, full, operand
from .cumulative import cumprod, cumsum
from .elementwise import fmax, fmin
from .manipulation import broadcast_to
from .moments import over_deviation
from .reducing import mean_dtype_for_out, widened_for_out
from .statistical import accumulation_dtype, degrees_removed, deliver, spread_dtypes, sum_of_squares

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod",
    "nanstd", "nansum", "nanvar",
]  # fmt: skip

_ALL_NAN = Failure(ValueError, "nanargmax or nanargmin: a lane holds nothing but NaN.")


def _without_nan(x: Symbol, stand_in: Number) -> Symbol:
    return fn.where(fn.isnan(x), stand_in, x) if is_inexact(x.dtype) else x


def _count_numbers(x: Symbol, dtype: DType) -> Symbol:
    # In integers, because a float32 count stops at 2**24.
    return fn.over("sum", (~fn.isnan(x)).astype(INT64)).astype(np.finfo(dtype).dtype)


def _mask(name: str, x: RealArray, where: ArrayLike) -> RealArray | None:
    if where is True:
        return None
    mask = operand(where, x)
    if not is_bool(mask.dtype):
        raise TypeError(f"{name}: where must be bool, not {mask.dtype}.")
    return broadcast_to(mask, x.shape)


def _initial(name: str, initial: ArrayLike, x: RealArray, dtype: DType) -> RealArray:
    if type(initial) in NUMBER_TYPES:
        return full((), initial, dtype, device=x.device)
    value = operand(initial, x)
    if value.ndim:
        raise ValueError(f"{name}: initial must be one number, but its shape is {value.shape}.")
    return value.astype(dtype, copy=False)


@fused
def _filled(x: Symbol, mask: Symbol | None, *, stand_in: int) -> Symbol:
    """`x` with a stand-in for NaN, and for whatever the mask leaves out."""
    filler = x.dtype.type(stand_in)
    return _without_nan(x if mask is None else fn.where(mask, x, filler), stand_in)


@fused
def _nan_outside(x: Symbol, mask: Symbol) -> Symbol:
    return fn.where(mask, x, np.nan)


def _chosen(name: str, a: ArrayLike, where: ArrayLike) -> RealArray:
    """The array, with NaN for the elements that `where` leaves out."""
    x = operand(a)
    mask = _mask(name, x, where)
    return x if mask is None else _nan_outside(x, mask)


@fused_reduce
def _nansum(x: Symbol, mask: Symbol | None, *, dtype: DType) -> Symbol:
    return fn.over("sum", _filled(x, mask, stand_in=0).astype(dtype))


@accepts_dim
def nansum(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The sum over the given axes, with NaN counted as zero."""
    x = operand(a)
    axes, dtype = as_axes(axis, x.ndim), accumulation_dtype(x, dtype, out)
    mask = _mask("nansum", x, where)
    if initial is None:
        return _nansum(x, mask, dtype=dtype, axes=axes, keepdims=keepdims, out=out)
    total = _nansum(x, mask, dtype=dtype, axes=axes, keepdims=keepdims)
    return deliver(total + _initial("nansum", initial, x, dtype), out, "nansum")


@accepts_dim
def nanprod(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The product over the given axes, with NaN counted as one."""
    x = operand(a)
    factors = _filled(x, _mask("nanprod", x, where), stand_in=1)
    if initial is None:
        return statistical.prod(factors, axis, dtype, out, keepdims)
    product = statistical.prod(factors, axis, accumulation_dtype(x, dtype, out), keepdims=keepdims)
    return deliver(product * _initial("nanprod", initial, x, product.dtype), out, "nanprod")


@accepts_dim
def nancumsum(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """`cumsum`, with NaN counted as zero."""
    return cumsum(_filled(operand(a), None, stand_in=0), axis, dtype, out)


@accepts_dim
def nancumprod(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike = None,
    out: Out = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """`cumprod`, with NaN counted as one."""
    return cumprod(_filled(operand(a), None, stand_in=1), axis, dtype, out)


@fused_reduce
def _mean_and_count(x: Symbol, *, dtype: DType) -> tuple[Symbol, Symbol]:
    working = computed_as(dtype)
    count = _count_numbers(x, working)
    return (fn.over("sum", _without_nan(x, 0).astype(working)) / count).astype(dtype), count


@fused
def _nanmean_backward(grad: Symbol, x: Symbol, count: Symbol) -> Symbol:
    return fn.where(fn.isnan(x), 0, grad / count)


@accepts_dim
def nanmean(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    x = _chosen("nanmean", a, where)
    axes, dtype = as_axes(axis, x.ndim), mean_dtype_for_out(x, dtype, out)
    dtype = dtype_on(x._bank, dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    if not is_inexact(dtype):
        raise TypeError(f"nanmean: the dtype must be a floating one, not {dtype}.")
    result, count = _mean_and_count.raw(x, dtype=dtype, axes=axes, keepdims=True)
    if needs_grad(x):
        record(
            "nanmean", result, (x,), lambda *given: (_nanmean_backward(*given),), (x, count), True
        )
    return deliver(result if keepdims else result.squeeze(axes), out, "nanmean")


@fused_reduce
def _nanspread(
    x: Symbol, centre: Symbol, removed: Symbol, *, dtype: DType, root: bool, own: bool
) -> Symbol:
    """Only deviations from their `own` mean should sum to zero, and can be corrected by that."""
    count = _count_numbers(x, centre.dtype)
    deviation = fn.where(fn.isnan(x), 0, x.astype(centre.dtype) - centre)
    squares = sum_of_squares(deviation, count) if own else fn.over("sum", abs(deviation) ** 2)
    variance = fn.where(count > removed, squares / (count - removed), np.nan)
    return (fn.sqrt(variance) if root else variance).astype(dtype)


@fused
def _nanspread_backward(
    grad: Symbol, x: Symbol, centre: Symbol, count: Symbol, root: Symbol | None, removed: Symbol
) -> Symbol:
    slope = grad * fn.where(fn.isnan(x), 0, x - centre) / (count - removed)
    slope = 2 * slope if root is None else over_deviation(slope, root)
    return fn.where(fn.isnan(x), 0, slope)


def _nanvariance(
    name: str,
    x: RealArray,
    axes: Shape,
    dtype: DTypeLike,
    out: Out,
    removed: float,
    keepdims: bool,
    mean: ArrayLike | None,
) -> RealArray:
    dtype = mean_dtype_for_out(x, dtype, out)
    (working, dtype), root = spread_dtypes(name, x, dtype), name == "nanstd"
    centre, count = _mean_and_count.raw(x, dtype=working, axes=axes, keepdims=True)
    if mean is not None:
        centre = broadcast_to(operand(mean, x).astype(working, copy=False), x.shape)
    options = {"dtype": dtype, "root": root, "own": mean is None}
    result = _nanspread.raw(x, centre, removed, **options, axes=axes, keepdims=True)
    if needs := needs_grad(x, centre):
        own = mean is None

        def backward(
            grad: RealArray, x: RealArray, centre: RealArray, *rest: RealArray | None
        ) -> tuple[RealArray, RealArray | None]:
            if own and needs_grad(x):  # The saved mean is no part of the graph.
                centre = nanmean(x, axes, working, keepdims=True)
            slope = _nanspread_backward(grad, x, centre, *rest, removed)
            return slope, -slope if needs[1] else None

        saved = x, centre, count, result if root else None
        record(name, result, (x, centre), backward, saved, True)
    return deliver(result if keepdims else result.squeeze(axes), out, name)


@accepts_dim
def nanvar(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: RealNumber = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: RealNumber | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The variance of the elements that are not NaN, or NaN if there are too few."""
    x, removed = _chosen("nanvar", a, where), degrees_removed("nanvar", ddof, correction)
    return _nanvariance("nanvar", x, as_axes(axis, x.ndim), dtype, out, removed, keepdims, mean)


@accepts_dim
def nanstd(
    a: ArrayLike,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: RealNumber = 0,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    mean: ArrayLike | None = None,
    correction: RealNumber | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The square root of `nanvar`."""
    x, removed = _chosen("nanstd", a, where), degrees_removed("nanstd", ddof, correction)
    return _nanvariance("nanstd", x, as_axes(axis, x.ndim), dtype, out, removed, keepdims, mean)


def _extreme_of_numbers(x: Symbol, kind: str) -> Symbol:
    if not is_inexact(x.dtype):
        return fn.over(kind, x)
    loser = -np.inf if kind == "max" else np.inf
    extreme = fn.over(
        kind, _without_nan(x, complex(loser, loser) if is_complex(x.dtype) else loser)
    )
    return fn.where(fn.over("min", fn.isnan(x)), np.nan, extreme)


_LARGEST = FusedReduce(lambda x: _extreme_of_numbers(x, "max"), "nanmax")
_SMALLEST = FusedReduce(lambda x: _extreme_of_numbers(x, "min"), "nanmin")


def _extreme(
    kernel: FusedReduce,
    a: ArrayLike,
    axis: AxisLike,
    out: Out,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike,
) -> RealArray:
    name, x = kernel.name, operand(a)
    if initial is None:
        if where is not True:
            raise ValueError(f"{name}: where needs initial too, for lanes that it leaves empty.")
        return statistical.extreme_by(kernel, x, axis, out, keepdims, skips_nan=True)
    x = widened_for_out(x, out)
    start, mask = _initial(name, initial, x, x.dtype), _mask(name, x, where)
    if not x.size:
        shape = statistical.sum(x, axis, keepdims=keepdims).shape
        return deliver(broadcast_to(start, shape).copy(), out, name)
    x = x if mask is None else searching.where(mask, x, start)
    found = statistical.extreme_by(kernel, x, axis, None, keepdims, skips_nan=True)
    return deliver((fmax if kernel is _LARGEST else fmin)(found, start), out, name)


@accepts_dim
def nanmax(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The largest element that is not NaN, or NaN if there is none."""
    return _extreme(_LARGEST, a, axis, out, keepdims, initial, where)


@accepts_dim
def nanmin(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike = True,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The smallest element that is not NaN, or NaN if there is none."""
    return _extreme(_SMALLEST, a, axis, out, keepdims, initial, where)


@fused_reduce
def _place_of_extreme(x: Symbol, *, kind: str) -> tuple[Symbol, Symbol]:
    loser = -np.inf if kind == "argmax" else np.inf
    return fn.over(kind, _without_nan(x, loser)), fn.over("min", fn.isnan(x))


@fused
def _unless_all_nan(place: Symbol, all_nan: Symbol) -> Symbol:
    return fn.checked(place, ~all_nan, _ALL_NAN)


def _place(kind: str, a: ArrayLike, axis: AxisLike, out: Out, keepdims: bool) -> RealArray:
    x = operand(a)
    found = _place_of_extreme(x, kind=kind, axes=as_axes(axis, x.ndim), keepdims=keepdims)
    return deliver(_unless_all_nan(*found), out, f"nan{kind}")


@accepts_dim
def nanargmax(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """Where the first largest number is. If there is none, the next read raises ValueError."""
    return _place("argmax", a, axis, out, keepdims)


@accepts_dim
def nanargmin(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """Where the first smallest number is. If there is none, the next read raises ValueError."""
    return _place("argmin", a, axis, out, keepdims)
