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
    ops,
    record,
    rederived,
)
from .._core import (
    FLOAT64,
    AxisLike,
    DType,
    DTypeLike,
    RealNumber,
    Shape,
    Symbol,
    as_axes,
    computed_as,
    functions as fn,
    is_inexact,
    is_integer,
)
from .creation import dtype_on, full, full_like, operand
from .moments import (
    degrees_removed as degrees_removed,
    mean_of,
    mean_where,
    spread_dtypes as spread_dtypes,
    sum_of_squares as sum_of_squares,
    variance,
    variance_where,
)
from .reducing import (
    accumulation_dtype as accumulation_dtype,
    as_initial,
    deliver as deliver,
    extreme_by as extreme_by,
    mask_for,
    masked,
    mean_dtype_for_out,
    reduced_axes,
    reduced_shape,
    widened_for_out,
)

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


@fused_reduce
def _sum(x: Symbol, *, dtype: DType) -> Symbol:
    return fn.over("sum", x.astype(dtype))


@fused_reduce
def _sum_where(x: Symbol, mask: Symbol, *, dtype: DType) -> Symbol:
    return fn.over("sum", fn.where(mask, x, x.dtype.type(0)).astype(dtype))


@accepts_dim
def sum(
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
    """The sum over the given axes, or over all.

    >>> x = ka.asarray([[1, 2], [3, 4]])
    >>> ka.sum(x).item(), ka.sum(x, axis=0).tolist()
    (10, [4, 6])
    """
    x = operand(a)
    axes, dtype = reduced_axes(axis, x.ndim), accumulation_dtype(x, dtype, out)
    if initial is not None:
        total = sum(x, axes, dtype, keepdims=keepdims, where=where)
        return deliver(total + as_initial(initial, dtype, "sum"), out, "sum")
    if where is True:
        return _sum(x, dtype=dtype, axes=axes, keepdims=keepdims, out=out)
    mask = mask_for(x, where, "sum")
    return _sum_where(x, mask, dtype=dtype, axes=axes, keepdims=keepdims, out=out)


@accepts_dim
def mean(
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
    """The arithmetic mean over the given axes, or over all.

    >>> ka.mean([[1, 2], [3, 4]], axis=1, keepdims=True).tolist()
    [[1.5], [3.5]]
    """
    x = operand(a)
    axes = as_axes(axis, x.ndim)
    dtype = mean_dtype_for_out(x, dtype, out)
    dtype = dtype_on(x._bank, dtype, x.dtype if is_inexact(x.dtype) else FLOAT64)
    if where is not True:
        result = mean_where(x, mask_for(x, where, "mean"), axes, dtype, keepdims)
        return deliver(result, out, "mean")
    count = float(math.prod(x.shape[i] for i in axes))
    return mean_of(x, count, dtype=dtype, axes=axes, keepdims=keepdims, out=out)


_EXTREMES = {
    "max": FusedReduce(lambda x: fn.over("max", x), "max"),
    "min": FusedReduce(lambda x: fn.over("min", x), "min"),
}


def _extreme(
    name: str,
    a: ArrayLike,
    axis: AxisLike,
    out: Out,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike,
) -> RealArray:
    if isinstance(axis, (RealArray, np.ndarray, np.floating, float)) and (
        np.ndim(axis) or not is_integer(np.dtype(getattr(axis, "dtype", float)))
    ):
        raise TypeError(
            f"{name}: the second argument is the axis, an integer or a tuple of them. To compare "
            f"two arrays element by element, use {name}imum(a, b)."
        )
    if initial is None:
        if where is not True:
            raise ValueError(f"{name} has no identity, so where= needs initial= too.")
        return extreme_by(_EXTREMES[name], a, axis, out, keepdims)
    x = widened_for_out(operand(a), out)
    axes, start = reduced_axes(axis, x.ndim), as_initial(initial, x.dtype, name)
    x = masked(x, where, start, name)
    if not x.size:
        shape = reduced_shape(x.shape, axes, keepdims)
        return deliver(full(shape, start, x.dtype, device=x.device), out, name)
    result = extreme_by(_EXTREMES[name], x, axes, None, keepdims)
    return deliver((ops.maximum if name == "max" else ops.minimum)(result, start), out, name)


@accepts_dim
def max(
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
    """The largest element over the given axes, or NaN if there is one. Ties share the gradient."""
    return _extreme("max", a, axis, out, keepdims, initial, where)


@accepts_dim
def min(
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
    """The smallest element over the given axes, or NaN if there is one. Ties share the gradient."""
    return _extreme("min", a, axis, out, keepdims, initial, where)


amax, amin = max, min


@accepts_dim
def ptp(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The largest element minus the smallest, over the given axes or over all."""
    largest = widened_for_out(max(a, axis, keepdims=keepdims), out)
    return deliver(largest - min(a, axis, keepdims=keepdims), out, "ptp")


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
    return grad * fn.conjugate(fn.where((x != 0) & (zeros > 0), 0, others))


def _by_halves(x: RealArray, axes: Shape) -> RealArray:
    """A product from multiplications alone, whose derivatives of every order survive zeros."""
    for axis in axes:
        while (length := x.shape[axis]) > 1:
            lanes = x.swapaxes(0, axis)
            halved = lanes[: length - length // 2].copy()
            halved[: length // 2] *= lanes[length - length // 2 :]
            x = halved.swapaxes(0, axis)
    return x


@accepts_dim
def prod(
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
    """The product over the given axes, or over all."""
    x = operand(a)
    axes, dtype = reduced_axes(axis, x.ndim), accumulation_dtype(x, dtype, out)
    x = masked(x, where, 1, "prod")
    if initial is not None:
        product = prod(x, axes, dtype, keepdims=keepdims)
        return deliver(product * as_initial(initial, dtype, "prod"), out, "prod")
    if not needs_grad(x):
        return _prod(x, dtype=dtype, axes=axes, keepdims=keepdims, out=out)
    result = _prod.raw(x, dtype=dtype, axes=axes, keepdims=True)

    def backward(grad: RealArray, x: RealArray) -> tuple[RealArray]:
        totals = _nonzero_product(x, dtype=computed_as(dtype), axes=axes, keepdims=True)
        return (_prod_backward(grad, x, *totals),)

    def second(grad: RealArray, x: RealArray) -> list[RealArray | None]:
        wide = computed_as(dtype)
        return rederived(lambda x: _by_halves(x.astype(wide), axes), [x], grad) if x.size else [x]

    record("prod", result, (x,), backward, (x,), second)
    return deliver(result if keepdims else result.squeeze(axes), out, "prod")


@accepts_dim
def var(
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
    """The variance over the given axes, or over all. It divides by the count minus `ddof`."""
    x, removed = operand(a), degrees_removed("var", ddof, correction)
    axes, dtype = as_axes(axis, x.ndim), mean_dtype_for_out(x, dtype, out)
    if where is True and mean is None:
        return variance("var", x, axes, dtype, out, removed, keepdims)
    return deliver(
        variance_where("var", x, axes, dtype, removed, keepdims, where, mean), out, "var"
    )


@accepts_dim
def std(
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
    """The standard deviation: the square root of `var`."""
    x, removed = operand(a), degrees_removed("std", ddof, correction)
    axes, dtype = as_axes(axis, x.ndim), mean_dtype_for_out(x, dtype, out)
    if where is True and mean is None:
        return variance("std", x, axes, dtype, out, removed, keepdims)
    return deliver(
        variance_where("std", x, axes, dtype, removed, keepdims, where, mean), out, "std"
    )


@fused_reduce
def _weighted(x: Symbol, weights: Symbol, *, dtype: DType) -> tuple[Symbol, Symbol]:
    weights = weights.astype(computed_as(dtype))
    return fn.over("sum", x.astype(weights.dtype) * weights), fn.over("sum", weights)


@overload
def average(
    a: ArrayLike,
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
    a: ArrayLike,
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
    a: ArrayLike,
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
    a: ArrayLike,
    axis: AxisLike = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray | tuple[RealArray, RealArray]:
    """The weighted mean, and with `returned` the sum of the weights too.

    The weights have the shape of `a`, or that of the axes. If they sum to zero it gives NaN or
    infinity, where NumPy raises: finding out would mean waiting for the device.
    """
    x = operand(a, weights if isinstance(weights, RealArray) else None)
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
