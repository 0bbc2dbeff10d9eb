"""Reading and writing through indices."""

from __future__ import annotations

from typing import Any, Literal, SupportsIndex, overload

import numpy as np

from ..._array import (
    NUMBER_TYPES,
    ArrayLike,
    Fused,
    Key,
    Out,
    RealArray,
    _graph,
    accepts_dim,
    flat_as_vector,
    flatiter,
    fused,
    identity,
    new_array,
)
from ..._core import (
    INT64,
    LiveNumber,
    Shape,
    Symbol,
    as_axis,
    broadcast_shape,
    copy_of,
    dense_layout,
    fill_of,
    functions as fn,
    is_bool,
    is_whole,
    kind_of,
    tree,
)
from ..._runtime import check_writable, dispatch, mixed_places
from ...banks import Stray
from ..creation import asarray, is_number_list, operand
from ..manipulation import broadcast_to
from ..statistical import deliver
from .gather import Picking, compact, gather, gather_along, scatter
from .key import (
    Entry,
    IndexArray,
    SplitKey,
    as_entry,
    basic_view,
    beside,
    check_bounds,
    first_axis_view,
    index_for,
    integer_indices,
    is_basic,
    split_key,
)

__all__ = ["add_at", "put_along_axis", "take", "take_along_axis"]

_PICKED = Stray(
    "This writes to a copy, and not to the array that was indexed: a 0-d array as an index, such "
    "as the result of argmax(), gives a copy. Write with one index, as in `a[i, 1] = 9`, or get a "
    "view with `a[int(i)]`. If a copy is what you want, call .copy()."
)
_ELEMENT = Stray(
    "This writes to a copy, and not to the array that was indexed: a single element is a copy. "
    "Write with one index, as in `a[0, 1] = 9`, or get a view with `a[0, 1, ...]`.",
    like_a_number=True,
)


_assign = Fused(identity, "assign")


def assignable(value: ArrayLike | LiveNumber, target: RealArray) -> ArrayLike | LiveNumber:
    """`value` as a number or an array, converted as NumPy converts what is assigned."""
    if isinstance(value, (RealArray, LiveNumber)):
        return value
    if is_number_list(value):
        return asarray(value, target.dtype, device=target.device)
    if isinstance(value, flatiter):
        return operand(value)
    if isinstance(value, (list, tuple)):
        held = list(tree.walk(value))
        if any(isinstance(x, (RealArray, flatiter)) for x in held):
            return asarray(value, target.dtype)
        if not any(getattr(x, "ndim", 0) or isinstance(x, np.ndarray) for x in held):
            return asarray(value, target.dtype, device=target.device)  # Such as None, for NaN.
    converted = np.asarray(value, target.dtype)
    return operand(converted) if converted.ndim or isinstance(value, np.ndarray) else converted[()]


def _is_plain_copy(source: RealArray, target: RealArray) -> bool:
    a, b, base = source._layout, target._layout, source._base
    apart = source._storage is not target._storage and (base is None or base._edge is None)
    return apart and a.shape == b.shape and a.dtype == b.dtype


def assign(target: RealArray, value: ArrayLike | LiveNumber) -> None:
    """`target[...] = value`."""
    dtype, base = target._layout.dtype, target._base
    # Outside any graph, a number or a like array needs none of the checks below.
    if target._edge is None and target._base_edge is None and (base is None or base._edge is None):
        if type(value) in NUMBER_TYPES:
            return dispatch(
                fill_of(dtype), (), (target,), (np.asarray(value, dtype)[()],), "assign"
            )
        if type(value) is RealArray and value._edge is None and _is_plain_copy(value, target):
            return dispatch(copy_of(dtype), (value,), (target,), (), "assign")
    value = assignable(value, target)
    if isinstance(value, RealArray):
        place = value._storage, value._layout, value._offset
        if (
            place == (target._storage, target._layout, target._offset)
            and value._base is target._base is not None
        ):
            return check_writable([target], "assignment")  # The second half of `x[i] += y`.
        while value.ndim > target.ndim and value.shape[0] == 1:
            value = value.squeeze(0)
    return _graph.record_write(
        "assignment", target, value, lambda: _assign.raw(value, dtype=target.dtype, out=target)
    )


