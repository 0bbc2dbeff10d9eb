"""Vector and matrix norms."""

from __future__ import annotations

import math
import numbers
from typing import Literal, TypeAlias, cast

import numpy as np

from .. import _ops as xp
from .._array import (
    ArrayLike,
    RealArray,
    accepts_dim,
    fused,
    fused_reduce,
    needs_grad,
    record,
    refuse_gradient,
)
from .._core import (
    FLOAT64,
    AxisLike,
    DType,
    RealNumber,
    Shape,
    Symbol,
    as_axes,
    computed_as,
    functions as fn,
    is_complex,
    is_inexact,
)
from .._ops import operand
from ._factors import svdvals

NormOrder: TypeAlias = RealNumber | Literal["fro", "f", "nuc"]


def _norm_dtype(dtype: DType) -> DType:
    return np.finfo(dtype).dtype if is_inexact(dtype) else FLOAT64


def _widened(x: Symbol) -> Symbol:
    return x if is_complex(x.dtype) else x.astype(computed_as(_norm_dtype(x.dtype)))


@fused
def _size(x: Symbol) -> Symbol:
    return abs(_widened(x)).astype(_norm_dtype(x.dtype))


@fused_reduce
def _count_norm(x: Symbol) -> Symbol:
    dtype = _norm_dtype(x.dtype)
    return fn.over("sum", (x != 0).astype(np.int64)).astype(dtype)


@fused_reduce
def _one_norm(x: Symbol) -> Symbol:
    return fn.over("sum", abs(_widened(x))).astype(_norm_dtype(x.dtype))


@fused_reduce
def _norm(x: Symbol, p: Symbol | None) -> Symbol:
    """The p-norm; None stands for 2, which needs no general power."""
    dtype, x = _norm_dtype(x.dtype), _widened(x)
    if p is not None:
        return (fn.over("sum", abs(x) ** p) ** (1 / p)).astype(dtype)
    square = fn.real(x) * fn.real(x) + fn.imag(x) * fn.imag(x) if is_complex(x.dtype) else x * x
    return fn.sqrt(fn.over("sum", square)).astype(dtype)


@fused
def _norm_backward(grad: Symbol, x: Symbol, norm: Symbol, p: Symbol | None) -> Symbol:
    kink = norm == 0 if p is None else (x == 0) | (norm == 0)
    # What is not chosen stays finite too, or a further derivative would be NaN.
    x, norm = fn.where(kink, 1, x), fn.where(kink, 1, norm)
    slope = x / norm if p is None else fn.sign(x) * (abs(x) / norm) ** (p - 1)
    return fn.where(kink, 0, grad * slope)  # Zero, as in PyTorch.


def _power_norm(x: RealArray, p: float | None, axes: Shape, keepdims: bool) -> RealArray:
    if not needs_grad(x):
        return _norm(x, p, axes=axes, keepdims=keepdims)
    result = _norm.raw(x, p, axes=axes, keepdims=True)
    record("norm", result, (x,), lambda *given: (_norm_backward(*given, p),), (x, result), True)
    return result if keepdims else result.squeeze(axes)


def _extreme(sizes: RealArray, largest: bool, axes: Shape, keepdims: bool) -> RealArray:
    if not largest:
        return sizes.min(axes, keepdims=keepdims)
    # The largest of no sizes is zero, and so is their sum.
    return sizes.max(axes, keepdims=keepdims) if sizes.size else sizes.sum(axes, keepdims=keepdims)


@accepts_dim
def vector_norm(
    x: ArrayLike,
    /,
    *,
    axis: AxisLike = None,
    keepdims: bool = False,
    ord: RealNumber = 2,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """The norm of order `ord`, any number or an infinity, over the given axes or over all."""
    x = operand(x)
    axes = as_axes(axis, x.ndim)
    if not isinstance(ord, numbers.Real):
        raise ValueError(f"Invalid norm order {ord!r} for vectors: it must be a number.")
    if math.isinf(ord):
        return _extreme(_size(x), float(ord) > 0, axes, keepdims)
    if ord == 0:
        return _count_norm(x.detach(), axes=axes, keepdims=keepdims)
    if ord == 1:
        return _one_norm(x, axes=axes, keepdims=keepdims)
    return _power_norm(x, None if ord == 2 else float(ord), axes, keepdims)


def _matrix_norm(x: RealArray, ord: NormOrder | None, axes: Shape, keepdims: bool) -> RealArray:
    if ord in (None, "fro", "f"):
        return _power_norm(x, None, axes, keepdims)
    if ord in (1, -1, math.inf, -math.inf):
        summed, largest = axes[0] if ord in (1, -1) else axes[1], ord in (1, math.inf)
        return _extreme(_one_norm(x, axes=(summed,), keepdims=True), largest, axes, keepdims)
    if ord in (2, -2, "nuc"):
        refuse_gradient(f"The matrix norm of order {ord!r}", x)
        values = svdvals(xp.moveaxis(x, axes, (-2, -1)))
        result = (
            values.sum(-1)
            if ord == "nuc"
            else _extreme(values, ord == 2, (values.ndim - 1,), False)
        )
        return xp.expand_dims(result, axes) if keepdims else result
    raise ValueError(
        f'Invalid norm order {ord!r} for matrices. Use "fro", "nuc", 1, 2, inf or their negatives.'
    )


@accepts_dim
def matrix_norm(
    x: ArrayLike, /, *, keepdims: bool = False, ord: NormOrder | None = "fro", keepdim: bool = False
) -> RealArray:
    """The norm of the matrices in the last two axes."""
    x = operand(x)
    return _matrix_norm(x, ord, as_axes((-2, -1), x.ndim), keepdims)


@accepts_dim
def norm(
    x: ArrayLike,
    /,
    ord: NormOrder | None = None,
    axis: AxisLike = None,
    keepdims: bool = False,
    *,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """NumPy's norm: `vector_norm` over one axis, and `matrix_norm` over two.

    >>> ka.linalg.norm([[3.0, 4.0], [6.0, 8.0]], axis=1).tolist()
    [5.0, 10.0]
    """
    x = operand(x)
    axes = as_axes(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        order = 2 if ord is None else cast(float, ord)  # A name is refused there.
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=order)
    if len(axes) != 2:
        raise ValueError(f"norm takes one axis or two, not axes {axes} of shape {x.shape}.")
    return _matrix_norm(x, ord, axes, keepdims)
