"""Arrays of a given shape that hold one value, or a diagonal of ones."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy as np

from ..._array import NUMBER_TYPES, ArrayLike, RealArray, fused, new_array, ops
from ..._core import (
    DType,
    DTypeLike,
    LiveNumber,
    ShapeLike,
    Symbol,
    as_dtype,
    as_shape,
    dense_layout,
    fill_of,
    functions as fn,
    layout_like,
)
from ..._runtime import dispatch
from ...banks import DeviceLike, find_bank
from .conversion import asarray, dtype_on, operand


def empty(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array whose values are whatever its memory held."""
    bank = find_bank(device)
    result = new_array(bank, dense_layout(dtype_on(bank, dtype), as_shape(shape)))
    return result.requires_grad_() if requires_grad else result


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array with one value everywhere."""
    if type(fill_value) in NUMBER_TYPES and (dtype is not None or type(fill_value) is float):
        bank = find_bank(device)
        layout = dense_layout(dtype_on(bank, dtype), as_shape(shape))
        return _filled(new_array(bank, layout), fill_value, requires_grad)
    if isinstance(fill_value, RealArray):
        device, own = device or fill_value.device, fill_value.dtype
    else:
        asked = None if dtype is None else dtype_on(find_bank(device), dtype)
        own = as_dtype(np.asarray(fill_value, asked).dtype)
    result = empty(shape, dtype_on(find_bank(device), dtype, own), device=device)
    if isinstance(fill_value, RealArray):
        fill_value = fill_value.to_device(result.device)
    return _filled(result, fill_value, requires_grad)


def _filled(result: RealArray, value: ArrayLike | LiveNumber, requires_grad: bool) -> RealArray:
    """`result` holding `value`, which is uploaded if it is a list or a NumPy array."""
    dtype = result._layout.dtype
    if type(value) in NUMBER_TYPES:
        dispatch(fill_of(dtype), (), (result,), (np.asarray(value, dtype)[()],), "assign")
    elif isinstance(value, (RealArray, LiveNumber)):
        ops.set_item(result, ..., value)
    else:
        ops.set_item(result, ..., asarray(value, dtype, device=result.device))
    return result.requires_grad_() if requires_grad else result


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array of zeros.

    >>> ka.zeros((2, 3), ka.int32).tolist()
    [[0, 0, 0], [0, 0, 0]]
    """
    return full(shape, 0.0, dtype, device=device, requires_grad=requires_grad)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array of ones."""
    return full(shape, 1.0, dtype, device=device, requires_grad=requires_grad)


def empty_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Like `empty`, with the shape, memory order, dtype and device of `x`."""
    x = operand(x)
    bank = x._bank if device is None else find_bank(device)
    own = dtype is None and device is None
    dtype = x._layout.dtype if own else dtype_on(bank, x.dtype if dtype is None else dtype)
    result = new_array(bank, layout_like(x._layout, dtype))
    return result.requires_grad_() if requires_grad else result


def full_like(
    x: ArrayLike,
    /,
    fill_value: ArrayLike | LiveNumber,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Like `full`, with the shape, memory order, dtype and device of `x`."""
    return _filled(empty_like(x, dtype, device=device), fill_value, requires_grad)


def zeros_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Zeros with the shape, memory order, dtype and device of `x`."""
    return full_like(x, 0, dtype, device=device, requires_grad=requires_grad)


def ones_like(
    x: ArrayLike,
    /,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Ones with the shape, memory order, dtype and device of `x`."""
    return full_like(x, 1, dtype, device=device, requires_grad=requires_grad)


@fused
def _eye(k: Symbol, *, dtype: DType) -> Symbol:
    return (fn.position(1) - fn.position(0) == k).astype(dtype)


def eye(
    n_rows: SupportsIndex,
    n_cols: SupportsIndex | None = None,
    /,
    k: SupportsIndex = 0,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """Ones on the diagonal `k` places above the main one, and zeros elsewhere."""
    bank = find_bank(device)
    shape = as_shape((n_rows, n_rows if n_cols is None else n_cols))
    k = max(-shape[0], min(operator.index(k), shape[1]))
    return _eye(k, dtype=dtype_on(bank, dtype), shape=shape, bank=bank)


def identity(
    n: SupportsIndex, /, dtype: DTypeLike = None, *, device: DeviceLike = None
) -> RealArray:
    """The identity matrix with `n` rows."""
    return eye(n, dtype=dtype, device=device)
