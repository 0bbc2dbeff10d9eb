"""Arrays of a given shape that hold one value, or a diagonal of ones."""

from __future__ import annotations

import operator
from typing import SupportsIndex

import numpy as np

from ..._array import NUMBER_TYPES, ArrayLike, RealArray, flat_as_vector, fused, new_array, ops
from ..._core import (
    DType,
    DTypeLike,
    LiveNumber,
    Order,
    ShapeLike,
    Symbol,
    as_dtype,
    as_shape,
    axis_order,
    dense_layout,
    fill_of,
    functions as fn,
    layout_like,
)
from ..._runtime import dispatch
from ...banks import DeviceLike, find_bank
from .conversion import asarray, dtype_on, operand
from .orders import as_order, axes_in, device_for, new_axes


def empty(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: Order | None = "C",
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array whose values are whatever its memory held."""
    bank, shape = find_bank(device if like is None else device_for(device, like)), as_shape(shape)
    axes = None if order == "C" else new_axes(order, "A new array", len(shape))
    result = new_array(bank, dense_layout(dtype_on(bank, dtype), shape, axes))
    return result.requires_grad_() if requires_grad else result


def full(
    shape: ShapeLike,
    fill_value: ArrayLike,
    dtype: DTypeLike = None,
    order: Order | None = "C",
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array with one value everywhere."""
    if like is not None:
        device = device_for(device, like)
    typed = type(fill_value) is float or (dtype is not None and type(fill_value) in NUMBER_TYPES)
    if typed and order == "C":
        bank = find_bank(device)
        layout = dense_layout(dtype_on(bank, dtype), as_shape(shape))
        return _filled(new_array(bank, layout), fill_value, requires_grad)
    fill_value = flat_as_vector(fill_value)
    if isinstance(fill_value, RealArray):
        device, own = device or fill_value.device, fill_value.dtype
    else:
        asked = None if dtype is None else dtype_on(find_bank(device), dtype)
        own = as_dtype(np.asarray(fill_value, asked).dtype)
    result = empty(shape, dtype_on(find_bank(device), dtype, own), order, device=device)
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
    order: Order | None = "C",
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array of zeros.

    >>> ka.zeros((2, 3), ka.int32).tolist()
    [[0, 0, 0], [0, 0, 0]]
    """
    return full(shape, 0.0, dtype, order, device=device, like=like, requires_grad=requires_grad)


def ones(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    order: Order | None = "C",
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
    requires_grad: bool = False,
) -> RealArray:
    """An array of ones."""
    return full(shape, 1.0, dtype, order, device=device, like=like, requires_grad=requires_grad)


def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike = None,
    order: Order | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Like `empty`, with the shape, memory order, dtype and device of `prototype`."""
    x = operand(prototype)
    bank = x._bank if device is None else find_bank(device)
    own = dtype is None and device is None
    dtype = x._layout.dtype if own else dtype_on(bank, x.dtype if dtype is None else dtype)
    layout = layout_like(x._layout, dtype)
    if order != "K" or shape is not None:
        shape = x.shape if shape is None else as_shape(shape)
        axes = axes_in(as_order(order, "A new array", "K", x._layout), len(shape))
        if axes is None and len(shape) == x.ndim:
            axes = axis_order(x.shape, [layout.strides])
        layout = dense_layout(dtype, shape, axes)
    result = new_array(bank, layout)
    return result.requires_grad_() if requires_grad else result


def full_like(
    a: ArrayLike,
    fill_value: ArrayLike | LiveNumber,
    dtype: DTypeLike = None,
    order: Order | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Like `full`, with the shape, memory order, dtype and device of `a`."""
    return _filled(
        empty_like(a, dtype, order, subok, shape, device=device), fill_value, requires_grad
    )


def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: Order | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Zeros with the shape, memory order, dtype and device of `a`."""
    return full_like(a, 0, dtype, order, subok, shape, device=device, requires_grad=requires_grad)


def ones_like(
    a: ArrayLike,
    dtype: DTypeLike = None,
    order: Order | None = "K",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
    requires_grad: bool = False,
) -> RealArray:
    """Ones with the shape, memory order, dtype and device of `a`."""
    return full_like(a, 1, dtype, order, subok, shape, device=device, requires_grad=requires_grad)


@fused
def _eye(k: Symbol, *, dtype: DType) -> Symbol:
    return (fn.position(1) - fn.position(0) == k).astype(dtype)


def eye(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike = None,
    order: Order | None = "C",
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """`N` rows and `M` columns, with ones on the diagonal `k` places above the main one."""
    bank = find_bank(device_for(device, like))
    shape, axes = as_shape((N, N if M is None else M)), new_axes(order, "eye", 2)
    k = max(-shape[0], min(operator.index(k), shape[1]))
    return _eye(k, dtype=dtype_on(bank, dtype), shape=shape, order=axes, bank=bank)


def identity(
    n: SupportsIndex,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """The identity matrix with `n` rows."""
    return eye(n, dtype=dtype, device=device, like=like)
