"""What the layers have in common: argument checks, and views that stay out of the graph."""

from __future__ import annotations

import math
import numbers
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from .._array import ArrayLike, RealArray, fused, fused_reduce
from .._core import (
    INT64,
    DType,
    Layout,
    ResidencyError,
    Shape,
    Symbol,
    axis_order,
    computed_as,
    functions as fn,
    is_float,
    reshaped,
    state,
)
from .._ops import autocast_dtype, operand

Integer: TypeAlias = int | np.integer
Sizes: TypeAlias = Integer | Sequence[Integer]  # One for all spatial axes, or one for each.

CHANNELS_LAST = (0, 2, 3, 1)
_SPATIAL_AXES = {1: "length", 2: "height, width", 3: "depth, height, width"}


def float_input(name: str, x: ArrayLike) -> RealArray:
    """`x` as an array, which must hold floats."""
    x = operand(x)
    if not is_float(x._layout.dtype):
        raise TypeError(
            f"{name}: the input is {x.dtype}, but floats are needed. "
            "Convert it with .astype(ka.float32)."
        )
    return x


def loss_input(name: str, x: ArrayLike) -> RealArray:
    """`float_input` for a loss, which under `autocast` is float32."""
    x = float_input(name, x)
    return x if state.autocast is None else widened(x)


def check_matching(name: str, x: RealArray, *others: RealArray | None) -> None:
    """Raise unless the layer's own arrays have the device of its input, and a dtype to suit."""
    dtype, bank = x._layout.dtype, x._storage.buffer.bank
    for other in others:
        if other is None:
            continue
        if other._layout.dtype != dtype and autocast_dtype(x, other) is None:
            raise TypeError(
                f"{name}: the input is {dtype} but the parameters are {other.dtype}. "
                f"Convert the input with .astype(ka.{other.dtype})."
            )
        if other._storage.buffer.bank is not bank:
            raise ResidencyError(
                f"{name}: the input is on {x.device} but the parameters are on {other.device}. "
                "Move the input or the model with .to_gpu() or .to_cpu()."
            )


def optional(x: ArrayLike | None) -> RealArray | None:
    """An argument that may be left out, as an array."""
    return None if x is None else operand(x)


def check_shape(name: str, label: str, x: RealArray | None, shape: Shape) -> None:
    """Raise unless `x` is None or has exactly this shape."""
    if x is not None and x._layout.shape != shape:
        raise ValueError(f"{name}: {label} must have shape {shape}, not {x.shape}.")


def check_spatial(name: str, x: RealArray, axes: int) -> None:
    """Raise unless `x` has channels and then `axes` spatial axes, with or without a batch axis."""
    if x.ndim not in (axes + 1, axes + 2) or 0 in x.shape[-axes - 1 :]:
        raise ValueError(
            f"{name}: the input must have shape (batch, channels, {_SPATIAL_AXES[axes]}) or "
            f"(channels, {_SPATIAL_AXES[axes]}), with only the batch ever empty, not {x.shape}."
        )


def count_of(name: str, label: str, value: object, least: int = 1) -> int:
    """An integer argument, checked."""
    if not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}: {label} must be an integer, not {value!r}.")
    if operator.index(value) < least:
        raise ValueError(f"{name}: {label} must be at least {least}, not {value}.")
    return int(value)


