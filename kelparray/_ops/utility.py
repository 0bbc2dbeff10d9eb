"""Tests on whole arrays, and differences. In this module `all` and `any` are the array ones."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy as np

from .._array import NUMBER_TYPES, ArrayLike, Fused, FusedReduce, Out, RealArray, accepts_dim
from .._core import (
    BOOL,
    AxisLike,
    Symbol,
    as_axis,
    broadcast_shape,
    computed_as,
    functions as fn,
    is_widened,
)
from .creation import full, operand, placed
from .elementwise import KERNELS
from .joining import join, together
from .manipulation import along, broadcast_to
from .reducing import deliver, masked, reduced_axes, reduced_shape

__all__ = ["all", "allclose", "any", "array_equal", "diff", "isclose"]

_all = FusedReduce(lambda x: fn.over("min", x.astype(BOOL)), "all")
_any = FusedReduce(lambda x: fn.over("max", x.astype(BOOL)), "any")


def _truth(
    kernel: Fused, x: RealArray, axis: AxisLike, out: Out, keepdims: bool, where: ArrayLike
) -> RealArray:
    axes, x = reduced_axes(axis, x.ndim), masked(x, where, kernel is _all, kernel.name)
    if x.size:
        return kernel(x, axes=axes, keepdims=keepdims, out=out)
    shape = reduced_shape(x.shape, axes, keepdims)
    return deliver(full(shape, kernel is _all, device=x.device), out, kernel.name)


@accepts_dim
def all(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """Whether every element over the given axes is nonzero."""
    return _truth(_all, operand(a), axis, out, keepdims, where)


@accepts_dim
def any(
    a: ArrayLike,
    axis: AxisLike = None,
    out: Out = None,
    keepdims: bool = False,
    *,
    where: ArrayLike = True,
    dim: AxisLike = None,
    keepdim: bool = False,
) -> RealArray:
    """Whether some element over the given axes is nonzero."""
    return _truth(_any, operand(a), axis, out, keepdims, where)


@accepts_dim
def diff(
    a: ArrayLike,
    n: SupportsIndex = 1,
    axis: SupportsIndex = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The differences between neighbours along an axis, taken `n` times."""
    x, n = operand(a), operator.index(n)
    if n < 0:
        raise ValueError(f"diff: the order cannot be negative, but it is {n}.")
    if not x.ndim:
        raise ValueError("diff needs one axis or more, but the array is 0-d.")
    axis = as_axis(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = together("diff", [part for part in (prepend, x, append) if part is not None])
        x = join("diff", [part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    kernel = KERNELS["not_equal" if x.dtype == BOOL else "subtract"]
    for _ in range(min(n, x.shape[axis])):
        x = kernel(along(x, axis, 1, None), along(x, axis, 0, -1))
    return x


def _close(a: Symbol, b: Symbol, rtol: Symbol, atol: Symbol, *, equal_nan: bool) -> Symbol:
    dtype = computed_as(np.result_type(*(v.weak(0) if v.weak else v.dtype for v in (a, b)), 1.0))
    # A Python number is first rounded as the array's elements were.
    a, b = (v.astype(w.dtype) if v.weak and is_widened(w.dtype) else v for v, w in ((a, b), (b, a)))
    a, b = a.astype(dtype), b.astype(dtype)
    close = ((abs(a - b) <= atol + rtol * abs(b)) & fn.isfinite(b)) | (a == b)
    return close | (fn.isnan(a) & fn.isnan(b)) if equal_nan else close


def _same(a: Symbol, b: Symbol, *, equal_nan: bool) -> Symbol:
    return (a == b) | (fn.isnan(a) & fn.isnan(b)) if equal_nan else a == b


_isclose = Fused(_close, "isclose")
_allclose = FusedReduce(lambda *args, **kw: fn.over("min", _close(*args, **kw)), "allclose")
_array_equal = FusedReduce(lambda *args, **kw: fn.over("min", _same(*args, **kw)), "array_equal")


def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> RealArray:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, element by element."""
    return _isclose(a, b, rtol, atol, equal_nan=bool(equal_nan))


def _everywhere(kernel: Fused, *args: ArrayLike, equal_nan: bool) -> bool:
    values = [v if type(v) in NUMBER_TYPES else operand(v) for v in placed(args)]
    shape = broadcast_shape([getattr(v, "shape", ()) for v in values], kernel.name)
    axes = tuple(range(len(shape)))
    return 0 in shape or bool(kernel(*values, axes=axes, equal_nan=bool(equal_nan)))


def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere. It reads the answer, to give a Python bool."""
    return _everywhere(_allclose, a, b, rtol, atol, equal_nan=equal_nan)


def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> bool:
    """Whether shapes and elements are equal. It reads the answer, to give a Python bool."""
    a, b = together("array_equal", (a1, a2))
    return a.shape == b.shape and _everywhere(_array_equal, a, b, equal_nan=equal_nan)