def _entries(key: Key) -> tuple[tuple[Any, ...], bool]:
    """The entries of an index, and whether they are all basic."""
    key = key if isinstance(key, tuple) else (key,)
    if all(map(is_basic, key)):
        return key, True
    key = tuple(map(as_entry, key))
    return key, all(map(is_basic, key))


def get_item(x: RealArray, key: Key) -> RealArray:
    """`x[key]`."""
    if type(key) is slice and x._layout.ndim:
        return first_axis_view(x, key)
    if type(key) is int and x._layout.ndim:
        view = first_axis_view(x, key)
        if view._layout.ndim:
            return view
        if view._base_edge is None and _graph.edge_of(view) is None:
            dtype = x._layout.dtype
            result = new_array(x._storage.buffer.bank, dense_layout(dtype, ()))
            dispatch(copy_of(dtype), (view,), (result,), (), "copy")
            result._storage.buffer.stray = _ELEMENT
            return result
    entries, basic = _entries(key)
    if basic:
        view = basic_view(x, entries)
        if view.ndim or Ellipsis in entries:
            return view
        result = view.copy()
    else:
        result = _read(split_key(x, entries), "indexing")
        if not all(map(_is_basic_in_numpy, entries)):
            return result
    result._storage.buffer.stray = _PICKED if result.ndim else _ELEMENT
    return result


def _is_basic_in_numpy(entry: Entry) -> bool:
    """Where we have a 0-d array, as from argmax(), NumPy has an integer."""
    if isinstance(entry, RealArray):
        return not entry.ndim and not is_bool(entry.dtype)
    return is_basic(entry)


def _read(key: SplitKey, name: str) -> RealArray:
    view, mask = key.view, key.mask
    if isinstance(mask, RealArray) and mask.ndim == view.ndim and not _graph.needs_grad(view):
        return compact(beside(view, mask, name), view)
    return gather(*integer_indices(key, name), name)


def set_item(x: RealArray, key: Key, value: ArrayLike | LiveNumber) -> None:
    """`x[key] = value`."""
    if key is Ellipsis:
        return assign(x, value)
    if (type(key) is slice or type(key) is int) and x._layout.ndim:
        return assign(first_axis_view(x, key), value)
    entries, basic = _entries(key)
    if basic:
        return assign(basic_view(x, entries), value)
    return _write(x, entries, value, "set", "assignment")


@fused
def _set_where(x: Symbol, mask: Symbol, value: Symbol) -> Symbol:
    return fn.where(mask, value.astype(x.dtype), x)


@fused
def _add_where(x: Symbol, mask: Symbol, value: Symbol) -> Symbol:
    return fn.where(mask, x + value.astype(x.dtype), x)


def _fitted(value: RealArray, ndim: int) -> RealArray:
    """`value` with leading axes of length one added or dropped to make `ndim`, if it can be."""
    extra = value.ndim - ndim
    if extra > 0 and any(length != 1 for length in value.shape[:extra]):
        return value
    return value.reshape((1,) * -extra + value.shape[max(extra, 0) :]) if extra else value


def _check_fits(value: Shape, selected: Shape, name: str) -> None:
    if len(value) > len(selected) or any(
        own not in (1, length) for own, length in zip(value[::-1], selected[::-1], strict=False)
    ):
        raise ValueError(
            f"{name}: values of shape {value} could not be broadcast to the shape that the "
            f"index selects, {selected}."
        )


