"""The standard's products, diagonals and traces, which work on the last axes."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, RealArray, accepts_dim, fused, needs_grad, record
from .._core import DTypeLike, Symbol, as_axis, broadcast_shape
from .._ops import operand, vectors_last
from ._solvers import inv


@fused
def _cross(a: Symbol, b: Symbol, c: Symbol, d: Symbol) -> Symbol:
    return a * b - c * d


@accepts_dim
def cross(
    x1: ArrayLike, x2: ArrayLike, /, *, axis: SupportsIndex = -1, dim: SupportsIndex | None = None
) -> RealArray:
    """The cross products of vectors of length 3 along `axis`. Other axes broadcast."""
    x1, x2 = operand(x1), operand(x2)
    a, b = vectors_last(x1, axis), vectors_last(x2, axis)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(
            f"cross: shapes {x1.shape} and {x2.shape} must both have length 3 along axis {axis}."
        )
    ndim = len(broadcast_shape([a.shape, b.shape], "cross"))
    parts = [
        _cross(a[..., i], b[..., j], a[..., j], b[..., i]) for i, j in ((1, 2), (2, 0), (0, 1))
    ]
    return xp.stack(parts, axis=as_axis(axis, ndim))


def diagonal(x: ArrayLike, /, *, offset: SupportsIndex = 0) -> RealArray:
    """A view of a diagonal of the matrices in the last two axes."""
    return xp.diagonal(x, offset, -2, -1)


def trace(x: ArrayLike, /, *, offset: SupportsIndex = 0, dtype: DTypeLike = None) -> RealArray:
    """The sum along a diagonal of the matrices in the last two axes."""
    return xp.trace(x, offset, -2, -1, dtype)


def outer(x1: ArrayLike, x2: ArrayLike, /) -> RealArray:
    """The matrix of every element of the vector `x1` times every element of the vector `x2`."""
    a, b = operand(x1), operand(x2)
    if a.ndim != 1 or b.ndim != 1:
        raise ValueError(f"outer takes two vectors, but the shapes are {a.shape} and {b.shape}.")
    return xp.outer(a, b)


def matrix_power(x: ArrayLike, n: SupportsIndex, /) -> RealArray:
    """Square matrices to an integer power. A negative power inverts them first."""
    x, n = operand(x), operator.index(n)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise np.linalg.LinAlgError(f"matrix_power: shape {x.shape} is not of square matrices.")
    if n < 0:
        x, n = inv(x), -n
    if n == 0:
        identity = xp.eye(x.shape[-1], dtype=x.dtype, device=x.device)
        result = xp.broadcast_to(identity, x.shape).copy()
        if needs_grad(x):
            record("matrix_power", result, (x,), lambda grad: (xp.zeros_like(grad),))
        return result
    result = x
    for bit in f"{n:b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ x
    return x.copy() if result is x else result
