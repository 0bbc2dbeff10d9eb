"""A sparse matrix times a dense one, and its gradients."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from .._array import RealArray, fused_reduce, needs_grad, new_array, no_grad, record, rederived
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
from .._ops import add_at, conjugated, dtype_on, zeros
from .._runtime import dispatch, mixed_places
from ._structure import Structure

Parts = tuple[RealArray, Structure]  # The values, and where they are.


@fused_reduce
def _entry_gradient(row: Symbol, column: Symbol, grad: Symbol, x: Symbol) -> Symbol:
    return fn.over("sum", grad.at(row, fn.position(1)) * fn.conjugate(x.at(column, fn.position(1))))


def _by_entries(
    rows: RealArray, columns: RealArray, count: int, data: RealArray, x: RealArray
) -> RealArray:
    total = zeros((count, x.shape[1]), x.dtype, device=x.device)
    add_at(total, rows, data[:, None] * x[columns])
    return total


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

        own_shape = structure.shape

        def backward(grad: RealArray, *saved: RealArray) -> tuple[RealArray | None, ...]:
            x, data, rows, indices, indptr, values, *places = saved
            for_data = for_x = None
            if needs[0] and needs_grad(data):  # Its transpose is no part of the graph.
                return (
                    *rederived(partial(_by_entries, rows, indices, len(grad)), [data, x], grad),
                )
            if needs[0]:
                where, space = (rows[:, None], indices[:, None]), (len(rows), x.shape[1])
                for_data = _entry_gradient(*where, grad, x, axes=(1,), shape=space)
            if needs[1]:
                flipped = conjugated(values), Structure(places[0], places[1], shape)
                for_x = product(
                    flipped, grad, lambda: (conjugated(data), Structure(indices, indptr, own_shape))
                )
            return for_data, for_x

        saved = x if needs[0] else None, data, rows, *structure[:2], values, *flipped[:2]
        record("sparse matmul", result, (data, x), backward, saved, True)
    return result != 0 if dtype == BOOL else result.astype(dtype, copy=False)
