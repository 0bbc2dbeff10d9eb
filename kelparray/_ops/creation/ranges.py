"""Evenly spaced values."""

from __future__ import annotations

import math
from typing import Any, Literal, SupportsIndex, TypeAlias, cast, overload

import numpy as np

from ..._array import NUMBER_TYPES, ArrayLike, RealArray, flat_as_vector, fused, ops
from ..._core import (
    FLOAT64,
    INT64,
    DType,
    DTypeLike,
    Failure,
    RealNumber,
    Symbol,
    as_shape,
    broadcast_shape,
    common_dtype,
    functions as fn,
    is_bool,
    is_integer,
    is_widened,
)
from ..._runtime import transfer
from ...banks import DeviceLike, find_bank
from .conversion import array, asarray, dtype_on
from .filled import full
from .orders import device_for

Bound: TypeAlias = RealNumber | RealArray | np.ndarray  # An array must have one element.
Spacing: TypeAlias = RealArray | float | complex  # An array if either end is one.


@fused
def _arange(first: Symbol, second: Symbol) -> Symbol:
    return first + fn.position().astype(first.dtype) * (second - first)


def _device_among(values: tuple[object, ...], device: DeviceLike) -> DeviceLike:
    """`device`, or failing that the device of the first array."""
    arrays = map(flat_as_vector, values)
    return device or next((v.device for v in arrays if isinstance(v, RealArray)), None)


def _size_number(value: Bound) -> float:
    """A Python number for a value that decides a result's length."""
    if isinstance(value, RealArray):
        value = transfer.read(value, size_word=value.size == 1)
    return value.item() if hasattr(value, "item") else value


def arange(
    start: Bound,
    /,
    stop: Bound | None = None,
    step: Bound = 1,
    dtype: DTypeLike = None,
    *,
    device: DeviceLike = None,
    like: RealArray | np.ndarray | None = None,
) -> RealArray:
    """Evenly spaced values from `start` up to, but not including, `stop`.

    >>> ka.arange(2, 10, 3).tolist()
    [2, 5, 8]
    """
    if stop is None:
        start, stop = 0, start
    device = _device_among((start, stop, step), device_for(device, like))
    start, stop, step = map(_size_number, (start, stop, step))
    if step == 0:
        raise ZeroDivisionError("arange: the step is zero.")
    whole = all(isinstance(value, int) for value in (start, stop, step))
    if not whole and not math.isfinite((stop - start) / step):
        raise ValueError(
            f"arange: the range from {start} to {stop} by {step} has no finite length."
        )
    length = max(0, math.ceil(-((start - stop) // step) if whole else (stop - start) / step))
    bank = find_bank(device)
    dtype = dtype_on(bank, dtype, INT64 if whole else FLOAT64)
    if length < 2:
        return full(length, start if length else 0, dtype, device=bank.device)
    # As in NumPy, the step is the difference between the first two values once converted.
    ends = dtype.type(start), dtype.type(start + step)
    if is_bool(dtype):
        if length > 2:
            raise TypeError(f"arange: a bool range has at most two values, not {length}.")
        return _arange(*map(np.int8, ends), shape=(length,), bank=bank).astype(dtype)
    if is_widened(dtype):
        return _arange(*map(np.float32, ends), shape=(length,), bank=bank).astype(dtype)
    return _arange(*ends, shape=(length,), bank=bank)


@fused
def _linspace(
    start: Symbol, stop: Symbol, steps: Symbol, last: Symbol, *, dtype: DType | None
) -> Symbol:
    natural = np.result_type(common_dtype(start, stop), 1.0)
    wide = np.result_type(natural, FLOAT64)
    start, stop, index = start.astype(wide), stop.astype(wide), fn.position(0)
    between = index.astype(FLOAT64) * ((stop - start) / steps) + start
    value = fn.where(index == 0, start, fn.where(index == last, stop, between))
    dtype = natural if dtype is None else dtype
    return (fn.floor(value) if is_integer(dtype) else value).astype(dtype)


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike = None,
    axis: SupportsIndex = 0,
    *,
    device: DeviceLike = None,
) -> RealArray: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    *,
    retstep: Literal[True],
    dtype: DTypeLike = None,
    axis: SupportsIndex = 0,
    device: DeviceLike = None,
) -> tuple[RealArray, Spacing]: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: SupportsIndex = 0,
    *,
    device: DeviceLike = None,
) -> RealArray | tuple[RealArray, Spacing]: ...
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike = None,
    axis: SupportsIndex = 0,
    *,
    device: DeviceLike = None,
) -> RealArray | tuple[RealArray, Spacing]:
    """`num` evenly spaced values from `start` to `stop`, which `endpoint` includes.

    >>> ka.linspace(0, 1, 5).tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]

    The ends may be arrays; the values then run along a new `axis`. With `retstep` it returns
    the spacing too.
    """
    (num,) = as_shape((num,))
    bank = find_bank(_device_among((start, stop), device))
    ends: list[Any] = [
        end
        if type(end) in NUMBER_TYPES or (device is None and isinstance(end, RealArray))
        else asarray(end, device=bank.device)
        for end in (start, stop)
    ]
    shape = (num, *broadcast_shape([getattr(end, "shape", ()) for end in ends], "linspace"))
    dtype = None if dtype is None else dtype_on(bank, dtype)
    steps = num - 1 if endpoint else num
    last = steps if endpoint else -1
    result = _linspace(*ends, float(max(steps, 1)), last, dtype=dtype, shape=shape, bank=bank)
    result = result if axis == 0 else ops.moveaxis(result, 0, axis)
    if retstep:
        return result, (ends[1] - ends[0]) / steps if steps > 0 else math.nan
    return result


def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike = None,
    axis: SupportsIndex = 0,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """`base` to the power of each value of `linspace(start, stop, num, endpoint)`."""
    device = _device_among((start, stop, base), device)
    ranks = [np.ndim(cast(Any, value)) for value in (start, stop, base)]
    if ranks[2]:  # It broadcasts against the ends, and not against the new axis.
        rank = max(ranks)
        start, stop = (array(end, device=device, copy=None, ndmin=rank) for end in (start, stop))
    result = ops.pow(base, linspace(start, stop, num, endpoint, device=device))
    result = result if axis == 0 else ops.moveaxis(result, 0, axis)
    return result if dtype is None else result.astype(dtype, copy=False)


@fused
def _not_zero(end: Symbol, *, dtype: DType) -> Symbol:
    failure = Failure(ValueError, "geomspace: a geometric sequence cannot start or stop at zero.")
    return fn.checked(end.astype(dtype), end != 0, failure)


def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    dtype: DTypeLike = None,
    axis: SupportsIndex = 0,
    *,
    device: DeviceLike = None,
) -> RealArray:
    """`num` values from `start` to `stop`, each a constant multiple of the one before."""
    bank = find_bank(_device_among((start, stop), device))
    ends = [
        end if device is None and isinstance(end, RealArray) else asarray(end, device=bank.device)
        for end in (start, stop)
    ]
    wide = np.result_type(*(end.dtype for end in ends), dtype_on(bank, dtype), FLOAT64)
    first, last = (_not_zero(end, dtype=dtype_on(bank, None, wide)) for end in ends)
    sign = ops.sign(first)
    result = sign * logspace(ops.log10(first / sign), ops.log10(last / sign), num, endpoint)
    if endpoint:  # The ends are exact.
        result[-1:] = last
    result[:1] = first
    result = result if axis == 0 else ops.moveaxis(result, 0, axis)
    return result if dtype is None else result.astype(dtype, copy=False)
