"""Products, diagonals and traces. All run on the device and have gradients."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import SupportsIndex, cast

import numpy as np

from ..._array import ArrayLike, Out, RealArray, fused, needs_grad, record
from ..._core import (
    DTypeLike,
    Order,
    ShapeLike,
    Symbol,
    as_axes,
    as_axis,
    as_ints,
    broadcast_shape,
    functions as fn,
)
from ..creation import as_order, asarray, dtype_on, operand, operands
from ..data_types import Casting
from ..reducing import dtype_for_out
from ..statistical import deliver
from ..ufuncs import VectorProduct
from . import subscripts as _subscripts
from .contraction import Labelled, common_dtype, contract, sum_of_products
from .matrix import matmul

__all__ = [
    "diag",
    "diagonal",
    "dot",
    "einsum",
    "inner",
    "kron",
    "outer",
    "tensordot",
    "trace",
    "vdot",
    "vecdot",
]


def _over_axes(
    name: str, a: RealArray, b: RealArray, left: ShapeLike, right: ShapeLike
) -> RealArray:
    """Sum over axes `left` of `a` paired with axes `right` of `b`."""
    left, right = as_axes(left, a.ndim), as_axes(right, b.ndim)
    if [a.shape[axis] for axis in left] != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"{name}: axes {left} of shape {a.shape} and axes {right} of shape {b.shape} "
            "are summed together, so their lengths must be equal."
        )
    shared = dict(zip(right, left, strict=True))
    first = tuple(range(a.ndim))
    second = tuple(shared.get(axis, a.ndim + axis) for axis in range(b.ndim))
    result = [label for label in (*first, *second) if label not in left]
    return contract([Labelled(a, first), Labelled(b, second)], result, common_dtype(a, b))


def tensordot(
    a: ArrayLike, b: ArrayLike, axes: SupportsIndex | Sequence[ShapeLike] = 2
) -> RealArray:
    """The sum of products over the last `axes` axes of `a` and the first of `b`.

    `axes` may instead be a pair: the axes of `a`, and those of `b` that go with them.
    """
    a, b = operands(a, b)
    if isinstance(axes, (tuple, list, np.ndarray)):
        if len(axes) != 2:
            raise ValueError(f"tensordot: axes is a count or a pair of sequences, not {axes}.")
        return _over_axes("tensordot", a, b, as_ints(axes[0]), as_ints(axes[1]))
    count = operator.index(cast(SupportsIndex, axes))
    if count < 0:
        raise ValueError(f"tensordot: the number of axes cannot be negative, but it is {count}.")
    return _over_axes("tensordot", a, b, tuple(range(-count, 0)), tuple(range(count)))


def dot(a: ArrayLike, b: ArrayLike, out: Out = None) -> RealArray:
    """NumPy's dot: a sum over the last axis of `a` and the second to last, or only, one of `b`."""
    a, b = operands(a, b)
    if not a.ndim or not b.ndim:
        return deliver(_over_axes("dot", a, b, (), ()), out, "dot")
    if a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0]:
        return matmul(a, b, out=out)
    return deliver(_over_axes("dot", a, b, -1, max(b.ndim - 2, 0)), out, "dot")


def inner(a: ArrayLike, b: ArrayLike, /) -> RealArray:
    """The sum of products over the last axes, for every pair of rows."""
    a, b = operands(a, b)
    axes = -1 if a.ndim and b.ndim else ()
    return _over_axes("inner", a, b, axes, axes)


def outer(a: ArrayLike, b: ArrayLike, out: Out = None) -> RealArray:
    """The matrix of every element of `a` times every element of `b`."""
    a, b = operands(a, b)
    return deliver(_over_axes("outer", a.reshape(-1), b.reshape(-1), (), ()), out, "outer")


def vdot(a: ArrayLike, b: ArrayLike, /) -> RealArray:
    """The dot product of the flattened arrays, with `a` conjugated."""
    a, b = operands(a, b)
    if a.size != b.size:
        raise ValueError(f"vdot: shapes {a.shape} and {b.shape} differ in size.")
    axes = tuple(range(a.ndim))
    return sum_of_products(
        a, b.reshape(a.shape), dtype=common_dtype(a, b), conjugated=True, axes=axes
    )


def _vecdot(x1: ArrayLike, x2: ArrayLike, out: Out = None, axis: SupportsIndex = -1) -> RealArray:
    """The dot products of vectors along `axis`, with `x1` conjugated. Other axes broadcast."""
    a, b = (vectors_last(x, axis) for x in operands(x1, x2))
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(
            f"vecdot: shapes {operand(x1).shape} and {operand(x2).shape} differ along axis {axis}."
        )
    last = len(broadcast_shape([a.shape[:-1], b.shape[:-1]], "vecdot"))
    return sum_of_products(a, b, dtype=common_dtype(a, b), conjugated=True, axes=(last,), out=out)


