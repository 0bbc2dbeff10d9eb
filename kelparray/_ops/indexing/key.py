"""Reading an index expression by NumPy's rules."""

import operator
from functools import lru_cache
from types import EllipsisType
from typing import Any, NamedTuple, SupportsIndex, TypeAlias, TypeGuard, TypeVar, cast

import numpy as np

from ..._array import RealArray, flat_as_vector
from ..._core import (
    INT64,
    Layout,
    ResidencyError,
    broadcast_shape,
    called_function,
    is_bool,
    is_whole,
    reshaped,
)
from ..creation import asarray, full
from .gather import Picking, compact, unravel

IndexArray: TypeAlias = RealArray | np.ndarray
Basic: TypeAlias = int | np.integer | slice | EllipsisType | None
Entry: TypeAlias = Basic | IndexArray

_T = TypeVar("_T")
_WHOLE = slice(None)


def is_basic(item: object) -> TypeGuard[Basic]:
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
                raise _out_of_bounds(item, axis, length)
            axis += 1
    view = x._view(layout.with_axes(shape, strides), offset)
    view._partial = True
    return view


def first_axis_view(x: RealArray, key: int | slice) -> RealArray:
    """`basic_view` for the commonest keys, and several times as quick."""
    layout = x._layout
    length, stride = layout.shape[0], layout.strides[0]
    if isinstance(key, slice):
        chosen = range(*key.indices(length))
        layout, first = _shortened(layout, len(chosen), chosen.step), chosen.start if chosen else 0
    elif -length <= key < length:
        layout, first = _shortened(layout, None, 1), key % length
    else:
        raise _out_of_bounds(key, 0, length)
    view = x._view(layout, x._offset + stride * first)
    view._partial = True
    return view


@lru_cache(maxsize=4096)
def _shortened(layout: Layout, length: int | None, step: int) -> Layout:
    """With another length along its first axis, or with None, without that axis."""
    shape, strides = layout.shape[1:], layout.strides[1:]
    if length is not None:
        shape, strides = (
            (length, *shape),
            (layout.strides[0] * (step if length > 1 else 1), *strides),
        )
    return layout.with_axes(shape, strides)


def _out_of_bounds(index: SupportsIndex, axis: int, length: int) -> IndexError:
    return IndexError(f"Index {index} is out of bounds for axis {axis} with size {length}.")


def as_entry(item: object) -> Entry:
    """One entry of an index as a basic one, or an integer or bool array, NumPy's or ours."""
    if is_basic(item):
        return item
    item = flat_as_vector(item)
    if isinstance(item, (RealArray, np.ndarray)):
        array = item
    else:
        sequence = hasattr(item, "__len__")
        if hasattr(item, "__index__") and not sequence and not isinstance(item, (bool, np.bool_)):
            return operator.index(cast(SupportsIndex, item))
        array = np.asarray(item)
        array = array if array.size else array.astype(INT64)
    if not is_whole(array.dtype):
        kind = f"an array of {array.dtype}" if array.ndim or array is item else repr(item)
        raise IndexError(
            "An index is made of integers, slices, None, '...' and integer or bool arrays, "
            f"not {kind}."
        )
    return array


def check_bounds(index: IndexArray, axis: int, length: int) -> None:
    """Check a NumPy index array. One of ours is checked by the kernel that uses it."""
    if isinstance(index, np.ndarray) and index.size:
        for extreme in (int(index.min()), int(index.max())):
            if not -length <= extreme < length:
                raise _out_of_bounds(extreme, axis, length)


def index_for(x: RealArray, index: _T) -> _T | IndexArray:
    """An index into `x`. If that is on a device, one of ours on the host is taken as NumPy's."""
    own = flat_as_vector(index)
    return own.data if isinstance(own, RealArray) and x.is_gpu and not own.is_gpu else own


def beside(x: RealArray, index: IndexArray, name: str) -> RealArray:
    """An index array where `x` lives. Only a NumPy array is uploaded."""
    if isinstance(index, RealArray):
        if index._bank is not x._bank:
            raise ResidencyError(
                f"{called_function(name)}: the array is on {x.device} and its index is on "
                f"{index.device}. Move one with .to_gpu() or .to_cpu()."
            )
        return index
    if index.size == 1 and not index.ndim:
        return full((), index[()], device=x.device)
    # Backward must not see what the caller writes to the index later.
    return asarray(index, device=x.device, copy=True)


