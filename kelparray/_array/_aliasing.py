"""Warnings for writes that reach other arrays than they would in PyTorch."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core import warn
from ..banks import Stray

if TYPE_CHECKING:
    from ._realarray import RealArray


def lent(x: RealArray) -> np.ndarray:
    """A NumPy view of `x`, which `assign` will know of for as long as it lives."""
    view, storage = x._host_view(), x._storage
    storage.lent = (*(ref for ref in storage.lent if ref() is not None), weakref.ref(view))
    return view


def assign(x: RealArray, values: Any) -> None:
    """`x.data = values`. It writes in place, where PyTorch would swap the memory."""
    target = x._host_view()
    if isinstance(values, np.ndarray) and values.__array_interface__ == target.__array_interface__:
        target[...] = values  # As after `x.data -= step`. It raises if the array is read-only.
        return
    views = [view for ref in x._storage.lent if (view := ref()) is not None]
    target[...] = values
    if np.shape(values) != x.shape:
        warn(
            f"Assigning to .data writes in place: values of shape {np.shape(values)} were "
            f"broadcast, and the shape stays {x.shape}. If that is meant, write "
            "x.data[...] = values. For another shape, make a new array or Parameter."
        )
    elif any(view is not values and np.shares_memory(view, target) for view in views):
        warn(
            "Assigning to .data writes in place, so it also changed a view that .data gave "
            "earlier. To keep the old values, save x.data.copy(). If the change is meant, write "
            "x.data[...] = values."
        )


def _channels_last(x: RealArray) -> bool:
    """Whether `x` lies as a convolution leaves it, and was not permuted into that order."""
    if x.ndim < 3 or (x._base is not None and x._base._layout.contiguous):
        return False
    step = 1
    for axis in (1, *range(x.ndim - 1, 1, -1), 0):
        if x.shape[axis] != 1 and x._layout.strides[axis] != step:
            return False
        step *= x.shape[axis]
    return True


def in_place_of_view(result: RealArray, source: RealArray, name: str) -> RealArray:
    """`result`. If it is a copy only because layers write channels-last, a write to it warns."""
    if result._storage is not source._storage and _channels_last(source):
        result._storage.buffer.stray = Stray(
            f"This writes to a copy, and not to the array that {name}() was called on, which lies "
            "channels-last. Write to that array itself, or to a .clone() if a copy is meant.",
            source=weakref.ref(source._storage),
        )
    return result
