"""The matrix product."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from ..._array import ArrayLike, Out, RealArray, needs_grad, new_array, record, still_needed
from ..._core import (
    BOOL,
    INT32,
    Converting,
    DType,
    Layout,
    Matmul,
    broadcast_shape,
    called_through,
    dense_layout,
    is_complex,
    reshaped,
    state,
)
from ..._runtime import dispatch
from ..creation import dtype_on, operands
from ..statistical import deliver
from ..ufuncs import Product
from .precision import as_saved, autocast_dtype, finished, mixable

__all__ = ["matmul", "matvec", "vecmat"]

# A product that the user wrote comes through these. The library's own keep their precision.
_AUTOCAST_CALLERS = "_ops/products/matrix", "_ops/ufuncs", "_array", "_habits", "_interop"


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
    dtype = a.dtype
    if state.autocast is not None and out is None and called_through(*_AUTOCAST_CALLERS):
        dtype = autocast_dtype(a, b) or np.result_type(a.dtype, b.dtype)
    elif dtype != b.dtype:
        dtype = np.result_type(a.dtype, b.dtype)
    if a.dtype != b.dtype and not mixable(a.dtype, b.dtype):
        dtype = dtype_on(a._bank, None, dtype)
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    if dtype == BOOL:
        return deliver(_matmul(a.astype(INT32), b.astype(INT32)) != 0, out, "matmul")
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    result = product(left, right, dtype=dtype)
    result = result.squeeze(-2) if a.ndim == 1 else result
    return deliver(result.squeeze(-1) if b.ndim == 1 else result, out, "matmul")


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


@lru_cache(maxsize=256)
def product_operation(a: DType, b: DType, out: DType, addend: DType | None) -> Matmul | Converting:
    """The operation for `a @ b + addend`."""
    return finished(Matmul(()), a, b, out, addend)


@lru_cache(maxsize=4096)
def _result_layout(a: Layout, b: Layout, column_major: bool, dtype: DType) -> Layout:
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]], "matmul")
    order = (*range(len(batch)), len(batch) + 1, len(batch)) if column_major else None
    return dense_layout(dtype, (*batch, a.shape[-2], b.shape[-1]), order)


def _is_column_major(layout: Layout) -> bool:
    return min(layout.shape[-2:]) > 1 and abs(layout.strides[-2]) < abs(layout.strides[-1])


def product(
    a: RealArray,
    b: RealArray,
    bias: RealArray | None = None,
    column_major: bool = False,
    dtype: DType | None = None,
) -> RealArray:
    """`a @ b + bias` in one launch, for stacks of matrices whose shapes fit.

    They have the result's `dtype`, which is `a`'s by default, or else all are `mixable`.
    """
    dtype = a.dtype if dtype is None else dtype
    if a.ndim > 2 and b.ndim == 2 and a.size and (bias is None or bias.ndim < 2):
        rows = (a.size // a.shape[-1], a.shape[-1])
        # One tall product is faster than many, and so is its gradient for `b`.
        if needs_grad(b) or reshaped(a._layout, rows) is not None:
            return product(a.reshape(rows), b, bias, False, dtype).reshape(
                *a.shape[:-1], b.shape[-1]
            )
    inputs = (a, b) if bias is None else (a, b, bias)
    result = new_array(a._bank, _result_layout(a._layout, b._layout, column_major, dtype))
    op = product_operation(a.dtype, b.dtype, dtype, None if bias is None else bias.dtype)
    dispatch(op, inputs, (result,), (), "matmul")
    if needs := needs_grad(*inputs):
        # Each gradient is laid out as its operand is, so a transposed weight needs no copy.
        of_a, of_b = ((_is_column_major(x._layout), x.dtype) for x in (a, b))

        def backward(grad: RealArray, a: RealArray, b: RealArray) -> tuple[RealArray | None, ...]:
            wanted = still_needed(needs)
            return (
                product(grad, adjoint(b), None, *of_a) if wanted[0] else None,
                product(adjoint(a), grad, None, *of_b) if wanted[1] else None,
                grad,
            )

        saved = as_saved(a, dtype) if needs[1] else None, as_saved(b, dtype) if needs[0] else None
        record("matmul", result, inputs, backward, saved, True, (0, 1))
    return result


def conjugated(x: RealArray) -> RealArray:
    """The complex conjugates. A real array is its own, and is not copied."""
    return x.conj() if is_complex(x.dtype) else x


def adjoint(x: RealArray) -> RealArray:
    """The conjugate transposes. For real matrices it is a view."""
    return conjugated(x).mT