def _write(
    x: RealArray, entries: tuple[Any, ...], value: ArrayLike | LiveNumber, mode: str, name: str
) -> None:
    check_writable([x], name)
    key, value = split_key(x, entries), assignable(value, x)
    if isinstance(value, RealArray) and value._bank is not x._bank:
        raise mixed_places(name, [x._bank.name, value._bank.name])
    if (mask := key.mask) is not None and _write_under_mask(key, mask, value, mode, name):
        return
    view, indices, how = integer_indices(key, name)
    if isinstance(value, RealArray):
        selected = how.result_shape(view.shape[len(indices) :])
        value = _fitted(value, len(selected)) if value.ndim > len(selected) else value
        _check_fits(value.shape, selected, name)
    if not isinstance(value, RealArray) or value.dtype != x.dtype:
        value = _assign(value, dtype=x.dtype, bank=x._bank)
    scatter(view, indices, value, how, mode, name)


def _write_under_mask(
    key: SplitKey, mask: IndexArray, value: ArrayLike | LiveNumber, mode: str, name: str
) -> bool:
    """Write without counting the mask, and so with no wait, if every place gets the same value."""
    view = key.view
    rest = view.shape[mask.ndim :]
    if isinstance(value, RealArray):
        value = _fitted(value, len(rest) + 1)
        if value.ndim > len(rest) + 1 or value.shape[key.first] != 1:
            return False
        value = value.squeeze(key.first)
        _check_fits(value.shape, rest, name)
    mask = beside(view, mask, name).reshape(mask.shape + (1,) * len(rest))
    (_set_where if mode == "set" else _add_where)(view, mask, value, out=view)
    return True


def _written(x: ArrayLike, name: str) -> RealArray:
    if isinstance(x, flatiter):  # Its vector may be a copy.
        raise TypeError(f"{name} writes to an array, not to x.flat. Assign to x.flat[...] instead.")
    return operand(x)


def add_at(x: ArrayLike, key: Key, values: ArrayLike | LiveNumber, /) -> None:
    """Add `values` to `x[key]` in place. An element that `key` repeats gets each of its values.

    It is NumPy's `add.at`. The same operands give the same bits on every run.
    """
    x = _written(x, "add_at")
    if not isinstance(values, (RealArray, LiveNumber)) and type(values) not in NUMBER_TYPES:
        values = operand(values, x)
    own = np.result_type(getattr(values, "dtype", getattr(values, "value", values)))
    ranks = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
    if ranks[kind_of(own)] > ranks[kind_of(x.dtype)]:
        raise TypeError(
            f"add_at: cannot add {own} values to a {x.dtype} array. Convert with astype() first."
        )
    entries, basic = _entries(key)
    if basic:
        view = basic_view(x, entries)
        _add_where(view, True, values, out=view)
    else:
        _write(x, entries, values, "add", "add_at")


def _source(x: ArrayLike, indices: ArrayLike) -> RealArray:
    """What is indexed. A list of numbers goes where its indices are."""
    indices = flat_as_vector(indices)
    return operand(x, indices if isinstance(indices, RealArray) else None)


def picks(
    x: RealArray, key: Key, name: str
) -> tuple[RealArray, list[RealArray], Picking, int | None]:
    """`integer_indices` of any key, and the most times that it names one place, if the host knows.

    A key that selects a view has no index arrays.
    """
    entries, basic = _entries(key)
    if basic:
        return basic_view(x, entries), [], Picking(()), 1
    parts = split_key(x, entries)
    view, indices, how = integer_indices(parts, name)
    most = 1 if how.unique or 0 in how.shape else None
    known = [i for i in parts.arrays if isinstance(i, np.ndarray) and not is_bool(i.dtype)]
    if most is None and len(known) == len(parts.arrays):
        flat = np.ravel_multi_index(
            [i.astype(INT64) for i in known], view.shape[: len(known)], "wrap"
        )
        most = int(np.unique(flat, return_counts=True)[1].max())
    return view, indices, how, most


def _integers(indices: ArrayLike, name: str) -> IndexArray:
    if not isinstance(indices, (RealArray, np.ndarray)):
        indices = np.asarray(indices)
        indices = indices if indices.size else indices.astype(INT64)
    if not is_whole(indices.dtype):
        raise TypeError(f"{name}: the indices must be integers, not {indices.dtype}.")
    return indices.astype(INT64) if is_bool(indices.dtype) else indices


