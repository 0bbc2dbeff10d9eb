"""Reductions. In this module `sum`, `max` and `min` are the array functions."""

from __future__ import annotations

import math
from typing import Literal, overload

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
    UINT64,
    AxisLike,
    DType,
    DTypeLike,
    RealNumber,
    Shape,
    Symbol,
    as_axes,
    computed_as,
    functions as fn,
    is_complex,
    is_inexact,
    kind_of,
)
from .creation import dtype_on, full_like, operand

__all__ = [
    "amax",
    "amin",
    "average",
    "max",
    "mean",
    "min",
    "prod",
    "ptp",
    "std",
    "sum",
    "var",
]


def accumulation_dtype(x: RealArray, dtype: DTypeLike) -> DType:
    """The dtype of a sum or product: small integers widen, as in NumPy."""
    widened = {"b": INT64, "i": INT64, "u": UINT64}.get(kind_of(x.dtype), x.dtype)
    return dtype_on(x._bank, dtype, widened)


@fused_reduce
def _sum(x: Symbol, *, dtype: DType) -> Symbol:
    return fn.over("sum", x.astype(dtype))


@accepts_dim
def sum(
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
    """The sum over the given axes, or over all.

    >>> x = ka.asarray([[1, 2], [3, 4]])
    >>> ka.sum(x).item(), ka.sum(x, axis=0).tolist()
    (10, [4, 6])
    """
    x = operand(x)
    axes, dtype = as_axes(axis, x.ndim), accumulation_dtype(x, dtype)
    return _sum(x, dtype=dtype, axes=axes, keepdims=keepdims, out=out)


@fused_reduce
def _mean(x: Symbol, count: Symbol, *, dtype: DType) -> Symbol:
    return (fn.over("sum", x.astype(computed_as(dtype))) / count).astype(dtype)


@accepts_dim
def mean(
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
    """The arithmetic mean over the given axes, or over all.

    >>> ka.mean([[1, 2], [3, 4]], axis=1, keepdims=True).tolist()
    [[1.5], [3.5]]
    """
    x = operand(x)
    axes = as_axes(axis, x.ndim)
    dtype = dtype_on(x._bank, dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    count = float(math.prod(x.shape[a] for a in axes))
    return _mean(x, count, dtype=dtype, axes=axes, keepdims=keepdims, out=out)


_EXTREMES = {
    "max": FusedReduce(lambda x: fn.over("max", x), "max"),
    "min": FusedReduce(lambda x: fn.over("min", x), "min"),
}


def _is_extreme(x: Symbol, extreme: Symbol, skips_nan: bool) -> Symbol:
    return x == extreme if skips_nan else (x == extreme) | fn.isnan(x)


@fused_reduce
def _count_ties(x: Symbol, extreme: Symbol, *, skips_nan: bool) -> Symbol:
    return fn.over("sum", _is_extreme(x, extreme, skips_nan).astype(computed_as(x.dtype)))


@fused
def _extreme_backward(
    grad: Symbol, x: Symbol, extreme: Symbol, ties: Symbol, *, skips_nan: bool
) -> Symbol:
    return fn.where(_is_extreme(x, extreme, skips_nan), grad / ties, 0)


def extreme_by(
    kernel: FusedReduce,
    x: ArrayLike,
    axis: AxisLike,
    out: Out,
    keepdims: bool,
    skips_nan: bool = False,
) -> RealArray:
    """The element that `kernel` picks over the given axes. Ties share the gradient."""
    x = operand(x)
    axes = as_axes(axis, x.ndim)
    if not needs_grad(x):
        return kernel(x, axes=axes, keepdims=keepdims, out=out)
    result = kernel.raw(x, axes=axes, keepdims=True)

    def backward(grad: RealArray, x: RealArray, extreme: RealArray) -> tuple[RealArray]:
        ties = _count_ties(x, extreme, skips_nan=skips_nan, axes=axes, keepdims=True)
        return (_extreme_backward(grad, x, extreme, ties, skips_nan=skips_nan),)

    record(kernel.name, result, (x,), backward, (x, result))
    return deliver(result if keepdims else result.squeeze(axes), out, kernel.name)


def deliver(result: RealArray, out: Out, name: str) -> RealArray:
    """`result`, or `out` after copying it there."""
    if out is None:
        return result
    if not isinstance(out, (RealArray, np.ndarray)):
        raise TypeError(f"{name}: out must be an array, not {type(out).__name__}.")
    if out.shape != result.shape:
        raise ValueError(f"{name}: out has shape {out.shape}, not {result.shape}.")
    return _deliver(result, out=out)


@fused
def _deliver(x: Symbol) -> Symbol:
    return x


@accepts_dim
def max(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The largest element over the given axes, or NaN if there is one. Ties share the gradient."""
    return extreme_by(_EXTREMES["max"], x, axis, out, keepdims)


@accepts_dim
def min(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The smallest element over the given axes, or NaN if there is one. Ties share the gradient."""
    return extreme_by(_EXTREMES["min"], x, axis, out, keepdims)


amax, amin = max, min


@accepts_dim
def ptp(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The largest element minus the smallest, over the given axes or over all."""
    return deliver(max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims), out, "ptp")


@fused_reduce
def _prod(x: Symbol, *, dtype: DType) -> Symbol:
    return fn.over("prod", x.astype(dtype))


@fused_reduce
def _nonzero_product(x: Symbol, *, dtype: DType) -> tuple[Symbol, Symbol]:
    x = x.astype(dtype)
    return fn.over("prod", fn.where(x == 0, 1, x)), fn.over("sum", (x == 0).astype(dtype))


@fused
def _prod_backward(grad: Symbol, x: Symbol, product: Symbol, zeros: Symbol) -> Symbol:
    """The product of the other elements, found without dividing by a zero."""
    others = fn.where(x == 0, fn.where(zeros == 1, product, 0), product / x)
    return grad * fn.where((x != 0) & (zeros > 0), 0, others)


@accepts_dim
def prod(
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
    """The product over the given axes, or over all."""
    x = operand(x)
    axes, dtype = as_axes(axis, x.ndim), accumulation_dtype(x, dtype)
    if not needs_grad(x):
        return _prod(x, dtype=dtype, axes=axes, keepdims=keepdims, out=out)
    result = _prod.raw(x, dtype=dtype, axes=axes, keepdims=True)

    def backward(grad: RealArray, x: RealArray) -> tuple[RealArray]:
        totals = _nonzero_product(x, dtype=computed_as(dtype), axes=axes, keepdims=True)
        return (_prod_backward(grad, x, *totals),)

    record("prod", result, (x,), backward, (x,))
    return deliver(result if keepdims else result.squeeze(axes), out, "prod")


def _squared_size(x: Symbol) -> Symbol:
    return fn.real(x) * fn.real(x) + fn.imag(x) * fn.imag(x) if is_complex(x.dtype) else x * x


def sum_of_squares(deviation: Symbol, count: Symbol) -> Symbol:
    """The Symbol for the sum of `count` squared deviations from their mean."""
    squares, drift = fn.over("sum", _squared_size(deviation)), fn.over("sum", deviation)
    # The deviations would sum to zero, were it not for the rounding of the mean.
    corrected = fn.maximum(squares - _squared_size(drift / count) * count, 0)
    return fn.where(fn.isfinite(corrected), corrected, squares)


@fused_reduce
def _spread(
    x: Symbol, centre: Symbol, count: Symbol, divisor: Symbol, *, dtype: DType, root: bool
) -> Symbol:
    variance = sum_of_squares(x.astype(centre.dtype) - centre, count) / divisor
    return (fn.sqrt(variance) if root else variance).astype(dtype)


@fused
def _spread_backward(
    grad: Symbol, x: Symbol, centre: Symbol, divisor: Symbol, root: Symbol | None
) -> Symbol:
    slope = grad * (x - centre) / divisor
    # As in PyTorch, equal values have a standard deviation whose gradient is zero.
    return 2 * slope if root is None else fn.where(root == 0, 0, slope / root)


def degrees_removed(name: str, ddof: RealNumber, correction: RealNumber | None) -> float:
    """The one value of NumPy's `ddof` and the standard's `correction`."""
    if ddof and correction is not None:
        raise ValueError(f"{name}: give ddof or correction, not both.")
    return float(ddof if correction is None else correction)


def spread_dtypes(name: str, x: RealArray, dtype: DTypeLike) -> tuple[DType, DType]:
    """The dtypes that a variance is computed in and returned as."""
    dtype = dtype_on(x._bank, dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    if not is_inexact(dtype):
        raise TypeError(f"{name}: the dtype must be a floating one, not {dtype}.")
    working = np.result_type(dtype, np.complex64) if is_complex(x.dtype) else computed_as(dtype)
    return working, np.finfo(dtype).dtype


def _variance(
    name: str, x: RealArray, axes: Shape, dtype: DTypeLike, out: Out, removed: float, keepdims: bool
) -> RealArray:
    working, dtype = spread_dtypes(name, x, dtype)
    count = float(math.prod(x.shape[a] for a in axes))
    divisor, root = count - removed if count > removed else 0.0, name == "std"
    centre = _mean.raw(x, count, dtype=working, axes=axes, keepdims=True)
    args = x, centre, count, divisor
    if not needs_grad(x):
        return _spread(*args, dtype=dtype, root=root, axes=axes, keepdims=keepdims, out=out)
    result = _spread.raw(*args, dtype=dtype, root=root, axes=axes, keepdims=True)

    def backward(
        grad: RealArray, x: RealArray, centre: RealArray, root: RealArray | None
    ) -> tuple[RealArray]:
        return (_spread_backward(grad, x, centre, divisor, root),)

    record(name, result, (x,), backward, (x, centre, result if root else None))
    return deliver(result if keepdims else result.squeeze(axes), out, name)


@accepts_dim
def var(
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
    """The variance over the given axes, or over all. It divides by the count minus `ddof`."""
    x, removed = operand(x), degrees_removed("var", ddof, correction)
    return _variance("var", x, as_axes(axis, x.ndim), dtype, out, removed, keepdims)


@accepts_dim
def std(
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
    """The standard deviation: the square root of `var`."""
    x, removed = operand(x), degrees_removed("std", ddof, correction)
    return _variance("std", x, as_axes(axis, x.ndim), dtype, out, removed, keepdims)


@fused_reduce
def _weighted(x: Symbol, weights: Symbol, *, dtype: DType) -> tuple[Symbol, Symbol]:
    weights = weights.astype(computed_as(dtype))
    return fn.over("sum", x.astype(weights.dtype) * weights), fn.over("sum", weights)


@overload
def average(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    weights: ArrayLike | None = None,
    returned: Literal[False] = False,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray: ...
@overload
def average(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    weights: ArrayLike | None = None,
    *,
    returned: Literal[True],
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> tuple[RealArray, RealArray]: ...
@overload
def average(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray | tuple[RealArray, RealArray]: ...
@accepts_dim
def average(
    x: ArrayLike,
    /,
    axis: AxisLike = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray | tuple[RealArray, RealArray]:
    """The weighted mean, and with `returned` the sum of the weights too.

    The weights have the shape of `x`, or that of the axes. If they sum to zero it gives NaN or
    infinity, where NumPy raises: finding out would mean waiting for the device.
    """
    x = operand(x, weights if isinstance(weights, RealArray) else None)
    axes = as_axes(axis, x.ndim)
    if weights is None:
        result = mean(x, axes, keepdims=keepdims)
        count = math.prod(x.shape[a] for a in axes)
        return (result, full_like(result, count)) if returned else result
    weights = operand(weights, x)
    if weights.shape != x.shape:
        if axis is None or weights.shape != tuple(x.shape[a] for a in axes):
            raise (TypeError if axis is None else ValueError)(
                f"average: weights of shape {weights.shape} fit neither shape {x.shape} nor its "
                f"axis {axis}."
            )
        weights = weights.transpose(np.argsort(axes).tolist())
        weights = weights.reshape([n if a in axes else 1 for a, n in enumerate(x.shape)])
    dtype = np.result_type(x.dtype, weights.dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    dtype = dtype_on(x._bank, None, dtype)
    total, scale = _weighted(x, weights, dtype=dtype, axes=axes, keepdims=keepdims)
    result = (total / scale).astype(dtype, copy=False)
    return (result, scale.astype(dtype, copy=False)) if returned else result
