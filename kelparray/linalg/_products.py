"""The standard's products, diagonals and traces, which work on the last axes."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from .. import _ops as xp
from .._array import ArrayLike, Out, RealArray, accepts_dim, fused, needs_grad, record
from .._core import DTypeLike, Symbol, as_axis, broadcast_shape
from .._ops import deliver, operand, operands, vectors_last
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
            record("matrix_power", result, (x,), lambda grad: (xp.zeros_like(grad),), second=True)
        return result
    result = x
    for bit in f"{n:b}"[1:]:
        result = result @ result
        if bit == "1":
            result = result @ x
    return x.copy() if result is x else result


def multi_dot(arrays: Sequence[ArrayLike], *, out: Out = None) -> RealArray:
    """The product of matrices, in the order that takes least work. The ends may be vectors."""
    chain = operands(*arrays)
    if len(chain) < 2:
        raise ValueError(f"multi_dot takes at least two arrays, not {len(chain)}.")
    if len(chain) == 2:
        return xp.dot(chain[0], chain[1], out=out)
    if any(x.ndim != 2 for x in chain[1:-1]) or {chain[0].ndim, chain[-1].ndim} - {1, 2}:
        raise np.linalg.LinAlgError(
            f"multi_dot: shapes {[x.shape for x in chain]} are not matrices."
        )
    lengths = [math.prod(chain[0].shape[:-1]), *map(len, chain[1:]), math.prod(chain[-1].shape[1:])]

    @functools.cache
    def best(first: int, stop: int) -> tuple[int, int]:
        """The least multiplications for a part of the chain, and where to cut it."""
        ends = lengths[first] * lengths[stop]
        cuts = range(first + 1, stop)
        costs = ((best(first, k)[0] + best(k, stop)[0] + ends * lengths[k], k) for k in cuts)
        return min(costs, default=(0, first))

    def product(first: int, stop: int) -> RealArray:
        cut = best(first, stop)[1]
        return chain[first] if cut == first else product(first, cut) @ product(cut, stop)

    return deliver(product(0, len(chain)), out, "multi_dot")
