"""Reductions that leave NaN out. A NaN element's gradient is zero."""

from __future__ import annotations

import numpy as np

from .._array import (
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
    Number,
    RealNumber,
    Shape,
    Symbol,
    as_axes,
    computed_as,
    functions as fn,
    is_complex,
    is_inexact,
)
from . import statistical
from .creation import dtype_on, operand
from .statistical import accumulation_dtype, degrees_removed, deliver, spread_dtypes, sum_of_squares

__all__ = ["nanmax", "nanmean", "nanmin", "nanprod", "nanstd", "nansum", "nanvar"]


def _without_nan(x: Symbol, stand_in: Number) -> Symbol:
    return fn.where(fn.isnan(x), stand_in, x) if is_inexact(x.dtype) else x


def _count_numbers(x: Symbol, dtype: DType) -> Symbol:
    # In integers, because a float32 count stops at 2**24.
    return fn.over("sum", (~fn.isnan(x)).astype(INT64)).astype(np.finfo(dtype).dtype)


@fused_reduce
def _nansum(x: Symbol, *, dtype: DType) -> Symbol:
    return fn.over("sum", _without_nan(x, 0).astype(dtype))


@accepts_dim
def nansum(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The sum over the given axes, with NaN counted as zero."""
    x = operand(x)
    axes, dtype = as_axes(axis, x.ndim), accumulation_dtype(x, dtype)
    return _nansum(x, dtype=dtype, axes=axes, keepdims=keepdims, out=out)


@fused
def _nan_as_one(x: Symbol) -> Symbol:
    return _without_nan(x, 1)


@accepts_dim
def nanprod(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The product over the given axes, with NaN counted as one."""
    return statistical.prod(_nan_as_one(x), axis, dtype, out, keepdims)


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
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The mean of the elements that are not NaN, or NaN if there are none."""
    x = operand(x)
    axes = as_axes(axis, x.ndim)
    dtype = dtype_on(x._bank, dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    if not is_inexact(dtype):
        raise TypeError(f"nanmean: the dtype must be a floating one, not {dtype}.")
    result, count = _mean_and_count.raw(x, dtype=dtype, axes=axes, keepdims=True)
    if needs_grad(x):
        record("nanmean", result, (x,), lambda *given: (_nanmean_backward(*given),), (x, count))
    return deliver(result if keepdims else result.squeeze(axes), out, "nanmean")


@fused_reduce
def _nanspread(x: Symbol, centre: Symbol, removed: Symbol, *, dtype: DType, root: bool) -> Symbol:
    count = _count_numbers(x, centre.dtype)
    squares = sum_of_squares(fn.where(fn.isnan(x), 0, x.astype(centre.dtype) - centre), count)
    variance = fn.where(count > removed, squares / (count - removed), np.nan)
    return (fn.sqrt(variance) if root else variance).astype(dtype)


@fused
def _nanspread_backward(
    grad: Symbol, x: Symbol, centre: Symbol, count: Symbol, root: Symbol | None, removed: Symbol
) -> Symbol:
    slope = grad * (x - centre) / (count - removed)
    slope = 2 * slope if root is None else fn.where(root == 0, 0, slope / root)
    return fn.where(fn.isnan(x), 0, slope)


def _nanvariance(
    name: str, x: RealArray, axes: Shape, dtype: DTypeLike, out: Out, removed: float, keepdims: bool
) -> RealArray:
    (working, dtype), root = spread_dtypes(name, x, dtype), name == "nanstd"
    centre, count = _mean_and_count.raw(x, dtype=working, axes=axes, keepdims=True)
    result = _nanspread.raw(x, centre, removed, dtype=dtype, root=root, axes=axes, keepdims=True)
    if needs_grad(x):
        saved = (x, centre, count, result if root else None)
        record(name, result, (x,), lambda *given: (_nanspread_backward(*given, removed),), saved)
    return deliver(result if keepdims else result.squeeze(axes), out, name)


@accepts_dim
def nanvar(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: RealNumber = 0,
    keepdims: bool = False,
    *,
    correction: RealNumber | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The variance of the elements that are not NaN, or NaN if there are too few."""
    x, removed = operand(x), degrees_removed("nanvar", ddof, correction)
    return _nanvariance("nanvar", x, as_axes(axis, x.ndim), dtype, out, removed, keepdims)


@accepts_dim
def nanstd(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    dtype: DTypeLike = None,
    out: Out = None,
    ddof: RealNumber = 0,
    keepdims: bool = False,
    *,
    correction: RealNumber | None = None,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The square root of `nanvar`."""
    x, removed = operand(x), degrees_removed("nanstd", ddof, correction)
    return _nanvariance("nanstd", x, as_axes(axis, x.ndim), dtype, out, removed, keepdims)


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


@accepts_dim
def nanmax(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The largest element that is not NaN, or NaN if there is none."""
    return statistical.extreme_by(_LARGEST, x, axis, out, keepdims, skips_nan=True)


@accepts_dim
def nanmin(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The smallest element that is not NaN, or NaN if there is none."""
    return statistical.extreme_by(_SMALLEST, x, axis, out, keepdims, skips_nan=True)
