"""Bringing the numbers that the host knows to a device, as kernels' arguments."""

import numpy as np

import kelparray as ka

from .._array import RealArray, fused
from .._core import Symbol, functions as fn, is_integer
from .._ops import dtype_on
from ..banks import find_bank
from ._graph import SMALL

_MOST_SPELLED = SMALL * SMALL


@fused
def _spelled(*numbers: Symbol) -> Symbol:
    result = numbers[0]
    for place, number in enumerate(numbers[1:], 1):
        result = fn.where(fn.position(0) == place, number, result)
    return result


def on_device(values: RealArray | np.ndarray) -> RealArray:
    """An array on the default device. Only many numbers with no pattern take a transfer."""
    if isinstance(values, RealArray):
        return values
    bank = find_bank(None)
    dtype = dtype_on(bank, None, values.dtype)
    flat = values.astype(dtype, copy=False).reshape(-1)
    if bank.is_host or not flat.size:
        return ka.array(flat, device=bank.device).reshape(values.shape)
    if flat.tobytes() == flat[:1].tobytes() * flat.size:
        return ka.full(values.shape, flat[0], dtype)
    if dtype == np.int64 or (is_integer(dtype) and dtype.itemsize < 8):
        first, step = int(flat[0]), int(flat[1]) - int(flat[0])
        if 0 < abs(step) < 2**31 and np.array_equal(flat, first + step * np.arange(flat.size)):
            made = ka.arange(first, first + step * flat.size, step)
            return made.astype(dtype, copy=False).reshape(values.shape)
    if flat.size > _MOST_SPELLED:
        return ka.asarray(flat, device=bank.device).reshape(values.shape)
    result = ka.empty(flat.size, dtype)
    for start in range(0, flat.size, SMALL):
        # Always as many numbers, so that one kernel serves.
        _spelled(*np.resize(flat[start : start + SMALL], SMALL), out=result[start : start + SMALL])
    return result.reshape(values.shape)
