"""The kernels behind means and variances."""

from __future__ import annotations

import math

import numpy as np

from .._array import ArrayLike, FusedReduce, Out, RealArray, fused, fused_reduce, needs_grad, record
from .._core import (
    FLOAT64,
    INT64,
    DType,
    DTypeLike,
    RealNumber,
    Shape,
    Symbol,
    computed_as,
    functions as fn,
    is_complex,
    is_inexact,
)
from .creation import dtype_on, operand
from .reducing import deliver, mask_for


def _mean(x: Symbol, count: Symbol, *, dtype: DType) -> Symbol:
    return (fn.over("sum", x.astype(computed_as(dtype))) / count).astype(dtype)


mean_of = FusedReduce(_mean)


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


def over_deviation(slope: Symbol, root: Symbol) -> Symbol:
    """As in PyTorch, equal values have a standard deviation whose gradient is zero."""
    return fn.where(root == 0, 0, slope / fn.where(root == 0, 1, root))


@fused
def _spread_backward(
    grad: Symbol, x: Symbol, centre: Symbol, divisor: Symbol, root: Symbol | None
) -> Symbol:
    slope = grad * (x - centre) / divisor
    return 2 * slope if root is None else over_deviation(slope, root)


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


def variance(
    name: str, x: RealArray, axes: Shape, dtype: DTypeLike, out: Out, removed: float, keepdims: bool
) -> RealArray:
    working, dtype = spread_dtypes(name, x, dtype)
    count = float(math.prod(x.shape[a] for a in axes))
    divisor, root = count - removed if count > removed else 0.0, name == "std"
    centre = mean_of.raw(x, count, dtype=working, axes=axes, keepdims=True)
    args = x, centre, count, divisor
    if not needs_grad(x):
        return _spread(*args, dtype=dtype, root=root, axes=axes, keepdims=keepdims, out=out)
    result = _spread.raw(*args, dtype=dtype, root=root, axes=axes, keepdims=True)

    def backward(
        grad: RealArray, x: RealArray, centre: RealArray, root: RealArray | None
    ) -> tuple[RealArray]:
        if needs_grad(x):  # The saved mean is no part of the graph.
            centre = mean_of(x, count, dtype=working, axes=axes, keepdims=True)
        return (_spread_backward(grad, x, centre, divisor, root),)

    record(name, result, (x,), backward, (x, centre, result if root else None), True)
    return deliver(result if keepdims else result.squeeze(axes), out, name)


def _count(mask: Symbol) -> Symbol:
    # In integers, because a float32 count stops at 2**24.
    return fn.over("sum", mask.astype(INT64))


@fused_reduce
def _total_where(x: Symbol, mask: Symbol, *, dtype: DType) -> tuple[Symbol, Symbol]:
    return fn.over("sum", fn.where(mask, x, 0).astype(dtype)), _count(mask)


@fused
def _quotient(total: Symbol, count: Symbol, *, dtype: DType) -> Symbol:
    return (total / (count.astype(total.dtype) if is_inexact(total.dtype) else count)).astype(dtype)


def mean_where(
    x: RealArray, mask: RealArray, axes: Shape, dtype: DType, keepdims: bool
) -> RealArray:
    """The mean of the elements that `mask` chooses."""
    totals = _total_where(x, mask, dtype=computed_as(dtype), axes=axes, keepdims=keepdims)
    return _quotient(*totals, dtype=dtype)


@fused_reduce
def _squares_where(
    x: Symbol, mask: Symbol, centre: Symbol, *, dtype: DType
) -> tuple[Symbol, Symbol]:
    deviation = fn.where(mask, x.astype(dtype) - centre.astype(dtype), 0)
    return fn.over("sum", _squared_size(deviation)), _count(mask)


@fused
def _spread_of(
    squares: Symbol, count: Symbol, removed: Symbol, *, dtype: DType, root: bool
) -> Symbol:
    value = squares / fn.maximum(count.astype(squares.dtype) - removed, 0)
    if root:  # The stand-in keeps the gradient at zero finite.
        value = fn.where(value == 0, 0, fn.sqrt(fn.where(value == 0, 1, value)))
    return value.astype(dtype)


def variance_where(
    name: str,
    x: RealArray,
    axes: Shape,
    dtype: DTypeLike,
    removed: float,
    keepdims: bool,
    where: ArrayLike,
    mean: ArrayLike | None,
) -> RealArray:
    """`variance` of the elements that `where` chooses, or about a given mean."""
    (working, dtype), mask = spread_dtypes(name, x, dtype), mask_for(x, where, name)
    centre = mean_where(x, mask, axes, working, True) if mean is None else operand(mean, x)
    totals = _squares_where(
        x, mask, centre, dtype=working, shape=x.shape, axes=axes, keepdims=keepdims
    )
    return _spread_of(*totals, removed, dtype=dtype, root=name == "std")