@fused
def _confined(index: Symbol, length: Symbol, *, mode: str) -> Symbol:
    index = index.astype(INT64)
    return index % length if mode == "wrap" else fn.minimum(fn.maximum(index, 0), length - 1)


@accepts_dim
def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: SupportsIndex | None = None,
    out: Out = None,
    mode: Literal["raise", "wrap", "clip"] = "raise",
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """The elements at `indices` along `axis`, or of the flattened array.

    An index that is out of range is an error, unless `mode` is "wrap" or "clip".
    """
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'take: the mode is "raise", "wrap" or "clip", not {mode!r}.')
    x = _source(a, indices)
    indices = _integers(index_for(x, indices), "take")
    if x.ndim == 0 or (axis is None and x.ndim > 1):
        x = x.reshape(-1)
    axis = as_axis(axis or 0, x.ndim)
    if mode != "raise":
        indices = _confined(beside(x, indices, "take"), x.shape[axis], mode=mode)
    return deliver(_read(split_key(x, (slice(None),) * axis + (indices,)), "take"), out, "take")


def _along_axis(
    x: ArrayLike, indices: ArrayLike, axis: SupportsIndex | None, name: str
) -> tuple[RealArray, IndexArray, int]:
    x = _source(x, indices)
    index = as_entry(index_for(x, indices))
    if not isinstance(index, (RealArray, np.ndarray)) or is_bool(index.dtype):
        raise IndexError(f"{name}: the indices must be an array of integers.")
    if axis is None:
        x, axis = x.reshape(-1), 0
    if index.ndim != x.ndim:
        raise ValueError(
            f"{name}: the array has shape {x.shape}, so the indices need {x.ndim} axes, "
            f"but their shape is {index.shape}."
        )
    return x, index, as_axis(axis, x.ndim)


@accepts_dim
def take_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    axis: SupportsIndex | None = -1,
    *,
    dim: SupportsIndex | None = None,
) -> RealArray:
    """From each lane along `axis`, the elements that the same lane of `indices` names."""
    name = "take_along_axis"
    x, indices, axis = _along_axis(arr, indices, axis, name)
    length = x.shape[axis]
    try:
        shape = broadcast_shape([(*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape], name)
    except ValueError:
        raise IndexError(
            f"{name}: shapes {x.shape} and {indices.shape} do not broadcast beside axis {axis}."
        ) from None
    if 0 not in shape:
        check_bounds(indices, axis, length)
    check = name if isinstance(indices, RealArray) else None
    whole = (*shape[:axis], length, *shape[axis + 1 :])
    x = x if x.shape == whole else broadcast_to(x, whole)
    return gather_along(x, broadcast_to(beside(x, indices, name), shape), axis, check)


@fused
def _lane(*, axis: int) -> Symbol:
    return fn.position(axis)


@overload
def put_along_axis(
    arr: ArrayLike, indices: ArrayLike, values: ArrayLike, axis: SupportsIndex | None
) -> None: ...
@overload
def put_along_axis(
    arr: ArrayLike, indices: ArrayLike, values: ArrayLike, *, dim: SupportsIndex | None
) -> None: ...
@accepts_dim  # type: ignore[misc]  # `dim` arrives as `axis`.
def put_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike,
    axis: SupportsIndex | None,
    *,
    dim: SupportsIndex | None = None,
) -> None:
    """In place, set the elements that `take_along_axis` would read."""
    name, whole = "put_along_axis", _written(arr, "put_along_axis")
    x, indices, axis = _along_axis(whole, indices, axis, name)
    lanes = [
        indices if a == axis else _lane(axis=0, shape=(n,) + (1,) * (x.ndim - a - 1), bank=x._bank)
        for a, n in enumerate(x.shape)
    ]
    _write(x, tuple(lanes), values, "set", name)
    if x._storage is not whole._storage:  # Flattening made a copy.
        assign(whole, x.reshape(whole.shape))