vecdot = VectorProduct._of("vecdot", _vecdot, _vecdot.__doc__)


def vectors_last(x: RealArray, axis: SupportsIndex) -> RealArray:
    """A view with `axis` moved to the end."""
    axis = as_axis(axis, x.ndim)
    return x.transpose([*(a for a in range(x.ndim) if a != axis), axis])


def kron(a: ArrayLike, b: ArrayLike) -> RealArray:
    """The Kronecker product: a block for each element of `a`, holding it times `b`."""
    a, b = operands(a, b)
    ndim = max(a.ndim, b.ndim)
    blocks, block = ((1,) * (ndim - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([n for length in blocks for n in (length, 1)])
    b = b.reshape([n for length in block for n in (1, length)])
    return (a * b).reshape([m * n for m, n in zip(blocks, block, strict=True)])


def einsum(
    *arguments: str | ArrayLike | Sequence[object],  # A list may mix labels with `...`.
    out: Out = None,
    dtype: DTypeLike = None,
    optimize: bool | str | Sequence[object] = True,
    order: Order | None = "K",
    casting: Casting = "safe",
) -> RealArray:
    """Einstein summation, in both of NumPy's forms: `einsum("ij,jk->ik", a, b)`.

    >>> x = ka.asarray([[1, 2], [3, 4]])
    >>> ka.einsum("ij,ij->i", x, x).tolist()
    [5, 25]

    Operands are always contracted in pairs, smallest result first, whatever `optimize` is.
    """
    subscripts, values = _subscripts.split_arguments(arguments)
    arrays = operands(*values)
    inputs, result = _subscripts.parse(subscripts, tuple(x.shape for x in arrays))
    own = common_dtype(*arrays)
    if dtype is None and casting not in ("no", "equiv"):
        own = np.result_type(own, dtype_for_out(arrays[0], None, out) or own)
    dtype = dtype_on(arrays[0]._bank, dtype, own)
    if not all(np.can_cast(x.dtype, dtype, casting) for x in arrays) and (
        casting != "safe" or dtype != own  # A device without float64 has narrowed it.
    ):
        raise TypeError(f"einsum: cannot compute {own} operands in {dtype}. Use astype() first.")
    total = contract(list(map(Labelled, arrays, inputs)), result, dtype)
    if order != "K":
        letter = as_order(order, "einsum", "K", *(x._layout for x in arrays))
        total = asarray(total, order=cast(Order, letter))
    if out is not None and casting == "unsafe":
        total = total.astype(out.dtype, copy=False)
    return deliver(total, out, "einsum")


def diagonal(
    a: ArrayLike, offset: SupportsIndex = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> RealArray:
    """A view of the diagonal `offset` places above the main one, as the last axis."""
    x, offset = operand(a), operator.index(offset)
    if x.ndim < 2:
        raise ValueError(f"A diagonal needs two axes or more, but the shape is {x.shape}.")
    row, column = as_axis(axis1, x.ndim), as_axis(axis2, x.ndim)
    if row == column:
        raise ValueError(f"A diagonal needs two different axes, not {axis1} and {axis2}.")
    layout = x._layout
    down, across = max(-offset, 0), max(offset, 0)
    length = max(0, min(x.shape[row] - down, x.shape[column] - across))
    start = down * layout.strides[row] + across * layout.strides[column] if length else 0
    rest = layout.permuted([axis for axis in range(x.ndim) if axis not in (row, column)])
    step = layout.strides[row] + layout.strides[column]
    view = x._view(rest.with_axes((*rest.shape, length), (*rest.strides, step)), x._offset + start)
    view._partial = True  # Like a slice, it moves without its base.
    return view


def trace(
    a: ArrayLike,
    offset: SupportsIndex = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
    dtype: DTypeLike = None,
    out: Out = None,
) -> RealArray:
    """The sum along a diagonal."""
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


@fused
def _diag(vector: Symbol, k: Symbol, skipped: Symbol) -> Symbol:
    row = fn.position(0)
    return fn.where(fn.position(1) - row == k, vector.at(row - skipped), vector.dtype.type(0))


def diag(v: ArrayLike, k: SupportsIndex = 0) -> RealArray:
    """A square matrix with the vector `v` on diagonal `k`, or that diagonal of the matrix `v`."""
    v, k = operand(v), operator.index(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag takes a vector or a matrix, but the shape is {v.shape}.")
    result = _diag.raw(v, k, max(-k, 0), shape=(len(v) + abs(k),) * 2)
    if needs_grad(v):
        record("diag", result, (v,), lambda grad: (diagonal(grad, k),), second=True)
    return result
