"""Combining results over devices and ranks. They come to the host, the same on every rank."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from .._array import RealArray
from .._core import Number, is_complex, is_float, is_numeric
from ._world import refuse_in_capture, world

_Value = RealArray | np.ndarray | Number


def total(values: _Value | Sequence[_Value]) -> Any:
    """The sum, over all ranks, of a number, an array, or a list of these on any devices.

    >>> ka.parallel.total([ka.asarray(3), 4])
    7

    Numbers and 0-d arrays give a Python number: integers are exact, and floats are rounded once,
    so the order and the number of ranks do not matter. Other arrays are added element by element
    in int64 or float64, and give a NumPy array. Every rank must call it; a list may be empty.
    """
    refuse_in_capture("total")
    items = [x if isinstance(x, int) else _on_host("total", x) for x in _listed(values)]
    shapes = list(dict.fromkeys(np.shape(x) if isinstance(x, np.ndarray) else () for x in items))
    if any(isinstance(x, np.ndarray) and is_complex(x.dtype) for x in items):
        raise TypeError("total adds real numbers. Pass the real and imaginary parts separately.")
    numbers = [] if any(shapes) else [x if isinstance(x, int) else x.item() for x in items]
    everyone = world().gather("adding up a total", [shapes, numbers])
    shapes = list(dict.fromkeys(tuple(shape) for theirs, _ in everyone for shape in theirs))
    if len(shapes) > 1:
        raise ValueError(f"total: the values must have one shape, but have {shapes[:8]}.")
    if not any(shapes):
        return _exact_sum([number for _, theirs in everyone for number in theirs])
    own = [_wide_sum(items)] if items else []
    return _wide_sum(_from_all_ranks("adding up a total", own))


def gather(values: _Value | Sequence[_Value]) -> np.ndarray:
    """Every rank's array, or list of arrays, joined along the first axis in the order of the ranks.

    >>> ka.parallel.gather([ka.arange(2), ka.arange(3)]).tolist()
    [0, 1, 0, 1, 2]

    A number counts as one element. Every rank must call it; a list may be empty.
    """
    refuse_in_capture("gather")
    items = [np.atleast_1d(_on_host("gather", x)) for x in _listed(values)]
    parts = _from_all_ranks("gathering arrays", [_joined(items)] if items else [])
    return _joined(parts) if parts else np.empty(0)


def _listed(values: _Value | Sequence[_Value]) -> list[_Value]:
    return list(values) if isinstance(values, (list, tuple)) else [cast(_Value, values)]


def _on_host(caller: str, value: object) -> np.ndarray:
    if isinstance(value, (RealArray, np.ndarray, np.generic, int, float, complex)):
        array = value.numpy() if isinstance(value, RealArray) else np.asarray(value)
        if is_numeric(array.dtype):
            return array
    raise TypeError(
        f"{caller} takes a number, an array of numbers or a list of these, "
        f"not a {type(value).__name__}. Call it once for each quantity."
    )


def _exact_sum(numbers: list[Any]) -> int | float:
    if all(isinstance(number, int) for number in numbers):
        return sum(numbers)
    try:
        return math.fsum(numbers)
    except (OverflowError, ValueError):  # Plain addition gives the infinity or NaN.
        return sum(numbers)


def _wide_sum(arrays: list[Any]) -> np.ndarray:
    whole = all(not is_float(array.dtype) for array in arrays)
    result = np.zeros(arrays[0].shape, np.int64 if whole else np.float64)
    for array in arrays:
        result += array.astype(result.dtype)
    return result


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    rows = list(dict.fromkeys(array.shape[1:] for array in arrays))
    if len(rows) > 1:
        raise ValueError(f"gather: the rows must have one shape, but have {rows[:8]}.")
    return np.concatenate(arrays)


def _from_all_ranks(activity: str, own: list[np.ndarray]) -> list[np.ndarray]:
    """The array of each rank that has one."""
    file = io.BytesIO()
    for array in own:
        np.save(file, array, allow_pickle=False)
    messages = world().gather_bytes(activity, file.getvalue())
    return [np.load(io.BytesIO(data), allow_pickle=False) for data in messages if data]
