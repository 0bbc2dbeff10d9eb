"""A sparse matrix times a dense one, and its gradients."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .._array import RealArray, fused_reduce, needs_grad, new_array, no_grad, record
from .._core import (
    BOOL,
    INT32,
    SparseProduct,
    Symbol,
    computed_as,
    dense_layout,
    functions as fn,
    is_whole,
)
from .._ops import dtype_on
from .._runtime import dispatch, mixed_places
from ._structure import Structure

Parts = tuple[RealArray, Structure]  # The values, and where they are.


@fused_reduce
def _entry_gradient(row: Symbol, column: Symbol, grad: Symbol, x: Symbol) -> Symbol:
    return fn.over("sum", grad.at(row, fn.position(1)) * x.at(column, fn.position(1)))


def product(matrix: Parts, x: RealArray, transpose: Callable[[], Parts]) -> RealArray:
    """The product with a vector or a matrix that fits. Its gradient needs the `transpose`."""
    data, structure = matrix
    if x.ndim == 1:
        return product(matrix, x[:, None], transpose)[:, 0]
    if x._bank is not data._bank:
        raise mixed_places("matmul", [str(data.device), str(x.device)])
    dtype = dtype_on(x._bank, None, np.result_type(data.dtype, x.dtype))
    wide = INT32 if is_whole(dtype) and dtype.itemsize < 4 else computed_as(dtype)
    data, x = (y.astype(wide, copy=False) for y in (data, x))
    result = new_array(x._bank, dense_layout(wide, (structure.shape[0], x.shape[1])))
    if data.size:
        inputs = structure.indptr, structure.indices, data, x
        dispatch(SparseProduct(), inputs, (result,), (), "sparse matmul")
    else:
        result.fill(0)
    if needs := needs_grad(data, x):
        with no_grad():
            values, flipped = transpose() if needs[1] else (None, structure)
        rows, shape = structure.rows() if needs[0] else None, flipped.shape

        def backward(grad: RealArray, *saved: RealArray) -> tuple[RealArray | None, ...]:
            x, rows, columns, values, indices, indptr = saved
            for_data = for_x = None
            if needs[0]:
                places, space = (rows[:, None], columns[:, None]), (len(rows), x.shape[1])
                for_data = _entry_gradient(*places, grad, x, axes=(1,), shape=space)
            if needs[1]:
                for_x = product((values, Structure(indices, indptr, shape)), grad, transpose)
            return for_data, for_x

        saved = x if needs[0] else None, rows, structure.indices, values, *flipped[:2]
        record("sparse matmul", result, (data, x), backward, saved)
    return result != 0 if dtype == BOOL else result.astype(dtype, copy=False)
