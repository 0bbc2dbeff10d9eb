"""Reading and writing through indices."""

import operator
from typing import Any

import numpy as np

from .._core.dtypes import DType
from .._runtime.live import LiveNumber
from . import _graph
from ._fused import NUMBER_TYPES, fused
from ._realarray import RealArray
from .creation import operand

__all__: list[str] = []


def is_basic(item: Any) -> bool:
    """Whether one entry of an index selects a view."""
    if item is None or item is Ellipsis or isinstance(item, slice):
        return True
    return isinstance(item, (int, np.integer)) and not isinstance(item, bool)


def basic_view(x: RealArray, key: tuple[Any, ...]) -> RealArray:
    """The view for integers, slices, None and Ellipsis."""
    layout = x._layout
    ellipses = key.count(Ellipsis)
    taken = len(key) - key.count(None) - ellipses
    if ellipses > 1:
        raise IndexError("An index can have only one ellipsis ('...').")
    if taken > layout.ndim:
        raise IndexError(f"Too many indices: {taken}, for an array of shape {layout.shape}.")
    shape: list[int] = []
    strides: list[int] = []
    offset, axis = x._offset, 0
    for item in key if ellipses else (*key, Ellipsis):
        if item is None:
            shape.append(1)
            strides.append(0)
        elif item is Ellipsis:
            end = axis + layout.ndim - taken
            shape += layout.shape[axis:end]
            strides += layout.strides[axis:end]
            axis = end
        else:
            length, stride = layout.shape[axis], layout.strides[axis]
            if isinstance(item, slice):
                chosen = range(*item.indices(length))
                shape.append(len(chosen))
                strides.append(stride * chosen.step if len(chosen) > 1 else stride)
                offset += stride * chosen.start if chosen else 0
            elif -length <= item < length:
                offset += stride * (operator.index(item) % length)
            else:
                raise IndexError(
                    f"Index {item} is out of bounds for axis {axis} with size {length}."
                )
            axis += 1
    view = x._view(layout.with_axes(shape, strides), offset)
    view._partial = True
    return view


@fused
def _assign(value: Any, *, dtype: DType) -> Any:
    return value.astype(dtype)


def assignable(value: Any, dtype: DType) -> Any:
    """`value` as a number or an array, converted as NumPy converts what is assigned."""
    if isinstance(value, (RealArray, LiveNumber)):
        return value
    converted = np.asarray(value, dtype)
    return converted[()] if type(value) in NUMBER_TYPES else operand(converted)


def assign(target: RealArray, value: Any) -> None:
    """`target[...] = value`."""
    value = assignable(value, target.dtype)
    if isinstance(value, RealArray):
        place = value._storage, value._layout, value._offset
        if (
            place == (target._storage, target._layout, target._offset)
            and value._base is target._base is not None
        ):
            return  # The second half of `x[i] += y`.
        while value.ndim > target.ndim and value.shape[0] == 1:
            value = value.squeeze(0)
    _graph.record_write(
        "assignment", target, value, lambda: _assign.raw(value, dtype=target.dtype, out=target)
    )


def get_item(x: RealArray, key: Any) -> RealArray:
    """`x[key]`."""
    key = key if isinstance(key, tuple) else (key,)
    if not all(map(is_basic, key)):
        raise NotImplementedError("advanced indexing")
    view = basic_view(x, key)
    return view if view.ndim or Ellipsis in key else view.copy()


def set_item(x: RealArray, key: Any, value: Any) -> None:
    """`x[key] = value`."""
    if key is Ellipsis:
        return assign(x, value)
    key = key if isinstance(key, tuple) else (key,)
    if not all(map(is_basic, key)):
        raise NotImplementedError("advanced indexing")
    return assign(basic_view(x, key), value)
