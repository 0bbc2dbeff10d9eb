"""The matrix product."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..._array import ArrayLike, Out, RealArray, needs_grad, new_array, record, still_needed
from ..._core import (
    BOOL,
    INT32,
    DType,
    Layout,
    Matmul,
    broadcast_shape,
    dense_layout,
    input_of,
    is_complex,
    reshaped,
    result_of,
    symbol,
)
from ..._runtime import dispatch
from ..creation import dtype_on, operands
from ..statistical import deliver
from ..ufuncs import Product

__all__ = ["matmul", "matvec", "vecmat"]


def _matmul(x1: ArrayLike, x2: ArrayLike, out: Out = None) -> RealArray:
    """The matrix product. Leading axes broadcast, and a vector counts as a row or a column.

    >>> ka.matmul(ka.ones((5, 2, 3)), ka.ones((3, 4))).shape
    (5, 2, 4)
    """
    a, b = (x1, x2) if type(x1) is RealArray and type(x2) is RealArray else operands(x1, x2)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(
            f"matmul: shapes {a.shape} and {b.shape} do not fit. The left operand's last length "
            "must equal the right one's second to last, or its only one."
        )
    if isinstance(out, RealArray) and needs_grad(a, b):  # `h @= w` overwrites what backward needs.
        a, b = (x.copy("K") if x._storage is out._storage else x for x in (a, b))
    if a.dtype != b.dtype:
        dtype = dtype_on(a._bank, None, np.result_type(a.dtype, b.dtype))
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if a.dtype == BOOL:
        return deliver(_matmul(a.astype(INT32), b.astype(INT32)) != 0, out, "matmul")
    if b.ndim == 1:
        result = _matmul(a, b[:, None]).squeeze(-1)
    elif a.ndim == 1:
        result = product(a[None], b).squeeze(-2)
    else:
        result = product(a, b)
    return deliver(result, out, "matmul")


def _matvec(x1: ArrayLike, x2: ArrayLike, out: Out = None) -> RealArray:
    """Each matrix in the last two axes of `x1` times each vector in the last axis of `x2`."""
    matrix, vector = operands(x1, x2)
    _check_fit("matvec", matrix, vector, -1)
    return deliver(_matmul(matrix, vector[..., None]).squeeze(-1), out, "matvec")


def _vecmat(x1: ArrayLike, x2: ArrayLike, out: Out = None) -> RealArray:
    """The conjugate of each vector in `x1` times each matrix in `x2`."""
    vector, matrix = operands(x1, x2)
    _check_fit("vecmat", matrix, vector, -2)
    return deliver(_matmul(conjugated(vector)[..., None, :], matrix).squeeze(-2), out, "vecmat")


def _check_fit(name: str, matrix: RealArray, vector: RealArray, axis: int) -> None:
    if matrix.ndim < 2 or not vector.ndim or matrix.shape[axis] != vector.shape[-1]:
        raise ValueError(
            f"{name}: matrices of shape {matrix.shape} do not fit vectors of shape {vector.shape}."
        )


matmul = Product._of("matmul", _matmul, _matmul.__doc__)
matvec = Product._of("matvec", _matvec, _matvec.__doc__)
vecmat = Product._of("vecmat", _vecmat, _vecmat.__doc__)


@lru_cache(maxsize=64)
def _operation(dtype: DType, with_bias: bool) -> Matmul:
    result = symbol(result_of(0, dtype))
    return Matmul(((result + symbol(input_of(2, dtype)) if with_bias else result).expr,))


@lru_cache(maxsize=4096)
def _result_layout(a: Layout, b: Layout, column_major: bool) -> Layout:
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]], "matmul")
    order = (*range(len(batch)), len(batch) + 1, len(batch)) if column_major else None
    return dense_layout(a.dtype, (*batch, a.shape[-2], b.shape[-1]), order)


def _is_column_major(layout: Layout) -> bool:
    return min(layout.shape[-2:]) > 1 and abs(layout.strides[-2]) < abs(layout.strides[-1])


def product(
    a: RealArray, b: RealArray, bias: RealArray | None = None, column_major: bool = False
) -> RealArray:
    """`a @ b + bias` in one launch, for stacks of matrices of one dtype whose shapes fit."""
    if a.ndim > 2 and b.ndim == 2 and a.size and (bias is None or bias.ndim < 2):
        rows = (a.size // a.shape[-1], a.shape[-1])
        # One tall product is faster than many, and so is its gradient for `b`.
        if needs_grad(b) or reshaped(a._layout, rows) is not None:
            return product(a.reshape(rows), b, bias).reshape(*a.shape[:-1], b.shape[-1])
    inputs = (a, b) if bias is None else (a, b, bias)
    result = new_array(a._bank, _result_layout(a._layout, b._layout, column_major))
    dispatch(_operation(a.dtype, bias is not None), inputs, (result,), (), "matmul")
    if needs := needs_grad(*inputs):
        # Each gradient is laid out as its operand is, so a transposed weight needs no copy.
        orders = _is_column_major(a._layout), _is_column_major(b._layout)

        def backward(grad: RealArray, a: RealArray, b: RealArray) -> tuple[RealArray | None, ...]:
            wanted = still_needed(needs)
            return (
                product(grad, adjoint(b), None, orders[0]) if wanted[0] else None,
                product(adjoint(a), grad, None, orders[1]) if wanted[1] else None,
                grad,
            )

        saved = a if needs[1] else None, b if needs[0] else None
        record("matmul", result, inputs, backward, saved, True)
    return result


def conjugated(x: RealArray) -> RealArray:
    """The complex conjugates. A real array is its own, and is not copied."""
    return x.conj() if is_complex(x.dtype) else x


def adjoint(x: RealArray) -> RealArray:
    """The conjugate transposes. For real matrices it is a view."""
    return conjugated(x).mT
