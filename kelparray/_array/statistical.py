"""Reductions. In this module `sum`, `max` and `min` are the array functions."""

import math
from typing import Any

from .._core import functions as fn
from .._core.dtypes import FLOAT64, INT64, UINT64, DType, computed_as
from .._core.layout import as_axes
from ._aliases import accepts_dim
from ._fused import FusedReduce, fused, fused_reduce
from ._graph import needs_grad, record
from ._realarray import RealArray
from .creation import dtype_on, operand

__all__ = ["max", "mean", "min", "sum"]


def accumulation_dtype(x: RealArray, dtype: Any) -> DType:
    """The dtype of a sum or product: small integers widen, as in NumPy."""
    widened = {"b": INT64, "i": INT64, "u": UINT64}.get(x.dtype.kind, x.dtype)
    return dtype_on(x._bank, dtype, widened)


@fused_reduce
def _sum(x: Any, *, dtype: DType) -> Any:
    return fn.over("sum", x.astype(dtype))


@accepts_dim
def sum(
    x: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> RealArray:
    """The sum over the given axes, or over all."""
    x = operand(x)
    axes, dtype = as_axes(axis, x.ndim), accumulation_dtype(x, dtype)
    return _sum(x, dtype=dtype, axes=axes, keepdims=keepdims, out=out)


@fused_reduce
def _mean(x: Any, count: Any, *, dtype: DType) -> Any:
    return (fn.over("sum", x.astype(computed_as(dtype))) / count).astype(dtype)


@accepts_dim
def mean(
    x: Any, /, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> RealArray:
    """The arithmetic mean over the given axes, or over all."""
    x = operand(x)
    axes = as_axes(axis, x.ndim)
    dtype = dtype_on(x._bank, dtype, x.dtype if x.dtype.kind in "fc" else FLOAT64)
    count = float(math.prod(x.shape[a] for a in axes))
    return _mean(x, count, dtype=dtype, axes=axes, keepdims=keepdims, out=out)


_EXTREMES = {
    "max": FusedReduce(lambda x: fn.over("max", x), "max"),
    "min": FusedReduce(lambda x: fn.over("min", x), "min"),
}


def _is_extreme(x: Any, extreme: Any) -> Any:
    return (x == extreme) | fn.isnan(x)


@fused_reduce
def _count_ties(x: Any, extreme: Any) -> Any:
    return fn.over("sum", _is_extreme(x, extreme).astype(computed_as(x.dtype)))


@fused
def _extreme_backward(grad: Any, x: Any, extreme: Any, ties: Any) -> Any:
    return fn.where(_is_extreme(x, extreme), grad / ties, 0)


def _extreme(kind: str, x: RealArray, axis: Any, out: Any, keepdims: bool) -> RealArray:
    axes = as_axes(axis, x.ndim)
    if not needs_grad(x):
        return _EXTREMES[kind](x, axes=axes, keepdims=keepdims, out=out)
    result = _EXTREMES[kind].raw(x, axes=axes, keepdims=True)

    def backward(grad: RealArray, x: RealArray, extreme: RealArray) -> tuple[RealArray]:
        ties = _count_ties(x, extreme, axes=axes, keepdims=True)
        return (_extreme_backward(grad, x, extreme, ties),)

    record(kind, result, (x,), backward, (x, result))
    return deliver(result if keepdims else result.squeeze(axes), out, kind)


def deliver(result: RealArray, out: Any, name: str) -> RealArray:
    """`result`, or `out` after copying it there."""
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"{name}: out has shape {out.shape}, not {result.shape}.")
    return _deliver(result, out=out)


@fused
def _deliver(x: Any) -> Any:
    return x


@accepts_dim
def max(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> RealArray:
    """The largest element over the given axes, or NaN if there is one. Ties share the gradient."""
    return _extreme("max", operand(x), axis, out, keepdims)


@accepts_dim
def min(x: Any, /, axis: Any = None, out: Any = None, keepdims: bool = False) -> RealArray:
    """The smallest element over the given axes, or NaN if there is one. Ties share the gradient."""
    return _extreme("min", operand(x), axis, out, keepdims)