def per_axis(name: str, label: str, value: object, axes: int, least: int = 1) -> Shape:
    """One integer for all spatial axes, or one for each, as a tuple."""
    if type(value) is int and value >= least:
        return (value,) * axes
    values = tuple(value) if isinstance(value, (tuple, list)) else (value,)
    if len(values) not in (1, axes):
        raise ValueError(f"{name}: {label} must be one integer or {axes}, not {value!r}.")
    if not all(type(v) is int and v >= least for v in values):
        values = tuple(count_of(name, label, v, least) for v in values)
    return values * (axes // len(values))


def probability(name: str, label: str, value: float) -> float:
    """A number from 0 to 1, checked."""
    if not 0 <= value <= 1:
        raise ValueError(f"{name}: {label} must be between 0 and 1, not {value}.")
    return float(value)


def wide(x: Symbol) -> Symbol:
    """A Symbol in the dtype that arithmetic on it is carried out in."""
    return x.astype(computed_as(x.dtype))


def checked_row(index: Symbol, rows: Symbol) -> Symbol:
    """An embedding's index, which must be in range."""
    index = index.astype(INT64)
    message = "embedding: an index is negative, or not less than the number of rows."
    return fn.checked(index, (index >= 0) & (index < rows), message)


def widened(x: RealArray) -> RealArray:
    """An array in the dtype that arithmetic on it is carried out in."""
    return x.astype(computed_as(x.dtype), copy=False)


def may_overwrite(x: RealArray) -> bool:
    """Whether an in-place operation can make `x` its own result: it is neither view nor leaf."""
    return x._base is None and not x.is_leaf


def written_back(x: RealArray, result: RealArray) -> RealArray:
    """`x` holding the result. Assignment keeps a view's base right, and refuses a leaf."""
    if result is not x:
        x[...] = result
    return x


# An operation with a hand-written gradient records one node. These views add none of their own.


def bare(x: RealArray, layout: Layout | None = None) -> RealArray:
    """The memory of `x`, under another layout if one is given, outside the graph."""
    return RealArray(x._storage, layout or x._layout, x._offset)


@lru_cache(maxsize=4096)
def _permuted(layout: Layout, axes: Shape) -> Layout:
    return layout.permuted(axes)


def bare_permuted(x: RealArray, axes: Shape) -> RealArray:
    """`x` with its axes in the given order, outside the graph."""
    return RealArray(x._storage, _permuted(x._layout, axes), x._offset)


def bare_reshaped(x: RealArray, shape: Shape) -> RealArray:
    """`x` under another shape, outside the graph. It is a copy only where it must be."""
    layout = reshaped(x._layout, shape)
    if layout is None:
        return bare_reshaped(copied.raw(x, order=tuple(range(x.ndim))), shape)
    return RealArray(x._storage, layout, x._offset)


@lru_cache(maxsize=4096)
def _rows_of(layout: Layout) -> Layout | None:
    shape = layout.shape
    return layout if len(shape) == 2 else reshaped(layout, (math.prod(shape[:-1]), shape[-1]))


def as_rows(x: RealArray) -> RealArray:
    """`x` as a matrix with the same last axis, outside the graph."""
    layout = _rows_of(x._layout)
    if layout is None:
        return as_rows(in_order(x, tuple(range(x.ndim))))
    return RealArray(x._storage, layout, x._offset)


def as_images(x: RealArray, axes: int) -> RealArray:
    """An array with one or two spatial axes as NCHW, or with three as NCDHW, outside the graph."""
    shape = x._layout.shape
    if axes > 1 and len(shape) == axes + 2:
        return bare(x)
    return bare_reshaped(x, (*(1, *shape[:-axes])[-2:], *image_size(shape[-axes:])))


def image_size(size: Shape) -> Shape:
    """A spatial shape as `as_images` has it."""
    return size if len(size) > 1 else (1, *size)


@lru_cache(maxsize=4096)
def memory_order(layout: Layout) -> Shape:
    """The axes from slowest to fastest."""
    return axis_order(layout.shape, [layout.strides_in(layout.shape)])


@lru_cache(maxsize=4096)
def _lies_like(layout: Layout, order: Shape) -> bool:
    return layout.permuted(order).contiguous


def in_order(x: RealArray, order: Shape, grad: bool = False) -> RealArray:
    """`x`, or a copy, that is dense with its axes in this order. Only `grad` records the copy."""
    return x if _lies_like(x._layout, order) else copied(x, order=order, grad=grad)


@fused
def copied(x: Symbol) -> Symbol:
    """A copy."""
    return x


@fused_reduce
def summed(x: Symbol, *, dtype: DType | None = None) -> Symbol:
    """The sum over the axes that a call names."""
    return fn.over("sum", wide(x)).astype(x.dtype if dtype is None else dtype)