class SplitKey(NamedTuple):
    """An index with arrays in it. Those index the leading axes of `view`, in order.

    `axes` has the axis of the indexed array where each starts, for messages.
    """

    view: RealArray
    arrays: list[IndexArray]
    axes: list[int]
    first: int

    @property
    def mask(self) -> IndexArray | None:
        """The only array, if it is a mask of the full shape of its axes."""
        array = self.arrays[0]
        whole = is_bool(array.dtype) and array.shape == self.view.shape[: array.ndim]
        return array if whole and len(self.arrays) == 1 else None


def _axes_taken(entry: Entry) -> int:
    if entry is None or entry is Ellipsis:
        return 0
    return entry.ndim if isinstance(entry, (RealArray, np.ndarray)) and is_bool(entry.dtype) else 1


def split_key(x: RealArray, entries: tuple[Any, ...]) -> SplitKey:
    """Apply the basic entries, and bring the axes that arrays index to the front."""
    taken = sum(map(_axes_taken, entries))
    if taken > x.ndim:
        raise IndexError(f"Too many indices: {taken}, for an array of shape {x.shape}.")
    basic: list[Any] = []
    arrays, axes = [], []
    indexed: list[int] = []  # Axes of the view.
    advanced: list[int] = []  # Places in the index.
    axis = view_axis = first = 0
    for place, entry in enumerate(entries):
        width = x.ndim - taken if entry is Ellipsis else _axes_taken(entry)
        if entry is None or entry is Ellipsis or isinstance(entry, slice):
            basic.append(entry)
            view_axis += 1 if entry is None else width
        else:  # Beside an array, an integer counts as one in placing the result's axes.
            first = first if advanced else view_axis
            advanced.append(place)
            if is_basic(entry):
                basic.append(entry)
            else:
                entry = index_for(x, entry)
                if is_bool(entry.dtype):
                    _check_mask(entry.shape, x.shape, axis)
                # A single bool is a mask for a new axis of length one.
                arrays.append(entry if width else entry.reshape(1))
                axes.append(axis)
                basic += [_WHOLE] * width or [None]
                indexed += range(view_axis, view_axis + max(width, 1))
                view_axis += max(width, 1)
        axis += width
    view = x if all(entry is _WHOLE for entry in basic) else basic_view(x, tuple(basic))
    order = indexed + [a for a in range(view.ndim) if a not in indexed]
    if order != sorted(order):
        view = view._view(view._layout.permuted(order))
    adjacent = advanced[-1] - advanced[0] == len(advanced) - 1
    return SplitKey(view, arrays, axes, first if adjacent else 0)


def _check_mask(mask: tuple[int, ...], shape: tuple[int, ...], axis: int) -> None:
    lengths = shape[axis : axis + len(mask)]
    if any(own not in (0, length) for own, length in zip(mask, lengths, strict=True)):
        raise IndexError(
            f"A boolean index of shape {mask} does not match an array of shape {shape} "
            f"from axis {axis} on."
        )


def integer_indices(key: SplitKey, name: str) -> tuple[RealArray, list[RealArray], Picking]:
    """The view, an integer array beside it for each indexed axis, and how those pick."""
    view, check = key.view, None
    indices: list[Any] = []
    to_check = []
    for array, axis in zip(key.arrays, key.axes, strict=True):
        at = len(indices)
        if not is_bool(array.dtype):
            to_check.append((array, axis, view.shape[at]))
            check = name if isinstance(array, RealArray) else check
            indices.append(array)
            continue
        on_host = isinstance(array, np.ndarray)
        flat = np.flatnonzero(array) if on_host else compact(beside(view, array, name))
        end, shape = at + array.ndim, array.shape
        if array.ndim > 1 and array.size:  # With its axes merged, a mask needs no division.
            merged = reshaped(view._layout, (*view.shape[:at], array.size, *view.shape[end:]))
            if merged is not None:
                view, shape = view._view(merged), (array.size,)
        indices += np.unravel_index(flat, shape) if on_host else unravel(flat, shape)  # type: ignore[arg-type]
    try:
        shape = broadcast_shape([index.shape for index in indices], name)
    except ValueError as error:
        raise IndexError(f"The index arrays do not fit together. {error}") from None
    if 0 not in shape:
        for array, axis, length in to_check:
            check_bounds(array, axis, length)
            if not length:
                raise IndexError(f"{name}: no index is in bounds for axis {axis} with size 0.")
    unique = key.mask is not None or all(length == 1 for length in shape)
    how = Picking(shape, key.first, check, unique)
    return view, [beside(view, index, name) for index in indices], how
